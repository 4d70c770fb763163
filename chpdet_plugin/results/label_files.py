"""A scene's ships as label files, to correct and to train on."""

import os
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.files import is_file, is_present, write_text
from chpdet_plugin.geometry import Array
from chpdet_plugin.inference.ships import boxes_of
from chpdet_plugin.labels import base, dota, voc, yolo
from chpdet_plugin.labels.base import LabelFile, LabelledObject
from chpdet_plugin.labels.fitting import fit_boxes
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.records import Record
from chpdet_plugin.results.verdicts import Amendments, amendments, as_label

YOLO_CLASS_LIST = "yolo/data.yaml"

_class_list_lock = threading.Lock()


class SceneLabels(ABC):
    """One scene's file in one format."""

    FOLDER: str
    SUFFIX: str

    def __init__(self, folder: OutputFolder, record: Record) -> None:
        self._folder, self._record, self._size = folder, record, (record.findings.size[0], record.findings.size[1])
        self.name = f"{self.FOLDER}/{record.place.stem}{self.SUFFIX}"
        self._path = folder.path / self.name

    @abstractmethod
    def _read(self) -> LabelFile: ...

    @abstractmethod
    def _write(self, objects: Sequence[LabelledObject], path: Path) -> None: ...

    @abstractmethod
    def _amend(self, changes: Amendments) -> None:
        """In place, leaving all else as it is."""

    def _as_written(self, boxes: Array) -> Array:
        return boxes

    def write(self) -> None:
        """A file that the user has edited is never replaced, but it does take in new verdicts."""
        folder, record, is_there = self._folder, self._record, is_file(self._path)
        if not is_there and self.name in record.outputs:
            self._warn("had been deleted, and is written again; delete it again if it is not to be trained on")
        if not is_there or folder.is_ours(self.name):
            folder.write(self.name, partial(self._write, list(map(as_label, folder.reviewed_ships(record)))))
        elif self.name not in record.outputs:  # it is of an earlier search
            self._warn("has been edited, so it is kept; delete it to have it written again")
        else:
            self._take_in_verdicts()

    def _take_in_verdicts(self) -> None:
        edited, ships = self._read(), self._record.findings.ships
        if edited.faults:
            raise ChpdetError(f"{edited.faults[0]}, then apply the verdicts again")
        earlier = self._record.verdicts_shown.get(self.name, {})
        changes = amendments(edited.objects, ships, self._as_written(boxes_of(ships)), earlier, self._folder.verdicts)
        if changes.replaced or changes.added:
            copy = self._folder.keep_copy(self.name)
            self._amend(changes)
            self._warn(f"now holds both your edits and the verdicts; as it was, it is kept as {copy.name}")
        if changes.redrawn:
            self._warn(f"{changes.redrawn} rejected ship(s) stay in it, since you have redrawn them")

    def link_image(self) -> None:
        """Beside a link to its image, a label file is ready for labelImg2 and for training."""
        place = self._record.place
        link = self._path.with_suffix(Path(place.image).suffix)
        with suppress(OSError, ValueError):  # it is there already, or this file system has no links
            link.parent.mkdir(exist_ok=True)
            if link.is_symlink() and not is_present(link):  # the folder has moved away from its images
                link.unlink()
            if os.path.isfile(place.absolute):
                link.symlink_to(os.path.relpath(place.absolute, os.path.realpath(link.parent)))

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._path}: {message}", ChpdetWarning, stacklevel=2)


class _LabelImg2Labels(SceneLabels):
    FOLDER, SUFFIX = "labelimg2", ".xml"

    def _read(self) -> LabelFile:
        return voc.read(self._path)

    def _write(self, objects: Sequence[LabelledObject], path: Path) -> None:
        voc.write(path, self._record.place.stem + Path(self._record.place.image).suffix, self._size, objects)

    def _amend(self, changes: Amendments) -> None:
        voc.amend(self._path, changes.replaced, changes.added)


class _TextLabels(SceneLabels):
    SUFFIX = ".txt"

    @abstractmethod
    def _lines(self, objects: Sequence[LabelledObject]) -> list[str]: ...

    def _write(self, objects: Sequence[LabelledObject], path: Path) -> None:
        write_text(path, "".join(self._lines(objects)))

    def _amend(self, changes: Amendments) -> None:
        lines = {place: " ".join(fields) + "\n" for place, fields in base.read_lines(self._path)}
        lines |= {place: self._lines([label])[0] if label else "" for place, label in changes.replaced.items()}
        write_text(self._path, "".join([*lines.values(), *self._lines(changes.added)]))


class _DotaLabels(_TextLabels):
    FOLDER = "dota"

    def _read(self) -> LabelFile:
        return dota.read(self._path, first_edge_is_front=True)

    def _lines(self, objects: Sequence[LabelledObject]) -> list[str]:
        return list(map(dota.line_of, objects))


class _YoloLabels(_TextLabels):
    FOLDER = "yolo"

    def _read(self) -> LabelFile:
        classes = yolo.ClassList(dict(enumerate(self._classes())))
        return yolo.read(self._path, classes, self._size, first_edge_is_front=True)

    def _lines(self, objects: Sequence[LabelledObject]) -> list[str]:
        classes = self._classes()
        return [yolo.line_of(label, classes, self._size) for label in objects]

    def _as_written(self, boxes: Array) -> Array:
        return fit_boxes(list(yolo.corner_shares(boxes, self._size) * self._size))

    def _classes(self) -> list[str]:
        """The folder's list, which only grows: other scenes' files hold its indices."""
        findings, path = self._record.findings, self._folder.path / YOLO_CLASS_LIST
        with _class_list_lock:
            known = list((yolo.class_list(filter(is_present, [path])).names or {}).values())
            classes = list(dict.fromkeys([*known, *findings.classes, *(ship.label for ship in findings.ships)]))
            if classes != known:
                self._folder.write(YOLO_CLASS_LIST, partial(yolo.write_classes, classes=classes))
        return classes


LABEL_WRITERS = {kind.FOLDER: kind for kind in (_DotaLabels, _LabelImg2Labels, _YoloLabels)}
