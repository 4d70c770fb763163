"""The picture, the chips and the label files of one scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from chpdet_plugin import drawing
from chpdet_plugin.errors import ChpdetError, describe_os_error
from chpdet_plugin.imagery.chips import cut_chips
from chpdet_plugin.inference.ships import boxes_of
from chpdet_plugin.results import writers
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.label_files import LABEL_SUFFIXES, SceneLabels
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
    labels = {kind: SceneLabels(folder, record, kind) for kind in LABEL_SUFFIXES}
    makers: dict[str, Callable[[], None]] = {
        picture: partial(_write_picture, folder, record, picture),
        chips: partial(_write_chips, folder, record, chips),
        **{file.name: partial(file.write, is_new_search) for file in labels.values()},
    }
    names = [picture] * wanted.draw + [chips] * wanted.chips + [labels[kind].name for kind in wanted.label_formats]
    verdicts = {key: one for key, one in verdicts_on(record.findings.ships, folder.verdicts).items() if one != KEEP}
    if is_new_search:
        folder.remove(picture)  # it would contradict the table
    is_outdated = is_new_search or verdicts != record.verdicts_shown
    if is_outdated:
        names += [name for name in makers if name in record.outputs and (folder.path / name).exists()]
    record.outputs, record.output_errors = [] if is_new_search else list(record.outputs), []
    for file in labels.values():
        if file.name in names:
            file.link_image()
    for name in dict.fromkeys(names):
        if is_outdated or name not in record.outputs or not (folder.path / name).exists():
            try:
                makers[name]()
                record.outputs += [name] * (name not in record.outputs)
            except OSError as error:
                record.output_errors.append(f"cannot write {describe_os_error(error)}")
            except ChpdetError as error:
                record.output_errors.append(f"cannot write {folder.path / name}: {error}")
    if is_new_search or not record.output_errors:
        record.verdicts_shown = verdicts


def _write_picture(folder: OutputFolder, record: Record, name: str) -> None:
    with folder.open_scene(record) as scene:
        folder.write(name, partial(writers.write_picture, scene=scene, ships=folder.reviewed_ships(record)))


def _write_chips(folder: OutputFolder, record: Record, name: str) -> None:
    ships = folder.reviewed_ships(record)
    frames = boxes_of(ships)
    frames[:, 2:4] += 2 * (CHIP_MARGIN_SHARE * frames[:, 2:3] + CHIP_MARGIN_PX)
    with folder.open_scene(record) as scene:
        for path in (folder.path / name).glob("ship-*.jpg"):
            folder.remove(f"{name}/{path.name}")
        (folder.path / name).mkdir(parents=True, exist_ok=True)
        for row, chip in cut_chips(scene, frames):
            folder.write(f"{name}/{ships[row].id}.jpg", partial(drawing.save_picture, chip))
