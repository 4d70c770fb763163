"""YOLO-OBB text: a class index, then four corners as shares of the image's width and height."""

from collections.abc import Sequence
from pathlib import Path

from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import BadField, LabelFile, LabelledObject


def read(
    path: Path, classes: Sequence[str], image_size: tuple[int, int], first_edge_is_front: bool = False
) -> LabelFile:
    def parse(fields: list[str]) -> LabelledObject:
        if len(fields) != 9:
            raise BadField(f"has {len(fields)} fields, not `class x1 y1 x2 y2 x3 y3 x4 y4`; export as OBB")
        index = base.number(fields[0], "the class index")
        if index not in range(len(classes)):
            raise BadField(f"class index {fields[0]} is not among {list(classes)}; list every class in order")
        if any(abs(base.number(text, "a corner")) > 2 for text in fields[1:]):
            raise BadField("its corners look like pixels; divide them by the image's width and height")
        box = base.box_from_corner_fields(fields[1:], image_size)
        return base.labelled_object(classes[int(index)], box, first_edge_is_front, difficult=False)

    return base.collect(path, base.read_lines(path), parse)
