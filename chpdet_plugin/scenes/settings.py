"""How a model is run over a scene: a config's `scene` entry, also stored with every model."""

from dataclasses import dataclass, field, fields
from typing import Any

from chpdet_plugin.errors import ChpdetError

_RANGES: dict[str, tuple[Any, float, float]] = {
    "scale": (int | float, 0.001, 16),
    "gsd_m": (int | float, 1e-6, 1000),
    "tile_px": (int, 32, 16_384),
    "overlap_px": (int, 0, 8192),
    "size_divisor": (int, 1, 1024),
    "nms_iou": (int | float, 0, 1),
    "score_floor": (int | float, 0, 1),
    "score_thr": (int | float, 0, 1),
    "length_tolerance": (int | float, 0, 100),
}


@dataclass(frozen=True)
class SceneSettings:
    """Pixels named `_px` are the model's: a dataset's pixels times `scale`."""

    scale: float = 1.0
    gsd_m: float | None = None  # metres per pixel of the dataset's images
    tile_px: int = 1024
    overlap_px: int = 256
    size_divisor: int = 32  # tiles are padded to a multiple of this
    nms_iou: float = 0.15
    score_floor: float = 0.05  # for scoring, where every threshold is wanted
    score_thr: float = 0.3  # for pictures and `chpdet detect`
    class_lengths_m: dict[str, float] = field(default_factory=dict)
    length_tolerance: float | None = None  # the length prior's r; None switches it off

    def __post_init__(self) -> None:
        optional = ("gsd_m", "length_tolerance")
        for name, (kind, low, high) in _RANGES.items():
            value = getattr(self, name)
            if not ((value is None and name in optional) or (isinstance(value, kind) and low <= value <= high)):
                whole = "whole " * (kind is int)
                raise ChpdetError(f"scene.{name} is {value!r}; set a {whole}number from {low:g} to {high:g}")
        lengths = self.class_lengths_m
        if not (isinstance(lengths, dict) and all(m is None or isinstance(m, int | float) for m in lengths.values())):
            raise ChpdetError(f"scene.class_lengths_m is {lengths!r}; map each class name to metres")
        if self.overlap_px > self.tile_px / 2:
            raise ChpdetError(f"scene.overlap_px is {self.overlap_px}; set at most half of scene.tile_px")
        if self.length_tolerance and self.class_lengths_m and not self.gsd_m:
            raise ChpdetError("the length prior needs metres per pixel; set scene.gsd_m")

    @classmethod
    def from_dict(cls, values: dict[str, Any] | None) -> "SceneSettings":
        values = values or {}
        if not isinstance(values, dict):
            raise ChpdetError(f"scene is {values!r}; write it as dict(scale=..., ...)")
        known = [setting.name for setting in fields(cls)]
        if unknown := sorted(set(values) - set(known)):
            raise ChpdetError(f"scene.{unknown[0]} is not a setting; choose from {known}")
        return cls(**values)

    @property
    def model_gsd_m(self) -> float | None:
        return self.gsd_m / self.scale if self.gsd_m else None
