"""HRSC2016 (Liu et al., 2017)."""

from typing import Any

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ANY_CLASS, ShipDataset
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels.base import LabelledObject

# The dataset's class tree, by the last two digits of `Class_ID`. Submarines have no types below them.
_FAMILIES = {2: "carrier", 3: "warcraft", 4: "merchant", 27: "submarine"}
_TYPES = {
    2: {
        5: "Nimitz",
        6: "Enterprise",
        12: "Kitty Hawk",
        13: "Kuznetsov",
        16: "Tarawa",
        31: "Ford",
        32: "Midway",
        33: "Invincible",
    },
    3: {
        7: "Arleigh Burke",
        8: "Whidbey Island",
        9: "Perry",
        10: "San Antonio",
        11: "Ticonderoga",
        14: "Abukuma",
        15: "Austin",
        17: "Blue Ridge",
        19: "OXo",
        28: "lute",
        29: "medical",
    },
    4: {
        18: "container",
        20: "car carrier A",
        22: "hovercraft",
        24: "yacht",
        25: "container A",
        26: "cruise",
        30: "car carrier B",
    },
    27: {27: "submarine"},
}
_FAMILY_OF_TYPE = {code: _FAMILIES[family] for family, types in _TYPES.items() for code in types}
_LEVELS: dict[str, dict[int, str]] = {
    "L1": dict.fromkeys([1, *_FAMILIES, *_FAMILY_OF_TYPE], "ship"),
    "L2": _FAMILIES | _FAMILY_OF_TYPE,
    "L3": dict(sorted(item for types in _TYPES.values() for item in types.items())),
}
_CODES = {f"1000000{code:02}": code for code in _LEVELS["L1"]}


@DATASETS.register_module()
class HRSC2016Dataset(ShipDataset):
    """`level` is "L1" (ship), "L2" (four families) or "L3" (types). Ships labelled more coarsely are ignored."""

    LAYOUT = "ImageSets/<split>.txt beside FullDataSet/, or Train/ and Test/, each with AllImages/ and Annotations/"
    SOURCE = "by Liu et al. (ICPRAM 2017); a copy is at https://www.kaggle.com/datasets/guofeng/hrsc2016"
    FORMAT = "hrsc"

    def __init__(self, *args: Any, level: str = "L1", **kwargs: Any) -> None:
        if level not in _LEVELS:
            raise ChpdetError(f"HRSC2016Dataset: level is {level!r}; choose one of {list(_LEVELS)}")
        self.level = level
        super().__init__(*args, **kwargs)

    def default_classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_LEVELS[self.level].values()))

    def name_of(self, found: LabelledObject) -> str:
        return found.code

    def label_of(self, name: str) -> int | None:
        if self.level == "L1":
            return 0
        if name not in _CODES:
            return None
        class_name = _LEVELS[self.level].get(_CODES[name])
        return super().label_of(class_name) if class_name else ANY_CLASS

    def kind_of(self, name: str) -> object:
        return name  # submarines and hovercraft are rare even where all are "ship"
