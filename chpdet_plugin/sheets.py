"""Close-ups of boxes on their pixels, and sheets of those."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from chpdet_plugin import drawing, geometry
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.chips import cut_chips, scene_from_chip
from chpdet_plugin.imagery.raster import RasterScene

CELL_PX, COLUMNS, GAP_PX, TITLE_PX = 224, 6, 4, 26
MIN_SIDE_PX = 56  # of the scene: a small boat is judged by its surroundings


@dataclass(frozen=True)
class CloseUp:
    image: Path
    box: Array  # the one that it is of
    outlines: Mapping[str, Array]  # (N, 6) boxes to draw, by colour
    caption: str


def draw_sheet(path: Path, sections: Mapping[str, Sequence[CloseUp]]) -> None:
    """Each section under its title."""
    parts = []
    for title, close_ups in sections.items():
        parts.append(Image.new("RGB", (COLUMNS * (CELL_PX + GAP_PX) - GAP_PX, TITLE_PX)))
        drawing.draw_legend(parts[-1], {title: drawing.WHITE})
        parts += [drawing.contact_sheet(_pictures(close_ups), COLUMNS, GAP_PX)] if close_ups else []
    drawing.save_picture(Image.fromarray(np.vstack(list(map(np.asarray, parts)))), path)


def _pictures(close_ups: Sequence[CloseUp]) -> list[Image.Image]:
    of_image, pictures = defaultdict(list), {}
    for index, close_up in enumerate(close_ups):
        of_image[close_up.image].append(index)
    for image, indices in of_image.items():
        boxes = np.array([close_ups[index].box[:4] for index in indices])
        sides = np.maximum(1.5 * boxes[:, 2:].max(axis=1), MIN_SIDE_PX).round()
        frames = np.column_stack([boxes[:, :2], sides, sides, np.full(len(boxes), -np.pi / 2)])
        with RasterScene(image) as scene:
            for row, chip in cut_chips(scene, frames):
                pictures[indices[row]] = _annotated(chip, frames[row], close_ups[indices[row]])
    return [pictures[index] for index in range(len(close_ups))]


def _annotated(chip: Image.Image, frame: Array, close_up: CloseUp) -> Image.Image:
    picture = chip.resize((CELL_PX, CELL_PX), Image.Resampling.BICUBIC)
    for colour, boxes in close_up.outlines.items():
        near = boxes[np.abs(boxes[:, :2] - frame[:2]).max(axis=1) < frame[2] / 2 + boxes[:, 2]]
        in_chip = geometry.transform_boxes(near, np.linalg.inv(scene_from_chip(frame)))
        drawing.draw_boxes(picture, in_chip, colour, scale=CELL_PX / chip.width)
    drawing.draw_legend(picture, {close_up.caption: drawing.WHITE})
    drawing.draw_legend(picture, {" ".join(close_up.image.name.split())[-26:]: drawing.WHITE}, line=11)
    return picture
