"""How a model is run over a scene: a config's `scene` entry, also stored with every model."""

from dataclasses import dataclass, field, fields
from typing import Any

from chpdet_plugin.errors import ChpdetError, require_known_keys
from chpdet_plugin.inference.views import VIEWS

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
    "max_length_m": (int | float, 1, 1e6),
}


def _is_range(values: Any) -> bool:
    is_pair = isinstance(values, list | tuple) and len(values) == 2
    return is_pair and all(isinstance(value, int | float) for value in values) and 0 < values[0] < values[1]


def _from_dict(kind: Any, values: Any, name: str) -> Any:
    if not isinstance(values, dict):
        raise ChpdetError(f"{name} is {values!r}; write it as dict(scale=..., ...)")
    require_known_keys(values, [setting.name for setting in fields(kind)], name)
    return kind(**values)


@dataclass(frozen=True)
class Level:
    """One of the sizes at which a scene is searched."""

    scale: float = 1.0  # its pixels per model pixel
    lengths_px: tuple[float, float] = (0.001, 1e9)  # of the ships that it answers for, in its own pixels
    network: str | None = None  # in a model with several
    scout_thr: float | None = None  # if set, it looks only where the next coarser level's scout scores this

    def __post_init__(self) -> None:
        if not (isinstance(self.scale, int | float) and 0 < self.scale <= 4):
            raise ChpdetError(f"a level's scale is {self.scale!r}; set a number over 0 and up to 4")
        if not _is_range(self.lengths_px):
            raise ChpdetError(f"a level's lengths_px is {self.lengths_px!r}; set (shortest, longest), both over 0")
        if not (self.scout_thr is None or (isinstance(self.scout_thr, int | float) and 0 <= self.scout_thr <= 1)):
            raise ChpdetError(f"a level's scout_thr is {self.scout_thr!r}; set a number from 0 to 1, or None")
        object.__setattr__(self, "lengths_px", tuple(self.lengths_px))  # JSON gives a list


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
    levels: tuple[Level, ...] = ()  # with these, a model searches any scale and needs no `gsd_m`
    gsd_range_m: tuple[float, float] = (0.15, 4)  # with levels, imagery known to lie outside is resampled into this
    max_length_m: float = 500  # with levels and a known resolution, nothing longer is looked for
    views: tuple[str, ...] = ()  # flips and turns in which each tile is searched again

    def __post_init__(self) -> None:
        optional = ("gsd_m", "length_tolerance")
        for name, (kind, low, high) in _RANGES.items():
            value = getattr(self, name)
            if not ((value is None and name in optional) or (isinstance(value, kind) and low <= value <= high)):
                whole = "whole " * (kind is int)
                raise ChpdetError(f"scene.{name} is {value!r}; set a {whole}number from {low:g} to {high:g}")
        if not (_is_range(self.gsd_range_m) and isinstance(self.levels, list | tuple)):
            raise ChpdetError("write scene.gsd_range_m as (finest, coarsest) in metres, and scene.levels as a list")
        levels = (one if isinstance(one, Level) else _from_dict(Level, one, "scene.levels") for one in self.levels)
        object.__setattr__(self, "levels", tuple(sorted(levels, key=lambda level: level.scale)))
        object.__setattr__(self, "gsd_range_m", tuple(self.gsd_range_m))
        object.__setattr__(self, "views", (self.views,) if isinstance(self.views, str) else tuple(self.views or ()))
        require_known_keys(self.views, VIEWS, "scene.views")
        if self.levels and self.gsd_m:
            raise ChpdetError("a model with scene.levels has no one resolution; move scene.gsd_m to its datasets")
        lengths = self.class_lengths_m
        if not (isinstance(lengths, dict) and all(m is None or isinstance(m, int | float) for m in lengths.values())):
            raise ChpdetError(f"scene.class_lengths_m is {lengths!r}; map each class name to metres")
        if self.overlap_px > self.tile_px / 2:
            raise ChpdetError(f"scene.overlap_px is {self.overlap_px}; set at most half of scene.tile_px")
        if self.length_tolerance and self.class_lengths_m and not self.gsd_m:
            raise ChpdetError("the length prior needs metres per pixel; set scene.gsd_m")

    @classmethod
    def from_dict(cls, values: dict[str, Any] | None) -> SceneSettings:
        return _from_dict(cls, values or {}, "scene")

    @property
    def model_gsd_m(self) -> float | None:
        return self.gsd_m / self.scale if self.gsd_m else None
