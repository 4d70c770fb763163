"""DOTA text: four corners, the class and an optional difficult flag."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.files import write_text
from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import BadField, LabelFile, LabelledObject

_HEADERS = ("imagesource", "gsd", "acquisition")


def read(path: Path, first_edge_is_front: bool = False) -> LabelFile:
    def parse(fields: list[str]) -> LabelledObject:
        if len(fields) < 9:
            raise BadField("is not `x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]`; separate fields with spaces")
        if (
            len(fields) == 9
            and "." in fields[8]
            and all(text.lstrip("-")[:2] in ("0", "1", "0.", "1.") for text in fields[1:])
        ):
            raise BadField("looks like a YOLO-OBB line; set the dataset's type to YOLOOBBDataset")
        has_flag = len(fields) > 9 and fields[-1] in ("0", "1", "2")
        name = " ".join(fields[8 : -1 if has_flag else None])
        box = base.box_from_corner_fields(fields[:8])
        return base.labelled_object(name, box, first_edge_is_front, has_flag and fields[-1] != "0")

    lines = [line for line in base.read_lines(path) if not line[1][0].lower().startswith(_HEADERS)]
    return base.collect(path, lines, parse)


def write(path: Path, objects: Iterable[LabelledObject]) -> None:
    """The first edge is the front. Spaces in a name become hyphens, as DOTA's own tools split on them."""
    lines = []
    for found in objects:
        points = " ".join(f"{value:.2f}" for value in geometry.corners(np.array([found.box])).ravel())
        lines.append(f"{points} {'-'.join(found.name.split())} {int(found.difficult)}\n")
    write_text(path, "".join(lines))
