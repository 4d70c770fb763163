"""Joins the tiles' detections so that each ship appears once, at full length. Units are model pixels."""

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.tiling import TileGrid

EDGE_PX = 8  # a box this near a seam may be cut by it,
EDGE_SHARE = 0.1  # as may one within this share of its length
FRAGMENT_ANGLE_DEG = 15


def mend_seams(found: Detections, tiles: Indices, grid: TileGrid) -> Detections:
    """Drop what another tile saw better, and join the parts of ships that no tile saw whole.

    `tiles` holds each detection's column and row. Duplicates that are both whole are left to NMS.
    """
    if len(grid) == 1 or not len(found):
        return found
    corners = geometry.corners(found.boxes)
    (own_x, best_x), (own_y, best_y) = (
        _clearances(corners[..., axis], tiles[:, axis], spans) for axis, spans in enumerate((grid.columns, grid.rows))
    )
    own, best = np.minimum(own_x, own_y), np.minimum(best_x, best_y)
    cut = own < np.maximum(EDGE_PX, EDGE_SHARE * found.boxes[:, 2])
    fragment = cut & (best <= np.maximum(own, 0) + EDGE_PX)
    windows = np.stack([grid.columns[tiles[:, 0]], grid.rows[tiles[:, 1]]], axis=2)
    return Detections.joined([found[~cut], _join_fragments(found[fragment], windows[fragment])])


def _clearances(coordinates: Array, own_span: Indices, spans: Indices) -> tuple[Array, Array]:
    """On one axis, how far each box stays from the seams of its own tile, and of the tile that suits it best."""
    starts, ends = spans.T.astype(float)
    starts[0], ends[-1] = -np.inf, np.inf  # the scene's edge is no seam
    low, high = coordinates.min(axis=1), coordinates.max(axis=1)
    # Tiles overlap by little more than half at most, so only near neighbours can hold the same box.
    nearby = np.clip(own_span[:, None] + [0, -2, -1, 1, 2], 0, len(spans) - 1)
    clearance = np.minimum(low[:, None] - starts[nearby], ends[nearby] - high[:, None])
    return clearance[:, 0], clearance.max(axis=1)


def _join_fragments(parts: Detections, windows: Indices) -> Detections:
    """`windows` is (N, 2, 2): the top-left and bottom-right corner of each part's tile."""
    ends = _visible_ends(parts.boxes, windows)
    seen_area = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) * parts.boxes[:, 3]
    joined = []
    for members in _groups(parts.boxes, windows):
        main = members[np.argmax(seen_area[members])]
        box = parts.boxes[main].copy()
        if len(members) > 1:
            forward = geometry.forward_vectors(box[None])[0]
            reach = (ends[members] - box[:2]) @ forward
            box[:2] += forward * (reach.max() + reach.min()) / 2
            box[2] = reach.max() - reach.min()
        whole = parts[[main]]
        whole.boxes[0], whole.scores[0], whole.at_edge[0] = (
            box,
            parts.scores[members].max(),
            parts.at_edge[members].any(),
        )
        joined.append(whole)
    return Detections.joined(joined)


def _visible_ends(boxes: Array, windows: Indices) -> Array:
    """Bow and stern, (N, 2, 2), drawn back along the keel to the tile's edge: beyond it they are guesses."""
    steps = geometry.forward_vectors(boxes)[:, None] * np.array([[1], [-1]])
    room = np.where(steps > 0, windows[:, 1:], windows[:, :1]) - boxes[:, None, :2]
    to_edge = np.divide(room, steps, out=np.full_like(steps, np.inf), where=np.abs(steps) > 0.1).min(axis=2)
    return boxes[:, None, :2] + steps * np.clip(to_edge, 0, boxes[:, 2:3] / 2)[..., None]


def _groups(boxes: Array, windows: Indices) -> list[Indices]:
    """Sets of parts from different tiles that overlap on one keel line."""
    first, second, ious = geometry.overlapping_pairs(boxes, boxes)
    one, other = boxes[first], boxes[second]
    forward, apart = geometry.forward_vectors(one), other[:, :2] - one[:, :2]
    off_keel = np.abs(forward[:, 0] * apart[:, 1] - forward[:, 1] * apart[:, 0])
    linked = (
        (ious > 0.02)
        & (windows[first] != windows[second]).any(axis=(1, 2))
        & (geometry.angle_between_deg(2 * one[:, 4], 2 * other[:, 4]) < 2 * FRAGMENT_ANGLE_DEG)
        & (off_keel < np.maximum(one[:, 3], other[:, 3]) / 2)
    )
    groups = {index: {index} for index in range(len(boxes))}
    for a, b in zip(first[linked].tolist(), second[linked].tolist(), strict=True):
        union = groups[a] | groups[b]
        groups.update(dict.fromkeys(union, union))
    return [np.array(sorted(group)) for index, group in groups.items() if index == min(group)]
