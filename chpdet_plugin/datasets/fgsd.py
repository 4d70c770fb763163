"""FGSD2021 (Zhang et al., 2021)."""

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.custom import LabelImg2Dataset
from chpdet_plugin.datasets.fgsd_classes import ABBREVIATIONS, XML_NAMES
from chpdet_plugin.labels.base import name_key


@DATASETS.register_module()
class FGSD2021Dataset(LabelImg2Dataset):
    METAINFO = dict(classes=tuple(XML_NAMES))
    LAYOUT = f"train/ and test/, each with {LabelImg2Dataset.LAYOUT}"
    SOURCE = "through the README of https://github.com/zf020114/CHPDet"

    def label_of(self, name: str) -> int | None:
        return super().label_of(ABBREVIATIONS.get(name_key(name), name))
