"""Runs any tile detector over a whole scene. `mim test` and `chpdet detect` both come through here."""

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetWarning
from chpdet_plugin.geometry import Array
from chpdet_plugin.scenes.detections import Detections
from chpdet_plugin.scenes.length_prior import apply_length_prior
from chpdet_plugin.scenes.merge import mend_seams
from chpdet_plugin.scenes.pixels import Pixels
from chpdet_plugin.scenes.scene import Scene, Size
from chpdet_plugin.scenes.settings import SceneSettings
from chpdet_plugin.scenes.tiling import TileGrid

Item = TypeVar("Item")
Predict = Callable[[Pixels, float], Detections]  # a tile, and a score below which boxes are not wanted
Progress = Callable[[int, int], None]  # tiles done, tiles in all


@dataclass(frozen=True)
class TileModel:
    """A detector of single RGB tiles, and what it takes to use it on a scene."""

    predict: Predict
    classes: Sequence[str]
    settings: SceneSettings
    max_per_tile: int | None = None
    directed: Sequence[bool] | None = None  # for each class, whether it was trained with bows


def find_candidates(scene: Scene, size: Size, model: TileModel, progress: Progress | None = None) -> Detections:
    """Detections in the scene resampled to `size`, with seams mended but before the prior and NMS."""
    grid = TileGrid.over(size, model.settings)
    tiles = grid.tiles(scene.strips(size), model.settings.size_divisor)
    parts, places, searched, capped = [], [], 0, 0
    with closing(_read_ahead(tiles) if len(grid) > 1 else tiles) as stream:
        for done, (column, row, pixels) in enumerate(stream, start=1):
            if pixels.max():
                found = model.predict(pixels, model.settings.score_floor)
                searched += 1
                capped += len(found) == model.max_per_tile
                found = found[(found.scores >= model.settings.score_floor) & _on_imagery(found.boxes, pixels)]
                found.boxes[:, :2] += grid.columns[column, 0], grid.rows[row, 0]
                if model.directed:
                    found.boxes[:, 5] *= np.array(model.directed)[found.labels]
                parts.append(found)
                places += [(column, row)] * len(found)
            if progress:
                progress(done, len(grid))
    if capped:
        message = f"{capped} tile(s) reached the cap of {model.max_per_tile} detections, so ships may be missing"
        warnings.warn(f"{scene.name}: {message}; raise the config's test_cfg.max_per_img", ChpdetWarning, stacklevel=2)
    if not searched:
        warnings.warn(f"{scene.name}: is all black or nodata, so nothing was searched", ChpdetWarning, stacklevel=2)
    return mend_seams(Detections.joined(parts), np.array(places, dtype=np.intp), grid)


def select_ships(candidates: Detections, classes: Sequence[str], settings: SceneSettings) -> Detections:
    """The length prior, then NMS across classes, so that a class of the right length can overtake."""
    found = apply_length_prior(candidates, classes, settings)
    found = found[found.scores >= settings.score_floor]
    return found[geometry.nms(found.boxes, found.scores, settings.nms_iou)]


def resize_matrix(source: Size, target: Size) -> Array:
    return np.diag([target[0] / source[0], target[1] / source[1], 1])


def _on_imagery(boxes: Array, pixels: Pixels) -> np.ndarray:
    """False for a box that is not finite, or whose keel lies mostly on nodata."""
    finite = np.isfinite(boxes.sum(axis=1))
    keel = geometry.hull_points(np.where(finite[:, None], boxes, 0), [-0.4, -0.2, 0, 0.2, 0.4], [0] * 5)
    x, y = np.clip(keel, 0, np.array(pixels.shape[1::-1]) - 1).astype(int).transpose(2, 0, 1)
    return finite & (pixels[y, x].any(axis=2).sum(axis=1) >= 3)


def _read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Produce the next item in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = reader.submit(next, items, None)
            yield item
