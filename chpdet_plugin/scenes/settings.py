"""How a model is run over a scene: a config's `scene` entry, also stored with every model."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from chpdet_plugin.errors import ChpdetError

SIZE_DIVISOR = 32


@dataclass(frozen=True)
class SceneSettings:
    """Pixels named `_px` are the model's: a dataset's pixels times `scale`."""

    scale: float = 1.0
    gsd_m: float | None = None  # metres per pixel of the dataset's images
    tile_px: int = 1024
    overlap_px: int = 256
    size_divisor: int = SIZE_DIVISOR  # tiles are padded to a multiple of this
    nms_iou: float = 0.15
    score_floor: float = 0.05  # for scoring, where every threshold is wanted
    score_thr: float = 0.3  # for pictures and `chpdet detect`
    class_lengths_m: dict[str, float] = field(default_factory=dict)
    length_tolerance: float | None = None  # the length prior's r; None switches it off

    def __post_init__(self) -> None:
        for name in ("scale", "gsd_m", "tile_px", "size_divisor", "length_tolerance"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise ChpdetError(f"scene.{name} is {value!r}; set a positive number")
        if not 0 <= self.overlap_px <= self.tile_px / 2:
            raise ChpdetError(f"scene.overlap_px is {self.overlap_px}; set at most half of scene.tile_px")
        if self.length_tolerance and self.class_lengths_m and not self.gsd_m:
            raise ChpdetError("the length prior needs metres per pixel; set scene.gsd_m")

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "SceneSettings":
        known = [setting.name for setting in fields(cls)]
        if unknown := sorted(set(values) - set(known)):
            raise ChpdetError(f"scene.{unknown[0]} is not a setting; choose from {known}")
        return cls(**values)

    @property
    def model_gsd_m(self) -> float | None:
        return self.gsd_m / self.scale if self.gsd_m else None
