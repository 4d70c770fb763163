"""Scored boxes, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices


@dataclass(frozen=True)
class Detections:
    boxes: Array  # (N, 6): a box as in `geometry`, then 1 if its bow is known
    scores: Array
    labels: Indices

    @classmethod
    def of(cls, boxes: ArrayLike = (), scores: ArrayLike = (), labels: ArrayLike = ()) -> "Detections":
        """Plain rotated boxes, (N, 5), get an unknown bow."""
        given = np.asarray(boxes, dtype=float)
        padded = np.pad(given, ((0, 0), (0, 6 - given.shape[1]))) if given.size else np.zeros((0, 6))
        return cls(padded, np.asarray(scores, dtype=float), np.asarray(labels, dtype=np.intp))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        parts = [cls.of(), *parts]
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in ("boxes", "scores", "labels")))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])

    def transformed(self, matrix: ArrayLike) -> "Detections":
        return replace(self, boxes=geometry.transform_boxes(self.boxes, matrix))
