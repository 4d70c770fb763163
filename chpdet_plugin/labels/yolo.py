"""YOLO text: a class index, then an upright box, four corners or a polygon, as shares of the image's size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import write_text
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import BadField, Drawn, LabelFile, LabelledObject

MAX_SHARE = 2  # a corner may lie outside the image, but a larger number is in pixels


@dataclass(frozen=True)
class ClassList:
    names: Mapping[int, str] | None = None  # without any, each index is its own name
    has_keypoints: bool = False  # they follow each upright box, and would pass for a polygon
    splits: Mapping[str, list[str]] = field(default_factory=dict)  # the folders or lists that each one has


def read(path: Path, classes: ClassList, image_size: Size, first_edge_is_front: bool = False) -> LabelFile:
    def parse(fields: list[str]) -> Drawn:
        fields = fields[:5] if classes.has_keypoints else fields
        if len(fields) < 5 or len(fields) % 2 == 0:
            raise BadField(
                f"has {len(fields)} fields, not a class and then `x y w h` or the x and y of each corner. "
                "A last one could be a score or an angle; export it without, or as OBB"
            )
        index, shares = base.number(fields[0], "the class index"), [base.number(one, "a place") for one in fields[1:]]
        if index < 0 or index % 1 or (classes.names is not None and index not in classes.names):
            known = f"not among {list(classes.names.values())}" if classes.names else "no whole number"
            raise BadField(f"class index {fields[0]} is {known}; list every class in order")
        if max(map(abs, shares)) > MAX_SHARE:
            raise BadField("its numbers look like pixels; divide them by the image's width and height")
        name = classes.names[int(index)] if classes.names else str(int(index))
        points = np.reshape(shares, (-1, 2)) * image_size
        if len(points) == 2:
            return Drawn(name, [*points.ravel().tolist(), 0])
        return Drawn(name, points, bow=base.front_of(points) if first_edge_is_front and len(points) == 4 else None)

    return base.collect(path, base.read_lines(path), parse)


def fits(fields: list[str]) -> bool:
    """Whether a file's first line is of this format. Keypoints end in a visibility of up to 2."""
    if len(fields) < 5 or not all(map(base.is_number, fields)):
        return False
    return all(abs(float(text.replace(",", "."))) <= MAX_SHARE for text in fields[1:5])


def corner_shares(boxes: Array, image_size: Size) -> Array:
    """Corners are moved into the image, or Ultralytics would drop the whole file."""
    return (geometry.corners(boxes) / image_size).clip(0, 1)


def line_of(label: LabelledObject, classes: Sequence[str], image_size: Size) -> str:
    """The first edge is the front."""
    shares = corner_shares(np.array([label.box]), image_size).ravel()
    return f"{classes.index(label.name)} {' '.join(f'{share:.7f}' for share in shares)}\n"


def write_classes(path: Path, classes: Sequence[str]) -> None:
    write_text(path, yaml.safe_dump(dict(names=dict(enumerate(classes))), allow_unicode=True))


def is_class_list(path: Path) -> bool:
    name = path.name.lower()
    return name in ("classes.txt", "labels.txt", "_darknet.labels") or name.endswith((".yaml", ".yml", ".names"))


def class_list(paths: Iterable[Path]) -> ClassList:
    """What these files say, each a name a line or a dataset's YAML. They must agree."""
    lists = {path: listed for path in paths if (listed := _read_list(path)).names}
    keys = {
        path: {index: base.name_key(name) for index, name in (one.names or {}).items()} for path, one in lists.items()
    }
    longest = max(lists, key=lambda path: len(keys[path]), default=None)
    for path in lists:
        if longest and not keys[path].items() <= keys[longest].items():
            first, second = (f"{one} lists the classes as {list(keys[one].values())}" for one in (longest, path))
            raise ChpdetError(f"{first}, but {second}; correct one, or move it out of the dataset")
    return ClassList(
        lists[longest].names if longest else None,
        any(one.has_keypoints for one in lists.values()),
        {key: paths for one in lists.values() for key, paths in one.splits.items()},
    )


def _read_list(path: Path) -> ClassList:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return ClassList(dict(enumerate(" ".join(fields) for _, fields in base.read_lines(path))))
    content = base.read_bytes(path)
    if b"names" not in content.lower():
        return ClassList()
    try:
        described = yaml.load(content, yaml.BaseLoader)  # plain strings only, so a class called "no" stays one
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ChpdetError(f"{path}: is not valid YAML ({cause}); correct it, or move it out of the dataset") from None
    described = {key.lower(): value for key, value in described.items()} if isinstance(described, dict) else {}
    names = described.get("names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ()
    listed = {int(index): name for index, name in pairs if str(index).isdecimal() and isinstance(name, str)}
    paths = {name: np.ravel(described[name]).tolist() for name in ("train", "val", "test") if described.get(name)}
    return ClassList(
        dict(sorted(listed.items())), "kpt_shape" in described, {key: list(map(str, one)) for key, one in paths.items()}
    )
