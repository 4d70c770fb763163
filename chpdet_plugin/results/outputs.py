"""The picture, the chips and the label files of one scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from chpdet_plugin import drawing
from chpdet_plugin.errors import ChpdetError, describe_os_error
from chpdet_plugin.files import is_present
from chpdet_plugin.imagery.chips import cut_chips
from chpdet_plugin.inference.ships import boxes_of
from chpdet_plugin.results import writers
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.label_files import LABEL_WRITERS
from chpdet_plugin.results.records import Record
from chpdet_plugin.results.verdicts import KEEP, verdicts_on

CHIP_MARGIN_SHARE, CHIP_MARGIN_PX = 0.1, 4  # on every side: this share of the ship's length, and this much more


@dataclass(frozen=True)
class Wanted:
    draw: bool = False
    chips: bool = False
    label_formats: Sequence[str] = ()


def write_outputs(folder: OutputFolder, record: Record, wanted: Wanted, is_new_search: bool = False) -> None:
    """Those wanted that are missing, and those that a new search or new verdicts have outdated."""
    picture, chips = f"{record.place.stem}{writers.PICTURE_SUFFIX}", f"chips/{record.place.stem}"
    labels = {kind: writer(folder, record) for kind, writer in LABEL_WRITERS.items()}
    makers: dict[str, Callable[[], None]] = {
        picture: partial(_write_picture, folder, record, picture),
        chips: partial(_write_chips, folder, record, chips),
        **{file.name: file.write for file in labels.values()},
    }
    asked = {picture: wanted.draw, chips: wanted.chips} | {labels[kind].name: True for kind in wanted.label_formats}
    verdicts = {key: one for key, one in verdicts_on(record.findings.ships, folder.verdicts).items() if one != KEEP}
    if is_new_search:
        folder.remove(picture)  # it would contradict the table
    earlier, record.output_errors = set(record.outputs), []
    if is_new_search:
        record.outputs, record.verdicts_shown = [], {}
    for name, make in makers.items():
        is_there = name in earlier and is_present(folder.path / name)
        is_current = is_there and name in record.outputs and record.verdicts_shown.get(name, {}) == verdicts
        if is_current or not (is_there or asked.get(name)):
            continue
        try:
            make()
            record.outputs, record.verdicts_shown[name] = sorted({*record.outputs, name}), verdicts
        except OSError as error:
            record.output_errors.append(f"cannot write {describe_os_error(error)}")
        except ChpdetError as error:
            record.output_errors.append(f"cannot write {folder.path / name}: {error}")
    for file in labels.values():
        if file.name in record.outputs:
            file.link_image()


def _write_picture(folder: OutputFolder, record: Record, name: str) -> None:
    with folder.searched_scene(record) as scene:
        folder.write(name, partial(writers.write_picture, scene=scene, ships=folder.reviewed_ships(record)))


def _write_chips(folder: OutputFolder, record: Record, name: str) -> None:
    ships = folder.reviewed_ships(record)
    frames = boxes_of(ships)
    frames[:, 2:4] += 2 * (CHIP_MARGIN_SHARE * frames[:, 2:3] + CHIP_MARGIN_PX)
    with folder.searched_scene(record) as scene:
        for path in (folder.path / name).glob("ship-*.jpg"):
            folder.remove(f"{name}/{path.name}")
        (folder.path / name).mkdir(parents=True, exist_ok=True)
        for row, chip in cut_chips(scene, frames):
            folder.write(f"{name}/{ships[row].id}.jpg", partial(drawing.save_picture, chip))
