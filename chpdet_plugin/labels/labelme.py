"""LabelMe's JSON, which X-AnyLabeling also writes: a file for each image, in which a group ties shapes together."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from chpdet_plugin.geometry import Array
from chpdet_plugin.labels import base, masks
from chpdet_plugin.labels.base import BadField, Drawn, Entry, LabelFile

_PARTS = ("polygon", "mask")  # those of one class in one group make up one object
_BOXES = ("rectangle", "oriented_rectangle", "rotation", "quadrilateral", "circle")


def read(path: Path) -> LabelFile:
    document = base.read_json(path)
    shapes = dict(enumerate(base.entries_of(path, document, "shapes", "LabelMe"), start=1))
    objects = list(_objects(shapes))
    records = [(f"shape {members[0]}", [shapes[index] for index in members]) for members in objects]
    labels = base.collect(path, records, _parse)
    labels.warnings = [
        f"{path}: shape {index}: a {_kind(shapes[index])} has no outline, so it is left out; draw a ship as a box or "
        "a polygon, and give its `bow` point a group that no other ship has"
        for index in sorted(shapes.keys() - {index for members in objects for index in members})
    ]
    labels.stated_size = base.stated_size(document.get("imagewidth"), document.get("imageheight"))
    return labels


def _kind(shape: Entry) -> str:
    return str(shape.get("shape_type") or "polygon").lower()


def _objects(shapes: dict[int, Entry]) -> Iterator[list[int]]:
    """The shapes of each object: its outlines, then its bow points."""
    groups: dict[int | str, dict[int | str, list[int]]] = defaultdict(lambda: defaultdict(list))
    bows = defaultdict(list)
    for index, shape in shapes.items():
        group = index if shape.get("group_id") is None else str(shape["group_id"])
        name = base.class_key(str(shape.get("label")))
        if _kind(shape) in _PARTS + _BOXES:
            groups[group][name if _kind(shape) in _PARTS else index].append(index)
        elif _kind(shape) == "point" and base.BOW_NAME.search(name):
            bows[group].append(index)
    for group, objects in groups.items():
        yield from (outlines + bows[group] * (len(objects) == 1) for outlines in objects.values())


def _parse(shapes: list[Entry]) -> Drawn:
    first = shapes[0]
    try:
        flags = first.get("difficult"), (first.get("flags") or {}).get("difficult")
        bows = [_points(shape)[0] for shape in shapes if _kind(shape) == "point"]
        outline = np.vstack([_outline(shape) for shape in shapes if _kind(shape) != "point"])
    except TypeError, AttributeError, KeyError, IndexError:
        raise BadField("is not laid out as LabelMe's are; open the file there and save it again") from None
    difficult = base.any_flag(flags, "difficult")
    return Drawn(str(first.get("label") or ""), outline, difficult, np.mean(bows, axis=0) if bows else None)


def _points(shape: Entry) -> Array:
    return np.array([[base.number(str(point[axis]), "a point") for axis in (0, 1)] for point in shape["points"]])


def _outline(shape: Entry) -> Array:
    points, kind = _points(shape), _kind(shape)
    if kind == "mask":
        return _painted(shape["mask"]) + points[0].round()
    if kind == "circle":
        radius = math.dist(points[0], points[1])
        points = points[0] + np.array([[-radius], [radius]])
    if kind in ("rectangle", "circle") and len(points) == 2:
        (left, top), (right, bottom) = points
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return base.outline(points.ravel().tolist())


def _painted(encoded: str) -> Array:
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as picture:
            mask = np.asarray(picture.convert("L")) > 0
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        raise BadField("its mask is not a PNG picture; redraw or delete it") from None
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))
    return masks.outline_of(np.diff(changes, prepend=0).tolist(), mask.shape[1])
