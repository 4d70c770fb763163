"""The picture and the label files of one scene."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from chpdet_plugin.errors import ChpdetWarning, describe_os_error
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.results import writers
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.records import Record


def write_outputs(folder: OutputFolder, record: Record, is_new: bool, draw: bool, label_formats: Sequence[str]) -> None:
    """Those asked for that are missing. After a new search, label files of an earlier one are written again."""
    picture = f"{record.place.stem}{writers.PICTURE_SUFFIX}"
    labels = {f"{name}/{record.place.stem}{suffix}": name for name, suffix in writers.LABEL_SUFFIXES.items()}
    wanted = [picture] * draw + [file for file, name in labels.items() if name in label_formats]
    if is_new:
        folder.remove(picture)  # it would contradict the table
        wanted += [file for file in labels if (folder.path / file).exists() and file in record.outputs]
        record.outputs = []
    record.output_errors = []
    for name in dict.fromkeys(wanted):
        try:
            if name in labels:
                _link_image(folder.path / name, record)
            if name in record.outputs and (folder.path / name).exists():
                continue
            if name == picture:
                folder.write(name, partial(_draw, record))
            elif not _holds_corrections(folder, name):
                folder.write(name, partial(_label, record, labels[name]))
            record.outputs = [*record.outputs, name] if name not in record.outputs else record.outputs
        except OSError as error:
            record.output_errors.append(f"cannot write {describe_os_error(error)}")


def _holds_corrections(folder: OutputFolder, name: str) -> bool:
    if (folder.path / name).is_file() and not folder.is_ours(name):
        message = f"{folder.path / name}: has been edited, so it is kept; delete it to have it written again"
        warnings.warn(message, ChpdetWarning, stacklevel=2)
        return True
    return False


def _draw(record: Record, path: Path) -> None:
    with RasterScene(record.place.absolute, record.findings.settings.get("bands")) as scene:
        writers.write_picture(path, scene, record.findings.ships)


def _label(record: Record, label_format: str, path: Path) -> None:
    image_name = record.place.stem + Path(record.place.image).suffix
    writers.write_labels(path, label_format, image_name, record.findings.size, record.findings.ships)


def _link_image(label_file: Path, record: Record) -> None:
    """Beside a link to its image, a label file is ready for labelImg2 and for training."""
    link = label_file.with_suffix(Path(record.place.image).suffix)
    with suppress(OSError, ValueError):  # it is there already, or this file system has no links
        link.parent.mkdir(exist_ok=True)
        if link.is_symlink() and not link.exists():  # the folder has moved away from its images
            link.unlink()
        if os.path.isfile(record.place.absolute):
            link.symlink_to(os.path.relpath(record.place.absolute, os.path.realpath(link.parent)))
