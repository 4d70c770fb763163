"""Tells upright boxes round slanting objects, which teach nothing, from those round objects that do lie level."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.chips import cut_windows
from chpdet_plugin.imagery.raster import RasterScene

SAMPLE_IMAGES, SAMPLE_BOXES = 40, 160
CHIP_PX = 32  # along the longer side: enough for a hull's edges, too few for what is on its deck
SLANT_DEG = 11
MIN_AGREEMENT = 0.15  # among the edges; mere texture has less, and is no evidence
MAX_SLANTING_SHARE = 0.3  # of objects that lie any way, over half are seen to slant


def upright_fault(root: Path, boxes_by_image: Mapping[Path, Array]) -> str | None:
    """If most boxes are upright while a sample of their objects is not."""
    total = sum(map(len, boxes_by_image.values()))
    upright = {image: boxes[geometry.is_upright(boxes)] for image, boxes in boxes_by_image.items() if len(boxes)}
    upright = {image: boxes for image, boxes in upright.items() if len(boxes)}
    if (count := sum(map(len, upright.values()))) <= total / 2:
        return None
    random, slanting = np.random.default_rng(0), []
    images = [list(upright)[index] for index in random.permutation(len(upright))[:SAMPLE_IMAGES]]
    for image in images:
        boxes = random.permutation(upright[image])[: SAMPLE_BOXES // len(images)]
        sizes = geometry.envelope_sizes(boxes)
        windows = np.hstack([np.floor(boxes[:, :2] - sizes / 2), np.ceil(boxes[:, :2] + sizes / 2)]).astype(int)
        with RasterScene(image) as pixels:
            slanting += [_slants(chip) for _, chip in cut_windows(pixels, windows)]
    if np.mean(slanting) <= MAX_SLANTING_SHARE:
        return None
    return (
        f"{root}: {count} of {total} boxes are upright, but about {np.mean(slanting):.0%} of their objects slant. "
        f"Make rotated boxes of them with `chpdet orient {root} --out DIR`"
    )


def _slants(chip: Image.Image) -> bool:
    """Whether the edges in the middle of a box run askew. Four times their angle is the same for sides and ends."""
    if max(chip.size) > geometry.LEVEL_ASPECT * min(chip.size):
        return False
    size = np.maximum(np.array(chip.size) * CHIP_PX // max(chip.size), 3).tolist()
    down, right = np.gradient(np.asarray(chip.resize(size, Image.Resampling.BICUBIC), float), axis=(0, 1))
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in size[::-1]), indexing="ij")
    edges = (right + 1j * down)[x**2 + y**2 < 1]
    direction = (np.abs(edges) * np.exp(4j * np.angle(edges))).sum() / max(np.abs(edges).sum(), 1e-9)
    return bool(abs(direction) > MIN_AGREEMENT and abs(np.angle(direction, deg=True)) / 4 > SLANT_DEG)
