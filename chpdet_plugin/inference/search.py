"""Runs any tile detector over a whole scene. `mim test`, `compare`, `detect` and the API all come through here."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.pixels import Pixels, any_band
from chpdet_plugin.imagery.scene import Pyramid, Scene, Size
from chpdet_plugin.inference import scouting
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.length_prior import apply_length_prior
from chpdet_plugin.inference.level_merge import WITNESS_SCORE, merge_levels
from chpdet_plugin.inference.plan import Plan, level_size
from chpdet_plugin.inference.seams import mend_seams
from chpdet_plugin.inference.settings import Level, SceneSettings
from chpdet_plugin.inference.tiling import TileGrid
from chpdet_plugin.inference.views import in_views

NOTHING_SEARCHED = "is all black or nodata, so nothing was searched"
EDGE_PX = 3  # a hull that ends this near the edge of the imagery may go on

# Takes a tile, a score below which boxes are not wanted and, in a model with several, `network=`.
Predict = Callable[..., Detections]
Progress = Callable[[int, int], None]  # tiles done, tiles in all


@dataclass(frozen=True)
class TileModel:
    """A detector of single RGB tiles, and what it takes to use it on a scene."""

    predict: Predict
    classes: Sequence[str]
    settings: SceneSettings
    max_per_tile: int | None = None
    directed: Sequence[bool] | None = None  # for each class, whether it was trained with bows


def find_ships(scene: Scene, plan: Plan, model: TileModel, progress: Progress | None = None) -> Detections:
    """In the plan's model pixels, best first."""
    return select_ships(find_candidates(scene, plan, model, progress), model.classes, model.settings)


def find_candidates(scene: Scene, plan: Plan, model: TileModel, progress: Progress | None = None) -> Detections:
    """Every level's detections in model pixels, with seams mended but before the prior and NMS."""
    search = _Search(scene, plan, model, progress)
    # From fine to coarse, each level's pixels can be made from the last one's. Guided ones wait for their scout.
    unguided = [level for level in reversed(plan.levels) if not level.scout_thr]
    found = Detections.joined([search.run(level) for level in unguided + [one for one in plan.levels if one.scout_thr]])
    if search.capped:
        scene.warn(
            f"{search.capped} tile(s) reached the cap of {model.max_per_tile} detections, so ships may be missing; "
            "raise the config's test_cfg.max_per_img"
        )
    if not search.searched:
        scene.warn(NOTHING_SEARCHED)
    outlines = geometry.hull_points(found.boxes, [1, -1, 0, 0], [0, 0, 1, -1])
    found.at_edge[:] |= ((outlines < EDGE_PX) | (outlines > np.subtract(plan.size, EDGE_PX))).any(axis=(1, 2))
    if model.directed:
        found.boxes[:, 5] *= np.array(model.directed)[found.labels]
    return found[found.boxes[:, 2] <= plan.max_length_px]


def select_ships(candidates: Detections, classes: Sequence[str], settings: SceneSettings) -> Detections:
    """The length prior, then NMS across classes, so that a class of the right length can overtake."""
    found = apply_length_prior(candidates, classes, settings)
    if settings.levels:
        found = merge_levels(found, settings)
    else:
        found = found[geometry.nms(found.boxes, found.scores, settings.nms_iou)]
    return found[found.scores >= settings.score_floor]


def resize_matrix(source: Size, target: Size) -> Array:
    return np.diag([target[0] / source[0], target[1] / source[1], 1])


