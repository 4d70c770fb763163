"""The heading convention, and all geometry that rests on it.

A box is a row `(cx, cy, length, beam, angle)`. x runs right and y down, with (0, 0) at the top-left corner
of the first pixel. `angle` is in radians from +x, clockwise, from the centre to the bow, over the full
circle. `length` lies along that line even when it is the shorter side. Further columns are passed through.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Reorientation = tuple[bool, bool, bool]  # of an image: whether to swap its axes, then mirror x, then mirror y
REORIENTATIONS: dict[str, Reorientation] = {  # turns are clockwise
    "flip_x": (False, True, False),
    "flip_y": (False, False, True),
    "turn_90": (True, True, False),
    "turn_180": (False, True, True),
    "turn_270": (True, False, True),
    "transpose": (True, False, False),
    "transverse": (True, True, True),
}
LEVEL_ASPECT = 3  # no slanting ship has an envelope this slender


def forward_vectors(boxes: Array) -> Array:
    """Unit vectors from centre to bow, (N, 2)."""
    return np.stack([np.cos(boxes[:, 4]), np.sin(boxes[:, 4])], axis=1)


def hull_points(boxes: Array, along: ArrayLike, across: ArrayLike) -> Array:
    """K points of each box, (N, K, 2). `along` is 1 at the bow, -1 at the stern; `across` 1 to starboard."""
    forward = forward_vectors(boxes)
    to_bow = forward * boxes[:, 2:3] / 2
    to_starboard = forward[:, ::-1] * (-1, 1) * boxes[:, 3:4] / 2
    steps = np.stack([along, across], axis=1)
    return boxes[:, None, :2] + steps @ np.stack([to_bow, to_starboard], axis=1)


def bows(boxes: Array) -> Array:
    """Midpoints of the front edges, (N, 2)."""
    return hull_points(boxes, [1], [0])[:, 0]


def corners(boxes: Array) -> Array:
    """(N, 4, 2), clockwise from the port bow, so that the first edge is the front."""
    return hull_points(boxes, [1, 1, -1, -1], [-1, 1, 1, -1])


def boxes_from_corners(quads: Array) -> Array:
    """Boxes with the centre, axis and area of (N, 4, 2) quadrilaterals whose first edge is the front."""
    axis = (quads[:, 0] + quads[:, 1] - quads[:, 2] - quads[:, 3]) / 2
    side = (quads[:, 1] + quads[:, 2] - quads[:, 3] - quads[:, 0]) / 2
    length = np.hypot(axis[:, 0], axis[:, 1])
    area = np.abs(axis[:, 0] * side[:, 1] - axis[:, 1] * side[:, 0])
    angle = np.arctan2(axis[:, 1], axis[:, 0]) % (2 * np.pi)
    return np.column_stack([quads.mean(axis=1), length, area / np.maximum(length, 1e-12), angle])


def transform_points(points: Array, matrix: Array) -> Array:
    """(..., 2) points through a 3x3 affine matrix."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def translation(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], dtype=float)


def transform_boxes(boxes: Array, matrix: ArrayLike) -> Array:
    """Boxes seen through a 3x3 homography. The bow stays the bow, also in a mirror."""
    homography = np.asarray(matrix, dtype=float)
    moved = corners(boxes) @ homography[:, :2].T + homography[:, 2]
    return np.column_stack([boxes_from_corners(moved[..., :2] / moved[..., 2:]), boxes[:, 5:]])


def rotation_about(centre: ArrayLike, angle_deg: float, scale: float = 1.0) -> Array:
    """The 3x3 matrix that turns clockwise and scales about a point."""
    cos, sin = scale * np.cos(np.radians(angle_deg)), scale * np.sin(np.radians(angle_deg))
    matrix = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    matrix[:2, 2] = centre - matrix[:2, :2] @ np.asarray(centre)
    return matrix


def reoriented(image: NDArray, turn: Reorientation) -> NDArray:
    swap, mirror_x, mirror_y = turn
    return (image.swapaxes(0, 1) if swap else image)[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]


def undoing(turn: Reorientation, size: Sequence[int]) -> Array:
    """The 3x3 matrix from the pixels of a `reoriented` image, of this width and height, to the original's."""
    swap, *mirrors = turn
    matrix = np.eye(3)
    for axis in np.flatnonzero(mirrors).tolist():
        matrix[axis, axis], matrix[axis, 2] = -1, size[axis]
    return matrix[[1, 0, 2]] if swap else matrix


