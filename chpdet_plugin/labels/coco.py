"""COCO JSON: one file for many images, with boxes, polygons or masks, and perhaps a keypoint for the bow."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import base, masks
from chpdet_plugin.labels.base import BadField, Drawn, Entry, LabelFile, LabelSource


def sources(path: Path) -> list[LabelSource]:
    document = base.read_json(path)
    images, categories = (_by_id(path, document, key) for key in ("images", "categories"))
    of_image = defaultdict(list)
    for index, annotation in enumerate(base.entries_of(path, document, "annotations", "COCO"), start=1):
        if (image_id := str(annotation.get("image_id"))) not in images:
            raise ChpdetError(
                f"{path}: annotation {index}: is of image {image_id}, which is not listed; export it again"
            )
        of_image[image_id].append((f"annotation {index}", annotation))
    return [
        LabelSource(
            path, path.parent / str(image.get("file_name")), partial(_read, path, image, of_image[key], categories)
        )
        for key, image in images.items()
    ]


def _by_id(path: Path, document: Entry, key: str) -> dict[str, Entry]:
    known: dict[str, Entry] = {}
    for index, entry in enumerate(base.entries_of(path, document, key, "COCO"), start=1):
        if known.setdefault(str(entry.get("id")), entry) != entry:
            raise ChpdetError(f'{path}: entry {index} of "{key}" repeats the id {entry.get("id")}; give each its own')
    return known


def _read(
    path: Path, image: Entry, annotations: list[tuple[str, Entry]], categories: dict[str, Entry], size: Size
) -> LabelFile:
    def parse(annotation: Entry) -> Drawn:
        if not (category := categories.get(str(annotation.get("category_id")))):
            raise BadField(f"its category, {annotation.get('category_id')}, is not listed; add it")
        try:
            attributes = annotation.get("attributes") or {}
            flags = annotation.get("iscrowd"), annotation.get("ignore"), attributes.get("difficult")
            difficult = base.any_flag(flags, "a flag")
            shape = _shape(annotation, base.number(str(attributes.get("rotation") or 0), "its rotation"))
            return Drawn(str(category.get("name") or ""), shape, difficult, _bow(annotation, category))
        except TypeError, AttributeError, KeyError, IndexError:
            raise BadField("is not laid out as COCO's are; export it again") from None

    labels = base.collect(path, annotations, parse)
    labels.stated_size = base.stated_size(image.get("width"), image.get("height"))
    return labels


def _shape(annotation: Entry, turn_deg: float) -> list[float] | Array:
    parts = annotation.get("segmentation")
    if isinstance(parts, dict):  # its lines are the image's columns
        counts = parts["counts"]
        runs = masks.unpacked_runs(counts) if isinstance(counts, str) else masks.runs_of(counts)
        return masks.outline_of(runs, base.number(str(parts["size"][0]), "its mask's height"))[:, ::-1]
    if parts and any(parts) and not turn_deg:
        return np.vstack([base.outline(part) for part in (parts if isinstance(parts[0], list) else [parts]) if part])
    if len(numbers := annotation.get("bbox") or ()) != 4:
        raise BadField(
            f"has no polygon, and {len(numbers)} numbers in its bbox; give `x, y, width, height`, or a polygon"
        )
    left, top, width, height = (base.number(str(value), "its bbox") for value in numbers)
    return base.upright_box(left, top, left + width, top + height, turn_deg)


def _bow(annotation: Entry, category: Entry) -> Array | None:
    """The mean of the keypoints named for the bow. A visibility of 0 means that one was not placed."""
    numbers = [base.number(str(value), "a keypoint") for value in annotation.get("keypoints") or ()]
    points = zip(category.get("keypoints") or (), numbers[::3], numbers[1::3], numbers[2::3], strict=False)
    bows = [(x, y) for name, x, y, visibility in points if visibility and base.BOW_NAME.search(name)]
    return np.mean(bows, axis=0) if bows else None
