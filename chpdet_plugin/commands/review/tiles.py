"""A scene as a pyramid of small pictures. The page draws both its map and its chips from them."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.scene import Scene, Size
from chpdet_plugin.results.writers import PICTURE_SUFFIX

TILE_PX = 512
WHOLE_LEVEL_PIXELS = 128 << 20  # holds a Sentinel-2 tile; a larger level is kept only round the ships
NEAR_SHIP_PX = 128  # beyond its length


def level_count(size: Size) -> int:
    """Each level is half the size of the one before, and the last is one tile."""
    return max(math.ceil(math.log2(max(size) / TILE_PX)), 0) + 1


def tiles_near(boxes: Array, size: Size) -> dict[int, list[tuple[int, ...]]]:
    """For each level that is too large to keep whole, the columns and rows of the tiles to keep."""
    kept = {}
    for level in range(level_count(size)):
        if math.prod(size) >> 2 * level > WHOLE_LEVEL_PIXELS:
            reach = boxes[:, 2:3] + NEAR_SHIP_PX
            lows, highs = (((boxes[:, :2] + side * reach) // (TILE_PX << level)).astype(int) for side in (-1, 1))
            spans = zip(lows.tolist(), (highs + 1).tolist(), strict=True)
            kept[level] = sorted({tile for low, high in spans for tile in product(*map(range, low, high, strict=True))})
    return kept


def write_tiles(scene: Scene, kept: dict[int, list[tuple[int, ...]]], folder: Path) -> None:
    """In one pass down the scene, as each level is made from the rows of the last while those are written."""

    def halved(strips: Iterable[Pixels], level: int) -> Iterator[Pixels]:
        wanted = set(kept[level]) if level in kept else None
        for row, pixels in enumerate(_tile_rows(strips)):
            picture = Image.fromarray(pixels)
            for column, left in enumerate(range(0, picture.width, TILE_PX)):
                if wanted is None or (column, row) in wanted:
                    tile = picture.crop((left, 0, min(left + TILE_PX, picture.width), picture.height))
                    # With full colour resolution, since a boat can be a few pixels wide. The suffix
                    # keeps `detect` from taking it for imagery.
                    tile.save(folder / f"{level}-{column}-{row}{PICTURE_SUFFIX}", quality=88, subsampling=0)
            yield np.asarray(picture.reduce(2))

    strips: Iterable[Pixels] = scene.strips(scene.size)
    for level in range(level_count(scene.size)):
        strips = halved(strips, level)
    for _ in strips:
        pass


def _tile_rows(strips: Iterable[Pixels]) -> Iterator[Pixels]:
    held: list[Pixels] = []
    for strip in strips:
        held.append(strip)
        while sum(map(len, held)) >= TILE_PX:
            rows = np.concatenate(held) if len(held) > 1 else held[0]
            yield rows[:TILE_PX]
            held = [rows[TILE_PX:]]
    if sum(map(len, held)):
        yield np.concatenate(held)