def along_longer_side(boxes: Array) -> Array:
    """The same outlines with `length` the longer side and the angle in [0, pi), for boxes without a bow."""
    result = boxes.copy()
    wide = boxes[:, 3] > boxes[:, 2]
    result[wide, 2:4] = boxes[wide, 3:1:-1]
    result[:, 4] = (boxes[:, 4] + wide * np.pi / 2) % np.pi
    return result


def compass_deg(angle: Array) -> Array:
    """Box angles as degrees clockwise from the top of the image."""
    return (np.degrees(angle) + 90) % 360


def wrapped_deg[Degrees: (float, Array)](degrees: Degrees) -> Degrees:
    """The same turn or longitude, from -180 up to 180."""
    return (degrees + 180) % 360 - 180


def angle_between_deg(first: Array, second: Array) -> Array:
    """The smaller turn between two angles in radians, 0 to 180."""
    return np.abs(wrapped_deg(np.degrees(first - second)))


def is_upright(boxes: Array) -> NDArray[np.bool_]:
    return np.abs(np.sin(2 * boxes[:, 4])) < 1e-4


def envelope_sizes(boxes: Array) -> Array:
    """Width and height, (N, 2), of the upright box round each."""
    spans = np.abs(forward_vectors(boxes))
    return boxes[:, 2:3] * spans + boxes[:, 3:4] * spans[:, ::-1]


def areas(boxes: Array) -> Array:
    return np.abs(boxes[:, 2] * boxes[:, 3])


def shared_areas(first: Array, second: Array) -> Array:
    """What each box shares with the box in the same row."""
    return shapely.area(shapely.intersection(shapely.polygons(corners(first)), shapely.polygons(corners(second))))


def paired_iou(first: Array, second: Array) -> Array:
    """The IoU of each box with the box in the same row."""
    shared = shared_areas(first, second)
    return np.clip(shared / np.maximum(areas(first) + areas(second) - shared, 1e-30), 0, 1)


def overlapping_pairs(first: Array, second: Array) -> tuple[Indices, Indices, Array]:
    """Row in `first`, row in `second` and IoU of every pair that meets. The cost follows the pairs found."""
    outlines, others = shapely.polygons(corners(first)), shapely.polygons(corners(second))
    rows, columns = shapely.STRtree(others).query(outlines, predicate="intersects")
    return rows, columns, paired_iou(first[rows], second[columns])


def iou_matrix(first: Array, second: Array) -> Array:
    rows, columns, ious = overlapping_pairs(first, second)
    matrix = np.zeros((len(first), len(second)))
    matrix[rows, columns] = ious
    return matrix


def crowding_pairs(boxes: Array, min_share: float) -> tuple[Indices, Indices, Array]:
    """Earlier row, later row and shared area of each pair that shares over `min_share` of its smaller box."""
    outlines = corners(boxes)
    envelopes = shapely.box(*outlines.min(axis=1).T, *outlines.max(axis=1).T)
    pairs = shapely.STRtree(envelopes).query(envelopes)
    first, second = pairs[:, pairs[0] < pairs[1]]
    needed = min_share * np.minimum(areas(boxes)[first], areas(boxes)[second])
    # Moored boats mostly just touch. Their overlap along and across the first hull rules those out cheaply.
    forward = forward_vectors(boxes[first])
    in_frame = (outlines[second] - boxes[first, None, :2]) @ np.stack([forward, forward[:, ::-1] * (-1, 1)], axis=2)
    half = boxes[first, 2:4] / 2
    extents = np.minimum(in_frame.max(axis=1), half) - np.maximum(in_frame.min(axis=1), -half)
    likely = extents.clip(min=0).prod(axis=1) > needed
    first, second = first[likely], second[likely]
    shared = shared_areas(boxes[first], boxes[second])
    return first[shared > needed[likely]], second[shared > needed[likely]], shared[shared > needed[likely]]


def suppressors(boxes: Array, iou_thr: float) -> Indices:
    """For boxes sorted best first, the row that greedy suppression keeps in each one's place."""
    first, second, shared = crowding_pairs(boxes, iou_thr)
    rivals = shared > iou_thr * (areas(boxes)[first] + areas(boxes)[second] - shared)
    kept = list(range(len(boxes)))
    for better, worse in sorted(zip(first[rivals].tolist(), second[rivals].tolist(), strict=True)):
        if kept[better] == better and kept[worse] == worse:
            kept[worse] = better
    return np.array(kept, dtype=np.intp)


def nms(boxes: Array, scores: Array, iou_thr: float) -> Indices:
    """Rows that survive greedy suppression, best first."""
    order = np.argsort(-scores, kind="stable")
    return order[suppressors(boxes[order], iou_thr) == np.arange(len(order))]
