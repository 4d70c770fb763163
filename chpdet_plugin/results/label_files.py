"""A scene's ships as label files, to correct and to train on."""

import os
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.labels import dota, voc, yolo
from chpdet_plugin.labels.base import LabelFile, LabelledObject
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.records import Record
from chpdet_plugin.results.verdicts import as_label, carried_into

LABEL_SUFFIXES = {"dota": ".txt", "labelimg2": ".xml", "yolo": ".txt"}
YOLO_CLASS_LIST = "yolo/data.yaml"

_class_list_lock = threading.Lock()


class SceneLabels:
    """One scene's file in one format."""

    def __init__(self, folder: OutputFolder, record: Record, label_format: str) -> None:
        self._folder, self._record, self._format = folder, record, label_format
        self.name = f"{label_format}/{record.place.stem}{LABEL_SUFFIXES[label_format]}"
        self._path = folder.path / self.name

    def write(self, is_new_search: bool) -> None:
        """A file that the user has edited is never replaced, but it does take in new verdicts."""
        folder, record = self._folder, self._record
        if not self._path.is_file() or folder.is_ours(self.name):
            folder.write(self.name, partial(self._write, list(map(as_label, folder.reviewed_ships(record)))))
        elif is_new_search or self.name not in record.outputs:
            self._warn("has been edited, so it is kept; delete it to have it written again")
        else:
            edited = self._read()
            if edited.faults:
                raise ChpdetError(f"{edited.faults[0]}, then apply the verdicts again")
            objects = carried_into(edited.objects, record.findings.ships, record.verdicts_shown, folder.verdicts)
            if objects != edited.objects:
                copy = folder.keep_copy(self.name)
                self._write(objects, self._path)
                self._warn(f"now holds both your edits and the verdicts; as it was, it is kept as {copy.name}")

    def link_image(self) -> None:
        """Beside a link to its image, a label file is ready for labelImg2 and for training."""
        place = self._record.place
        link = self._path.with_suffix(Path(place.image).suffix)
        with suppress(OSError, ValueError):  # it is there already, or this file system has no links
            link.parent.mkdir(exist_ok=True)
            if link.is_symlink() and not link.exists():  # the folder has moved away from its images
                link.unlink()
            if os.path.isfile(place.absolute):
                link.symlink_to(os.path.relpath(place.absolute, os.path.realpath(link.parent)))

    def _read(self) -> LabelFile:
        if self._format == "dota":
            return dota.read(self._path, first_edge_is_front=True)
        if self._format == "yolo":
            return yolo.read(
                self._path, yolo.ClassList(dict(enumerate(self._yolo_classes()))), self._size, first_edge_is_front=True
            )
        return voc.read(self._path)

    def _write(self, objects: Sequence[LabelledObject], path: Path) -> None:
        if self._format == "dota":
            dota.write(path, objects)
        elif self._format == "yolo":
            yolo.write(path, self._yolo_classes(), self._size, objects)
        else:
            voc.write(path, self._record.place.stem + Path(self._record.place.image).suffix, self._size, objects)

    @property
    def _size(self) -> tuple[int, int]:
        width, height = self._record.findings.size
        return width, height

    def _yolo_classes(self) -> list[str]:
        """The folder's list, which only grows: other scenes' files hold its indices."""
        findings, path = self._record.findings, self._folder.path / YOLO_CLASS_LIST
        with _class_list_lock:
            known = list((yolo.class_list([path] * path.exists()).names or {}).values())
            classes = list(dict.fromkeys([*known, *findings.classes, *(ship.label for ship in findings.ships)]))
            if classes != known:
                self._folder.write(YOLO_CLASS_LIST, partial(yolo.write_classes, classes=classes))
        return classes

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._path}: {message}", ChpdetWarning, stacklevel=2)
