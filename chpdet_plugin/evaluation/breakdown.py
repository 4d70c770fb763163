"""What a threshold gives at IoU 0.5: precision and recall overall and by length, and each mistake."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.geometry import Array

LENGTH_EDGES_PX = (0, 16, 32, 64, 128, 256, np.inf)
MISS, FALSE_ALARM = "miss", "false alarm"


@dataclass(frozen=True)
class Mistake:
    kind: str
    scene: int
    box: Array
    score: float | None = None
    iou: float | None = None  # of a false alarm with the nearest label


def threshold_curves(scores: Scores) -> tuple[Array, Array, Array, Array]:
    """Each distinct score from the highest, and the precision, recall and F1 of keeping all that reach it."""
    hit, false_alarm = scores.outcomes(50)
    ranked, counted = scores.matches.score, hit | false_alarm
    last_of_score = np.flatnonzero(np.diff(ranked[counted], append=-1))
    found, kept, ships = hit[counted].cumsum()[last_of_score], last_of_score + 1, scores.truth_counts.sum()
    return ranked[counted][last_of_score], 100 * found / kept, 100 * found / max(ships, 1), 200 * found / (kept + ships)


class Breakdown:
    def __init__(self, results: Sequence[SceneResult], scores: Scores, score_thr: float) -> None:
        matches = scores.matches
        hit, false_alarm = (outcome & (matches.score >= score_thr) for outcome in scores.outcomes(50))
        firsts = np.cumsum([0, *(len(result.predicted) for result in results)])
        predicted = np.vstack([result.predicted.boxes for result in results])[firsts[matches.scene] + matches.row]
        firsts = np.cumsum([0, *(len(result.truth) for result in results)])
        labelled = np.vstack([result.truth.boxes for result in results])
        found_rows = firsts[matches.scene[hit]] + matches.truth[hit]
        # A ship that was found goes by its label's length, so that each band's precision and recall share their hits.
        self._found_px, self._labelled_px = labelled[found_rows, 2], labelled[:, 2]
        self._false_alarm_px = predicted[false_alarm, 2]

        scene_of = np.repeat(np.arange(len(results)), np.diff(firsts))
        missed = sorted(np.setdiff1d(np.arange(len(labelled)), found_rows), key=lambda row: -labelled[row, 2])
        self.misses = [Mistake(MISS, int(scene_of[row]), labelled[row]) for row in missed]  # the longest first
        self.false_alarms = [  # the surest first
            Mistake(FALSE_ALARM, int(matches.scene[row]), predicted[row], matches.score[row], matches.iou[row])
            for row in np.flatnonzero(false_alarm)
        ]

    def figures(self, from_px: float = 0, under_px: float = np.inf) -> dict[str, float]:
        ships, found, false_alarms = (
            int(((from_px <= lengths) & (lengths < under_px)).sum())
            for lengths in (self._labelled_px, self._found_px, self._false_alarm_px)
        )
        precision, recall = (100 * found / whole if whole else np.nan for whole in (found + false_alarms, ships))
        return dict(ships=ships, found=found, false_alarms=false_alarms, precision=precision, recall=recall)

    def by_length(self) -> dict[str, dict[str, float]]:
        """The bands that hold anything."""
        bands = {
            f"{low} to {high}" if high < np.inf else f"{low} or more": self.figures(low, high)
            for low, high in pairwise(LENGTH_EDGES_PX)
        }
        return {name: figures for name, figures in bands.items() if figures["ships"] or figures["false_alarms"]}
