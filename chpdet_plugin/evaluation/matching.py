"""The one matcher behind AP, bow accuracy and the pictures. It follows PASCAL VOC."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices
from chpdet_plugin.inference.detections import Detections

BOW_TOLERANCE_DEG = 10


@dataclass(frozen=True)
class SceneResult:
    """Labels and predictions in a scene's own pixels. An ignored label of class -1 stands for any class."""

    truth: Detections
    ignored: Detections
    predicted: Detections
    unlabelled_below_px: float = 0  # a shorter ship may lack its label


@dataclass(frozen=True)
class Matches:
    """A row per prediction, best score first, with the label of its class that it overlaps most."""

    scene: Indices
    row: Indices  # among its scene's predictions
    label: Indices
    score: Array
    iou: Array
    truth: Indices  # unique within the scene; -1 for an ignored label
    heading_error_deg: Array  # NaN unless both bows are known
    bow_score: Array
    may_be_unlabelled: NDArray[np.bool_]

    def outcomes(self, iou_thr: float) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """True and false positives. A match with an ignored label is neither, nor is a ship too short to have one."""
        close = self.iou >= iou_thr
        claims = np.flatnonzero(close & (self.truth >= 0))
        _, firsts = np.unique(self.scene[claims] << 32 | self.truth[claims], return_index=True)
        hit = np.zeros(len(close), dtype=bool)
        hit[claims[firsts]] = True
        return hit, ~hit & ~(close & (self.truth < 0)) & ~(self.may_be_unlabelled & (self.iou < min(iou_thr, 0.5)))


def match(results: Sequence[SceneResult]) -> Matches:
    scenes = [_match_scene(index, result) for index, result in enumerate(results)]
    columns = {f.name: np.concatenate([getattr(scene, f.name) for scene in scenes]) for f in fields(Matches)}
    order = np.argsort(-columns["score"], kind="stable")
    return Matches(**{name: column[order] for name, column in columns.items()})


def _match_scene(index: int, result: SceneResult) -> Matches:
    predicted, labelled = result.predicted, Detections.joined([result.truth, result.ignored])
    rows, columns, ious = geometry.overlapping_pairs(predicted.boxes, labelled.boxes)
    eligible = np.flatnonzero((predicted.labels[rows] == labelled.labels[columns]) | (labelled.labels[columns] < 0))
    ranked = eligible[np.lexsort((columns[eligible], -ious[eligible]))]
    best = ranked[np.unique(rows[ranked], return_index=True)[1]]
    rows, columns = rows[best], columns[best]

    count = len(predicted)
    iou, truth, error = np.zeros(count), np.full(count, -1), np.full(count, np.nan)
    iou[rows], truth[rows] = ious[best], np.where(columns < len(result.truth), columns, -1)
    ours, theirs = predicted.boxes[rows], labelled.boxes[columns]
    error[rows] = np.where(ours[:, 5] * theirs[:, 5], geometry.angle_between_deg(ours[:, 4], theirs[:, 4]), np.nan)
    is_short = predicted.boxes[:, 2] < result.unlabelled_below_px
    place = np.full(count, index), np.arange(count)
    return Matches(*place, predicted.labels, predicted.scores, iou, truth, error, predicted.bow_scores, is_short)
