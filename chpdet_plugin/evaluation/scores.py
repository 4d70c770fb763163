"""Average precision and bow statistics, in per cent and degrees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.evaluation.matching import BOW_TOLERANCE_DEG, SceneResult, match
from chpdet_plugin.geometry import Array
from chpdet_plugin.inference.detections import Detections

REPORTED_IOUS = (50, 60, 70, 75, 80)
SURE_BOW_SCORE = 0.9
AVERAGED_IOUS = tuple(range(50, 100, 5))


def simplified(result: SceneResult, merge_classes: bool, zero_angles: bool) -> SceneResult:
    """The paper's two diagnostics: how much is lost to wrong classes, and how much to wrong angles."""

    def simplify(found: Detections) -> Detections:
        if merge_classes:
            found = replace(found, labels=np.zeros_like(found.labels))
        if zero_angles:
            found = replace(found, boxes=geometry.along_longer_side(found.boxes) * (1, 1, 1, 1, 0, 0))
        return found

    truth, ignored, predicted = map(simplify, (result.truth, result.ignored, result.predicted))
    return SceneResult(truth, ignored, predicted, result.unlabelled_below_px)


def average_precision(precision: Array, recall: Array, rule: str) -> float:
    """Of a curve by rising recall: "voc07" samples it at 11 recalls, and "voc12" takes its area."""
    best_from = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    if rule == "voc07":  # MMDetection's recalls, of which 0.3, 0.6 and 0.7 are a rounding error too high
        return float(best_from[np.searchsorted(recall, np.arange(0, 1.001, 0.1))].mean())
    return float(best_from[:-1] @ np.diff(recall, prepend=0))


class Scores:
    """The figures of one run. IoUs are in per cent. `weights` counts each scene, for resampling."""

    def __init__(self, results: Sequence[SceneResult], num_classes: int) -> None:
        self.matches = match(results)
        self.truth_counts = np.array([np.bincount(r.truth.labels, minlength=num_classes) for r in results])
        self.outcomes = cache(lambda iou: self.matches.outcomes(iou / 100))

    def precision_recall(self, label: int | None, iou: int, weights: Array | None = None) -> tuple[Array, Array]:
        """The curve of one class, or of all together, at each true positive; other points never set AP."""
        weights = np.ones(len(self.truth_counts)) if weights is None else weights
        rows = slice(None) if label is None else self.matches.label == label
        hits, misses = (outcome[rows] * weights[self.matches.scene[rows]] for outcome in self.outcomes(iou))
        found, invented = hits.cumsum()[hits > 0], misses.cumsum()[hits > 0]
        truths = weights @ self.truth_counts
        return found / (found + invented), found / (truths.sum() if label is None else truths[label])

    def class_aps(self, iou: int, rule: str = "voc07", weights: Array | None = None) -> Array:
        """NaN for a class without labels, which MMRotate also leaves out of the mean."""
        truths = self.truth_counts.sum(axis=0) if weights is None else weights @ self.truth_counts
        aps = np.full(len(truths), np.nan)
        for label in np.flatnonzero(truths).tolist():
            precision, recall = self.precision_recall(label, iou, weights)
            aps[label] = 100 * average_precision(precision, recall, rule)
        return aps.round(4)

    def mean_ap(self, iou: int, rule: str = "voc07", weights: Array | None = None) -> float:
        aps = self.class_aps(iou, rule, weights)
        return float(np.nanmean(aps)) if np.isfinite(aps).any() else np.nan

    def heading_errors(self, label: int | None = None, weights: Array | None = None) -> Array:
        """Of the true positives at IoU 0.5 whose predicted and labelled bows are both known."""
        rows = self.outcomes(50)[0] & np.isfinite(self.matches.heading_error_deg)
        if label is not None:
            rows &= self.matches.label == label
        repeats = 1 if weights is None else weights[self.matches.scene[rows]].astype(int)
        return self.matches.heading_error_deg[rows].repeat(repeats)

    def bow_accuracy(self, label: int | None = None, weights: Array | None = None) -> float:
        errors = self.heading_errors(label, weights)
        return 100 * float(np.mean(errors <= BOW_TOLERANCE_DEG)) if len(errors) else np.nan

    def false_alarms(self, score_thr: float) -> int:
        return int((self.outcomes(50)[1] & (self.matches.score >= score_thr)).sum())

    def summary(self) -> dict[str, float]:
        """Bow figures are absent, not zero, when no heading can be judged."""
        figures: dict[str, float] = {}
        for rule, suffix in (("voc07", ""), ("voc12", "_voc12")):
            maps = {iou: self.mean_ap(iou, rule) for iou in AVERAGED_IOUS}
            figures[f"mAP30{suffix}"] = self.mean_ap(30, rule)  # for sensors on which a beam is a few pixels
            figures |= {f"mAP{iou}{suffix}": maps[iou] for iou in REPORTED_IOUS}
            figures[f"mAP50_95{suffix}"] = float(np.mean(list(maps.values())))
        if len(errors := self.heading_errors()):
            figures["bow_accuracy"] = self.bow_accuracy()
            figures["median_heading_error_deg"] = float(np.median(errors))
            figures["reversed_share"] = 100 * float(np.mean(errors > 90))
            judged = self.outcomes(50)[0] & np.isfinite(self.matches.heading_error_deg)
            if (sure := self.matches.bow_score[judged] > SURE_BOW_SCORE).any():
                figures["sure_bow_share"] = 100 * float(sure.mean())
                figures["sure_bow_reversed_share"] = 100 * float(np.mean(errors[sure] > 90))
        return figures
