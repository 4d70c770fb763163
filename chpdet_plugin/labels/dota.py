"""DOTA text: four corners, the class and an optional difficult flag."""

from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.labels import base, yolo
from chpdet_plugin.labels.base import BadField, Drawn, LabelFile, LabelledObject

HEADERS = ("imagesource", "gsd", "acquisition")


def read(path: Path, first_edge_is_front: bool = False) -> LabelFile:
    def parse(fields: list[str]) -> Drawn:
        if yolo.fits(fields):
            raise BadField("looks like a YOLO line; set the dataset's type to LabelledFolderDataset")
        if len(fields) < 9:
            raise BadField("is not `x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]`; separate fields with spaces")
        has_flag = len(fields) > 9 and fields[-1] in ("0", "1", "2")
        name, corners = " ".join(fields[8 : -1 if has_flag else None]), base.outline(fields[:8])
        return Drawn(
            name, corners, has_flag and fields[-1] != "0", base.front_of(corners) if first_edge_is_front else None
        )

    lines = [line for line in base.read_lines(path) if not line[1][0].lower().startswith(HEADERS)]
    return base.collect(path, lines, parse)


def fits(fields: list[str]) -> bool:
    """Whether a file's first line is of this format."""
    is_object = len(fields) >= 9 and all(map(base.is_number, fields[:8])) and not base.is_number(fields[8])
    return is_object or fields[0].lower().startswith(HEADERS)


def line_of(label: LabelledObject) -> str:
    """The first edge is the front. Spaces in a name become hyphens, as DOTA's own tools split on them."""
    points = " ".join(f"{value:.2f}" for value in geometry.corners(np.array([label.box])).ravel())
    return f"{points} {'-'.join(label.name.split())} {int(label.difficult)}\n"
