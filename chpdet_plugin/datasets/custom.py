"""Datasets with a user's own classes."""

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.labels.base import name_key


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
