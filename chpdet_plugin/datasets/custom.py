"""Datasets with a user's own classes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.plan import pixel_size_m
from chpdet_plugin.labels.base import class_key, counted_names, name_key
from chpdet_plugin.labels.folder import LabelledFolder, NothingLabelled


@DATASETS.register_module()
class LabelledFolderDataset(ShipDataset):
    """A folder in any format that is read. Without `classes`, they are those of all its splits.

    Args:
        label_format: A name in `labels.formats`, if the folder holds labels in several.
        hold_out: If the folder has no `val`, about a fifth of its training images is taken for that.
    """

    LAYOUT = "images and their labels. To divide a folder that has no val, set hold_out=True"

    def __init__(self, *args: Any, label_format: str | None = None, hold_out: bool = False, **kwargs: Any) -> None:
        self._choices: dict[str, Any] = dict(label_format=label_format, hold_out=hold_out, prefers_usual_places=False)
        super().__init__(*args, **kwargs)

    def open_folder(self, split: str) -> LabelledFolder:
        return replace(super().open_folder(split), **self._choices)

    def default_classes(self) -> tuple[str, ...]:
        try:
            names = self.open_folder("").names()
        except NothingLabelled as error:
            raise ChpdetError(self._nothing_found(error)) from None
        kept = (name for name in names if class_key(name) not in self._skipped)
        other = self._class_map.get("*")
        mapped = (
            self._class_map.get(class_key(name)) or other or name
            for name in kept
            if "*" not in self._skipped or class_key(name) in self._class_map
        )
        return tuple(sorted(counted_names(mapped), key=_natural_order)) or ("ship",)

    def gsd_of(self, image: Path) -> float | None:
        with RasterScene(image, georeferenced=True) as scene:
            pixel_m = None if self.gsd_m else pixel_size_m(scene)
        return min(pixel_m) if pixel_m else self.gsd_m


@DATASETS.register_module()
class LabelImg2Dataset(ShipDataset):
    """VOC XML. Only labelImg2's rotated boxes have a known bow."""

    FORMAT = "voc"


@DATASETS.register_module()
class DOTATextDataset(ShipDataset):
    FORMAT = "dota"


@DATASETS.register_module()
class YOLOOBBDataset(ShipDataset):
    """The folder's own list names the indices. A name in it that `classes` lacks takes the one in its place."""

    FORMAT = "yolo"

    def label_of(self, name: str) -> int | None:
        if (label := super().label_of(name)) is not None or self._class_map:
            return label
        listed = list(map(name_key, self.folder.listed_names()))
        index = listed.index(name_key(name)) if name_key(name) in listed else len(self.classes)
        return index if index < len(self.classes) and name_key(self.classes[index]) not in listed else None


def _natural_order(name: str) -> str:
    """Puts a YOLO index of 2 before one of 10."""
    return name.zfill(9) if name.isdecimal() else class_key(name)
