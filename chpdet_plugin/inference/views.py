"""Test-time flips and turns of a tile, merged into one set of boxes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.inference.detections import Detections, TileDetections, of_tile
from chpdet_plugin.inference.fusion import SAME_SHIP_IOU, averaged, is_same_ship

VIEWS = geometry.REORIENTATIONS


def in_views(predict: Callable[[Pixels], Detections], pixels: Pixels, views: Sequence[str]) -> TileDetections:
    """The tile as it is and in each view. A ship's score is its mean over them, so one that few see fades."""
    plain = predict(pixels)
    plain = plain if isinstance(plain, TileDetections) else of_tile(plain)
    if not views:
        return plain
    parts: list[Detections] = [plain]
    for turn in map(VIEWS.__getitem__, views):
        shown = geometry.reoriented(pixels, turn)
        parts.append(predict(np.ascontiguousarray(shown)).transformed(geometry.undoing(turn, shown.shape[1::-1])))
    found, view_of = Detections.joined(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
    order = np.argsort(-found.scores, kind="stable")
    order = order[np.isfinite(found.boxes[order].sum(axis=1))]
    found, view_of = found[order], view_of[order]

    owners = np.arange(len(found))
    for rows in (np.flatnonzero(found.labels == label) for label in np.unique(found.labels)):
        owners[rows] = rows[geometry.suppressors(found.boxes[rows], SAME_SHIP_IOU)]
    best_in_view = np.zeros((len(found), len(parts)))
    np.maximum.at(best_in_view, (owners, view_of), found.scores)
    is_owner = owners == np.arange(len(found))
    rows = np.flatnonzero(~is_owner & is_same_ship(found.boxes, found.boxes[owners]))
    merged = replace(averaged(found, rows, owners[rows]), scores=best_in_view.mean(axis=1))
    return of_tile(merged[is_owner], plain.scout_map, plain.is_full)
