"""Datasets with a user's own classes, one per label format."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import dota, pairing, voc, yolo
from chpdet_plugin.labels.base import LabelFile, name_key
from chpdet_plugin.labels.pairing import Faults


@DATASETS.register_module()
class LabelImg2Dataset(ShipDataset):
    """labelImg2 XML. Upright boxes, and roLabelImg's rotated ones, have no known bow."""

    def read_labels(self, path: Path, image_size: Size) -> LabelFile:
        return voc.read(path)


class _CornerDataset(ShipDataset):
    """Corner order is no heading, unless `first_edge_is_front` says that it is."""

    LABEL_SUFFIX = ".txt"

    def __init__(self, *args: Any, first_edge_is_front: bool = False, **kwargs: Any) -> None:
        self.first_edge_is_front = first_edge_is_front
        super().__init__(*args, **kwargs)


@DATASETS.register_module()
class DOTATextDataset(_CornerDataset):
    def read_labels(self, path: Path, image_size: Size) -> LabelFile:
        return dota.read(path, self.first_edge_is_front)

    def label_of(self, name: str) -> int | None:
        hyphenated = [name_key(known).replace(" ", "-") for known in self.classes]  # as `dota.write` spells them
        key = name_key(name).replace(" ", "-")
        return hyphenated.index(key) if key in hyphenated else None


@DATASETS.register_module()
class YOLOOBBDataset(_CornerDataset):
    def read_labels(self, path: Path, image_size: Size) -> LabelFile:
        return yolo.read(path, self.classes, image_size, self.first_edge_is_front)

    def survey(self) -> tuple[list[dict[str, Any]], Faults]:
        """Label files hold only indices, so a wrong order of `classes` shows only against the dataset's own list."""
        records, faults = super().survey()
        folders = {self.root} | {path.parent for paths in self.find_files().labels.values() for path in paths}
        for path in pairing.entries(*sorted(folders)):
            if path.name.lower() in ("classes.txt", "data.yaml", "dataset.yaml"):
                listed = yolo.listed_classes(path)
                if any(str(self.label_of(name)) not in ("None", str(index)) for name, index in listed.items()):
                    faults.errors.append(f"{path}: lists the classes as {list(listed)}; give `classes` that order")
        return records, faults
