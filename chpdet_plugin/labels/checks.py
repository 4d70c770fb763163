"""Cheap checks on labels that parse but cannot be right. All that read a folder share them."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import shapely

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels.base import LabelFile, LabelledObject, class_key, counted_names, label_boxes, name_key
from chpdet_plugin.labels.folder import LabelledFolder
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.labels.scene import LabelledScene

DUPLICATE_IOU = 0.9
FAULTS_SHOWN = 20


def survey(folder: LabelledFolder, decode: bool = True) -> tuple[list[LabelledScene], Faults]:
    """The scenes, each with the objects to use, and every fault."""
    scenes, faults = folder.read(decode)
    for scene in scenes:
        _check(scene.label_file, scene.labels, scene.size)
        faults.errors += scene.labels.faults
        faults.warnings += scene.labels.warnings
    return scenes, Faults(list(dict.fromkeys(faults.errors)), list(dict.fromkeys(faults.warnings)))


def usable(scenes: list[LabelledScene], faults: Faults) -> list[LabelledScene]:
    """Those without an error, of which there must be one."""
    if sound := [scene for scene in scenes if not scene.labels.faults]:
        return sound
    raise ChpdetError(f"no image has usable labels:\n{listed(faults.errors)}")


def class_counts(scenes: Iterable[LabelledScene]) -> Counter[str]:
    return counted_names(one.name for scene in scenes for one in scene.labels.objects)


def require_names(chosen: Iterable[str], names: Iterable[str]) -> None:
    if absent := [name for name in chosen if class_key(name) not in map(class_key, names)]:
        raise ChpdetError(f"no label is named {absent[0]!r}; choose from {list(names)}")


def listed(faults: list[str]) -> str:
    more = len(faults) - FAULTS_SHOWN
    return "\n".join(faults[:FAULTS_SHOWN] + [f"... and {more} more; `chpdet check` lists all"] * (more > 0))


def _check(path: Path, labels: LabelFile, size: Size | None) -> None:
    """Drops exact repeats from the labels, and adds to their faults and warnings."""
    firsts: dict[object, LabelledObject] = {}
    for found in labels.objects:
        first = firsts.setdefault((name_key(found.name), found.box), found)
        if first is not found:
            labels.warnings.append(f"{path}: {found.place}: duplicates {first.place}, so it is left out; delete it")
    objects = labels.objects = list(firsts.values())
    boxes = label_boxes(objects)
    if size and labels.stated_size not in (None, size):
        labels.faults.append(
            "{}: is for an image of {} x {} px, but the image is {} x {}; label it again, or correct the size "
            "if the boxes fit".format(path, *labels.stated_size or (), *size)
        )
    elif size:
        outside = ~shapely.intersects(shapely.polygons(geometry.corners(boxes)), shapely.box(0, 0, *size))
        labels.faults += [
            f"{path}: {objects[row].place}: lies outside the {size[0]} x {size[1]} px image; move or delete it"
            for row in np.flatnonzero(outside)
        ]
    labels.warnings += [
        f"{path}: {objects[later].place}: nearly duplicates {objects[earlier].place}; delete one"
        for earlier, later in _near_duplicates(boxes)
    ]


def _near_duplicates(boxes: geometry.Array) -> list[tuple[int, int]]:
    """Only boxes with the nearest centre are compared, so that a pile of boxes is not quadratic."""
    centres = shapely.points(boxes[:, :2])
    order = np.lexsort(boxes[:, :2].T)
    same_centre = np.stack([order[:-1], order[1:]])[:, (np.diff(boxes[order, :2], axis=0) == 0).all(axis=1)]
    nearest = shapely.STRtree(centres).query_nearest(centres, exclusive=True, all_matches=False)
    pairs = np.unique(np.sort(np.hstack([nearest, same_centre]), axis=0), axis=1)
    return pairs.T[geometry.paired_iou(boxes[pairs[0]], boxes[pairs[1]]) > DUPLICATE_IOU].tolist()
