"""One box from several outlines of a ship."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices
from chpdet_plugin.inference.detections import Detections

SAME_SHIP_IOU = 0.5
UNSTATED_BOW_SCORE = 0.9  # gives each outline of a model without bow scores an equal vote


def is_same_ship(first: Array, second: Array) -> NDArray[np.bool_]:
    is_parallel = np.abs(np.cos(first[:, 4] - second[:, 4])) > 0.9  # a stubby hull can be outlined crosswise
    return is_parallel & (geometry.paired_iou(first, second) > SAME_SHIP_IOU)


def averaged(found: Detections, rows: Indices, owners: Indices) -> Detections:
    """Each owner as the mean of itself and its rows. Axes are averaged on the circle, and the bow is voted on."""
    weights, turns = found.scores.clip(min=1e-6) ** 2, found.boxes[rows, 4] - found.boxes[owners, 4]
    totals = weights + np.bincount(owners, weights[rows], len(found))
    boxes = found.boxes.copy()
    steps = np.column_stack([boxes[rows, :4] - boxes[owners, :4], np.arctan(np.tan(turns))])
    np.add.at(boxes[:, :5], owners, steps * (weights[rows] / totals[owners])[:, None])

    chances = np.nan_to_num(found.bow_scores, nan=UNSTATED_BOW_SCORE).clip(max=1 - 1e-6)
    logits = np.log(chances / (1 - chances))
    votes = weights * logits + np.bincount(owners, (weights * logits)[rows] * np.sign(np.cos(turns)), len(found))
    boxes[:, 4] += np.pi * (votes < 0)
    bow_scores = np.where(np.isnan(found.bow_scores), np.nan, 1 / (1 + np.exp(-np.abs(votes) / totals)))
    return replace(found, boxes=boxes, bow_scores=bow_scores)
