"""The rotated box of a drawn outline."""

from collections.abc import Sequence

import numpy as np
import shapely

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array


def fit_boxes(outlines: Sequence[Array]) -> Array:
    """(N, 5) boxes for outlines of (K, 2) points in any order. One without area gets a box without."""
    boxes, counts = np.zeros((len(outlines), 5)), np.array(list(map(len, outlines)))
    if not len(outlines):
        return boxes
    hulls = shapely.convex_hull(shapely.multipoints(np.vstack(outlines), indices=np.arange(len(counts)).repeat(counts)))
    has_area = shapely.area(hulls) > 1e-6
    boxes[has_area] = geometry.boxes_from_corners(_corners(shapely.oriented_envelope(hulls[has_area])))
    # Four corners are a box drawn unevenly, or sheared by a resize. What covers all of it may be far too large.
    distinct = counts - [(points[0] == points[-1]).all() for points in outlines]  # a ring may end where it began
    rows = np.flatnonzero(has_area & (distinct == 4) & (shapely.get_num_coordinates(hulls) == 5))
    rows = rows[shapely.area(hulls[rows]) < 0.9999 * geometry.areas(boxes[rows])]
    quads = _corners(hulls[rows])
    choices = np.stack([boxes[rows], *(geometry.boxes_from_corners(np.roll(quads, by, axis=1)) for by in (0, 1))])
    boxes[rows] = choices[np.argmax([_iou(choice, hulls[rows]) for choice in choices], axis=0), np.arange(len(rows))]
    return boxes


def _corners(polygons: np.ndarray) -> Array:
    return shapely.get_coordinates(polygons).reshape(-1, 5, 2)[:, :4]


def _iou(boxes: Array, polygons: np.ndarray) -> Array:
    shared = shapely.area(shapely.intersection(shapely.polygons(geometry.corners(boxes)), polygons))
    return shared / (geometry.areas(boxes) + shapely.area(polygons) - shared)
