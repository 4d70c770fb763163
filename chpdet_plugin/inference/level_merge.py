"""Joins the levels' detections, so that a ship appears once and a lifeboat or a hatch is not another."""

from dataclasses import replace

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.fusion import averaged, is_same_ship
from chpdet_plugin.inference.settings import SceneSettings

WITNESS_SCORE = 0.4  # a weaker box has no say on others, so any threshold from here up gives the same ships
AGREEMENT = 0.4  # how much a second, certain outline of a ship takes off the doubt in the first
INSIDE_SHARE = 0.6  # of the smaller box
DECK_AREA_RATIO = 4  # a box this much larger than one inside it is no rival outline, but carries it


def merge_levels(candidates: Detections, settings: SceneSettings) -> Detections:
    """Best first."""
    ranked = candidates[np.argsort(-candidates.scores, kind="stable")]
    kept_for = geometry.suppressors(ranked.boxes, settings.nms_iou)
    ships = _fused(ranked, kept_for)[kept_for == np.arange(len(ranked))]
    ships = ships[np.argsort(-ships.scores, kind="stable")]
    return ships[~_is_part_of_another(ships, settings.score_thr)]


def _fused(ranked: Detections, kept_for: geometry.Indices) -> Detections:
    """Each kept box as the mean of all that outline the same ship, surer for them, and with their votes on its bow."""
    rows = np.flatnonzero((kept_for != np.arange(len(ranked))) & (ranked.scores >= WITNESS_SCORE))
    rows = rows[is_same_ship(ranked.boxes[rows], ranked.boxes[kept_for[rows]])]
    owners = kept_for[rows]
    seconds = np.zeros(len(ranked))  # the best score among the others
    np.maximum.at(seconds, owners, ranked.scores[rows])
    scores = ranked.scores + (1 - ranked.scores) * AGREEMENT * seconds
    return replace(averaged(ranked, rows, owners), scores=scores)


def _is_part_of_another(ships: Detections, sure_score: float) -> np.ndarray:
    """Of two boxes, one inside the other, the worse goes, unless it is a sure ship with the other on its deck."""
    better, worse, _ = geometry.crowding_pairs(ships.boxes, INSIDE_SHARE)
    areas = geometry.areas(ships.boxes)
    carries = areas[worse] > DECK_AREA_RATIO * areas[better]
    # A hull has a lifeboat or two that look like boats. A "hull" made of them is a pontoon in a marina.
    covered = np.bincount(worse[carries], areas[better[carries]], len(ships)) / areas.clip(min=1e-9)
    is_deck = carries & (ships.scores[worse] >= max(sure_score, WITNESS_SCORE)) & (covered[worse] < 0.2)
    losers, winners = np.where(is_deck, better, worse), np.where(is_deck, worse, better)
    dropped = np.zeros(len(ships), bool)
    for row in np.argsort(winners, kind="stable"):
        dropped[losers[row]] |= not dropped[winners[row]]
    return dropped
