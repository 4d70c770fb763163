"""Scored boxes, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices


@dataclass(frozen=True)
class Detections:
    boxes: Array  # (N, 6): a box as in `geometry`, then 1 if its bow is known
    scores: Array
    labels: Indices
    bow_scores: Array  # the chance that the bow is the right end; NaN if the model does not say
    at_edge: NDArray[np.bool_]  # whether the hull runs off the imagery

    @classmethod
    def of(
        cls, boxes: ArrayLike = (), scores: ArrayLike = (), labels: ArrayLike = (), bow_scores: ArrayLike | None = None
    ) -> Detections:
        """Plain rotated boxes, (N, 5), get an unknown bow."""
        given = np.asarray(boxes, dtype=float)
        padded = np.pad(given, ((0, 0), (0, 6 - given.shape[1]))) if given.size else np.zeros((0, 6))
        bow_scores = np.full(len(padded), np.nan) if bow_scores is None else np.asarray(bow_scores, dtype=float)
        return cls(
            padded,
            np.asarray(scores, dtype=float),
            np.asarray(labels, dtype=np.intp),
            bow_scores,
            np.zeros(len(padded), bool),
        )

    @classmethod
    def joined(cls, parts: Sequence[Detections]) -> Detections:
        parts = [cls.of(), *parts]
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> Detections:
        return Detections(*(getattr(self, column.name)[rows] for column in fields(Detections)))

    def shifted(self, x: float, y: float) -> Detections:
        return replace(self, boxes=self.boxes + (x, y, 0, 0, 0, 0))

    def transformed(self, matrix: ArrayLike) -> Detections:
        return replace(self, boxes=geometry.transform_boxes(self.boxes, matrix))


@dataclass(frozen=True)
class TileDetections(Detections):
    """A tile's detections, with what else a CHPDet says of it."""

    scout_map: Array  # where vessels too small for it may lie: scores on a coarser grid over the tile, or empty
    is_full: bool  # its peaks reached their cap, however many boxes came of them


def of_tile(found: Detections, scout_map: ArrayLike = (), is_full: bool = False) -> TileDetections:
    return TileDetections(**vars(found), scout_map=np.asarray(scout_map), is_full=bool(is_full))