class _Search:
    """What the levels of one scene share."""

    def __init__(self, scene: Scene, plan: Plan, model: TileModel, progress: Progress | None) -> None:
        self.plan, self.model, self.progress, settings = plan, model, progress, model.settings
        self.pyramid = Pyramid(scene, plan.size) if len(plan.levels) > 1 else None
        self.scene = scene
        self.floor = min(settings.score_floor, WITNESS_SCORE) if settings.levels else settings.score_floor
        self.grids = {level: _grid(level_size(plan, level), level, settings) for level in plan.levels}
        self.guides = {coarser: finer for coarser, finer in pairwise(plan.levels) if finer.scout_thr}
        self.scouted: dict[Level, list[Array]] = {}  # for a guided level, points in its own pixels
        self.done = self.searched = self.capped = 0

    def run(self, level: Level) -> Detections:
        size, grid = level_size(self.plan, level), self.grids[level]
        predict = partial(self.model.predict, network=level.network) if level.network else self.model.predict
        cells = scouting.cell_scores(np.concatenate(self.scouted[level]), size) if level in self.scouted else None
        wanted = np.ones((len(grid.rows), len(grid.columns)), bool)
        if cells is not None:
            marked = cells >= (level.scout_thr or 0)
            wanted[:] = [[scouting.cells_under(marked, y, x).any() for x in grid.columns] for y in grid.rows]
        source = self.pyramid.source(size) if self.pyramid else self.scene
        tiles = grid.tiles(partial(source.strips, size), self.model.settings.size_divisor, wanted)
        parts, places = [], []
        with closing(_read_ahead(tiles) if wanted.sum() > 1 else tiles) as stream:
            for column, row, pixels in stream:
                if pixels.max():
                    spans = grid.rows[row], grid.columns[column]
                    origin = np.array([spans[1][0], spans[0][0]])
                    if cells is None:
                        found = self._in_tile(predict, pixels, level, origin)
                    else:
                        found = self._in_windows(predict, pixels, level, origin, scouting.cells_under(cells, *spans))
                    parts.append(found)
                    places += [(column, row)] * len(found)
                self._advance(1)
        self._advance(int((~wanted).sum()))
        found = mend_seams(Detections.joined(parts), np.array(places, dtype=np.intp), grid)
        found = found[(level.lengths_px[0] <= found.boxes[:, 2]) & (found.boxes[:, 2] < level.lengths_px[1])]
        return found if size == self.plan.size else found.transformed(resize_matrix(size, self.plan.size))

    def _in_tile(self, predict: Predict, pixels: Pixels, level: Level, origin: Array) -> Detections:
        found = in_views(lambda view: predict(view, self.floor), pixels, self.model.settings.views)
        self.searched += 1
        self.capped += found.is_full or len(found) == self.model.max_per_tile
        if found.scout_map.size and (finer := self.guides.get(level)):
            points = scouting.scouted_points(found.scout_map, pixels.shape[1], finer.scout_thr or 0)
            points[:, :2] = (points[:, :2] + origin) * (finer.scale / level.scale)
            self.scouted.setdefault(finer, []).append(points)
        ships = found[(found.scores >= self.floor) & np.isfinite(found.boxes.sum(axis=1))]
        ships = ships[_on_imagery(ships.boxes, pixels)]
        return replace(ships, at_edge=_ends_on_nodata(ships.boxes, pixels)).shifted(*origin)

    def _in_windows(
        self, predict: Predict, pixels: Pixels, level: Level, origin: Array, cells: NDArray[np.float32]
    ) -> Detections:
        parts = []
        for (left, top, right, bottom), own in scouting.windows(cells >= (level.scout_thr or 0)):
            found = self._in_tile(predict, pixels[top:bottom, left:right], level, origin + (left, top))
            found = replace(found, scores=found.scores * scouting.support(found.boxes[:, :2] - origin, cells, own))
            parts.append(found[found.scores > 0])
        return Detections.joined(parts)

    def _advance(self, tiles: int) -> None:
        self.done += tiles
        if self.progress:
            self.progress(self.done, sum(map(len, self.grids.values())))


def _grid(size: Size, level: Level, settings: SceneSettings) -> TileGrid:
    """Tiles need overlap by little more than the level's longest ship."""
    settings = replace(settings, overlap_px=min(settings.overlap_px, math.ceil(1.25 * level.lengths_px[1])))
    if settings.levels and max(size) <= 1.3 * settings.tile_px:  # four tiles would be mostly overlap
        settings = replace(settings, tile_px=max(settings.tile_px, *size))
    return TileGrid.over(size, settings)


def _has_data(points: Array, pixels: Pixels) -> NDArray[np.bool_]:
    """For (N, K, 2) points. Those outside the tile count as the nearest pixel inside."""
    x, y = np.clip(points, 0, np.array(pixels.shape[1::-1]) - 1).astype(int).transpose(2, 0, 1)
    return any_band(pixels[y, x] > 0)


def _on_imagery(boxes: Array, pixels: Pixels) -> NDArray[np.bool_]:
    """False for a box whose keel lies mostly on nodata."""
    return _has_data(geometry.hull_points(boxes, [-0.4, -0.2, 0, 0.2, 0.4], [0] * 5), pixels).sum(axis=1) >= 3


def _ends_on_nodata(boxes: Array, pixels: Pixels) -> NDArray[np.bool_]:
    """Several points past each end are tried, as one alone could be a black shadow."""
    reach = boxes[:, 2:3] / 2 + EDGE_PX * np.array([1, 3, 6])
    steps = reach[..., None] * geometry.forward_vectors(boxes)[:, None]
    bow, stern = (_has_data(boxes[:, None, :2] + end * steps, pixels).any(axis=1) for end in (1, -1))
    return np.logical_not(bow & stern)


def _read_ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """Produce the next item in a thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = reader.submit(next, items, None)
            yield item
