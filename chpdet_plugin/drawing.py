"""The one way boxes and bows are drawn."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from chpdet_plugin import geometry
from chpdet_plugin.files import whole_file
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.scene import Scene

MAX_SIDE_PX = 4096  # larger scenes are drawn as an overview
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
YELLOW, GREEN, ORANGE, BLUE, PINK, WHITE = "#f0e442", "#00d99e", "#ff5e00", "#56b4e9", "#ec79c7", "#ffffff"


def overview_scale(size: tuple[int, int], max_side_px: int = MAX_SIDE_PX) -> float:
    return min(max_side_px / max(size), 1)


def overview(scene: Scene, max_side_px: int = MAX_SIDE_PX) -> Image.Image:
    return Image.fromarray(scene.read(scene.scaled_size(overview_scale(scene.size, max_side_px))))


def caption(label: str, score: float) -> str:
    return f"{label} {score:.2f}"


def draw_boxes(picture: Image.Image, boxes: Array, colour: str, captions: Sequence[str] = (), scale: float = 1) -> None:
    """Outline (N, 6) boxes, given in pixels of `1 / scale` the picture's, with an arrow to each known bow."""
    boxes = geometry.transform_boxes(boxes, np.diag([scale, scale, 1]))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(max(12, max(picture.size) // 150))
    barb = 1 - np.minimum(boxes[:, 3] / boxes[:, 2], 0.6)
    for row, box in enumerate(boxes[:, None]):
        width = int(np.clip(box[0, 3] / 12, 1, 3))
        outline = geometry.corners(box)[0]
        pen.line(outline[[0, 1, 2, 3, 0]].ravel().tolist(), colour, width)
        if box[0, 5]:
            arrow = geometry.hull_points(box, [0, 1, barb[row], 1, barb[row]], [0, 0, -0.6, 0, 0.6])
            pen.line(arrow.ravel().tolist(), colour, width)
        if captions and box[0, 2] > 3 * font.getbbox("M")[3]:  # smaller boxes would drown in their captions
            stern = tuple(outline[2:].mean(axis=0))
            pen.text(stern, " ".join(captions[row].split()), colour, font, "mm", stroke_width=1, stroke_fill="black")


def draw_legend(picture: Image.Image, entries: dict[str, str], line: int = 0) -> None:
    """`entries` maps text to its colour."""
    pen, font, left = ImageDraw.Draw(picture), ImageFont.load_default(14), 6.0
    for text, colour in entries.items():
        pen.text((left, 4 + 18 * line), text, colour, font, stroke_width=2, stroke_fill="black")
        left += pen.textlength(text, font) + 14


def contact_sheet(pictures: Sequence[Image.Image], columns: int, gap: int = 4) -> Image.Image:
    width, height = (max(picture.size[axis] for picture in pictures) + gap for axis in (0, 1))
    sheet = Image.new("RGB", (width * columns - gap, height * -(-len(pictures) // columns) - gap), WHITE)
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


def save_picture(picture: Image.Image, path: Path) -> None:
    with whole_file(path) as scratch:
        picture.save(scratch, Image.registered_extensions()[path.suffix.lower()], quality=88)
