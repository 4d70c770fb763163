"""YOLO-OBB text: a class index, then four corners as shares of the image's width and height."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import yaml

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import write_text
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


def write(path: Path, classes: Sequence[str], image_size: tuple[int, int], objects: Iterable[LabelledObject]) -> None:
    """The first edge is the front. Corners are moved into the image, or Ultralytics would drop the whole file."""
    lines = []
    for found in objects:
        shares = (geometry.corners(np.array([found.box])) / image_size).clip(0, 1)
        lines.append(f"{classes.index(found.name)} {' '.join(f'{share:.7f}' for share in shares.ravel())}\n")
    write_text(path, "".join(lines))


def write_classes(path: Path, classes: Sequence[str]) -> None:
    write_text(path, yaml.safe_dump(dict(names=dict(enumerate(classes))), allow_unicode=True))


def listed_classes(path: Path) -> dict[str, object]:
    """Each name's index in a `classes.txt`, or under `names` in a dataset's YAML file."""
    if path.suffix.lower() == ".txt":
        return {" ".join(fields): index for index, (_, fields) in enumerate(base.read_lines(path))}
    try:
        described = yaml.safe_load(base.read_bytes(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ChpdetError(f"{path}: is not valid YAML ({cause}); correct it, or move it out of the dataset") from None
    names = described.get("names") if isinstance(described, dict) else None
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    return {name: index for index, name in pairs if isinstance(name, str)}
