"""One image with its labels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels.base import LabelFile, LabelSource, label_boxes

ANY_SIZE = (10_000, 10_000)  # serves to find the names and faults in labels whose image is not at hand


@dataclass(frozen=True)
class LabelledScene:
    image: Path
    size: Size | None  # None if the image cannot be read
    label_file: Path
    labels: LabelFile


def read_labels(source: LabelSource, size: Size) -> LabelFile:
    try:
        return source.read(size)
    except ChpdetError as error:
        return LabelFile(faults=[str(error)])


def read_scene(image: Path, source: LabelSource, decode: bool = True) -> LabelledScene:
    """Without `decode`, an image that is cut short goes unnoticed."""
    try:
        with RasterScene(image) as scene:
            if decode:
                scene.check_complete()
    except ChpdetError as error:
        labels = read_labels(source, ANY_SIZE)
        labels.faults.insert(0, str(error))
        return LabelledScene(image, None, source.path, labels)
    labels = read_labels(source, scene.size)
    # Where an EXIF turn swaps the sides, the stated size shows which way the labeller saw the image.
    is_stated = scene.size != scene.stored_size and labels.stated_size in (scene.size, scene.stored_size)
    if (labels.stated_size == scene.stored_size) if is_stated else labels.ignores_exif:
        stored = label_boxes(labels.objects)[:, :5]
        boxes = geometry.transform_boxes(stored, np.linalg.inv(scene.stored_from_upright())).tolist()
        labels.objects = [replace(one, box=tuple(box)) for one, box in zip(labels.objects, boxes, strict=True)]
        labels.stated_size = scene.size if is_stated else labels.stated_size
    return LabelledScene(image, scene.size, source.path, labels)
