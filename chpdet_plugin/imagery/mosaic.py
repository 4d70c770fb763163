"""Tiles of one map grid as one scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.pixels import Mask, any_band, holds_data
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import RawScene, Size, Window, check_size, shifted

MAX_OPEN_TILES = 64
MAX_GAP_PX = 4  # tiles this near belong together


@dataclass(frozen=True)
class Tile:
    path: str
    size: Size
    crs: object
    map_from_pixels: Array
    kind: tuple[np.dtype, int, bool]  # of its values: type, bands and whether 8 bit
    bands: str
    time: str | None
    notes: list[str]

    @classmethod
    def of(cls, scene: RasterScene) -> Tile | None:
        """None unless it lies on a map grid."""
        if not scene.georeference or scene.georeference.map_from_pixels is None:
            return None
        scene.check_complete()  # or one cut tile would fail them all
        corner = scene.raw((0, 0, 1, 1))[0]
        kind = corner.dtype, corner.shape[2], scene.is_8_bit
        grid = scene.georeference.crs, scene.georeference.map_from_pixels
        return cls(scene.name, scene.size, *grid, kind, scene.bands, scene.time, scene.notes)

    def grid_from_pixels(self, grid: Tile) -> Array:
        return np.linalg.solve(grid.map_from_pixels, self.map_from_pixels).astype(float)

    def bounds_on(self, grid: Tile) -> Array:
        """Left, top, right and bottom, in the other tile's pixels."""
        return geometry.transform_points(np.array([(0, 0), self.size]), self.grid_from_pixels(grid)).ravel()

    def fits(self, other: Tile) -> bool:
        """Whether their values are alike and their rows parallel. Their pixels may differ in size."""
        (x_scale, shear), (turn, y_scale) = self.grid_from_pixels(other)[:2, :2]
        is_parallel = min(x_scale, y_scale) > 0 and max(abs(shear), abs(turn)) * max(self.size) < 0.5
        return self.kind == other.kind and is_parallel and self.crs == other.crs


def group_tiles(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """Sets that fit together and touch, each in the given order."""
    grids: list[list[Tile]] = []
    footprints: list[list[Array]] = []
    for tile in tiles:
        for grid, taken in zip(grids, footprints, strict=True):
            # A second image of one footprint is of another day, and would be hidden by the first.
            if tile.fits(grid[0]) and np.abs(tile.bounds_on(grid[0]) - taken).max(axis=1).min() > min(tile.size) / 20:
                break
        else:
            grids.append(grid := [])
            footprints.append(taken := [])
        grid.append(tile)
        taken.append(tile.bounds_on(grid[0]))
    groups = []
    for grid, taken in zip(grids, footprints, strict=True):
        bounds = taken + np.array([-1, -1, 1, 1]) * MAX_GAP_PX / 2
        outlines = shapely.box(*bounds.T)
        for island in shapely.get_parts(shapely.union_all(outlines)):
            groups.append([grid[row] for row in np.flatnonzero(shapely.intersects(island, outlines))])
    return groups


class MosaicScene(RawScene):
    """On the grid of the finest tile. Where tiles overlap, the first that has data shows."""

    def __init__(self, tiles: Sequence[Tile], bands: Sequence[int] | None = None) -> None:
        super().__init__(f"the mosaic of {tiles[0].path} and {len(tiles) - 1} more")
        self.tiles, self._bands, self.is_8_bit = tiles, bands, tiles[0].kind[2]
        grid = min(tiles, key=lambda tile: abs(np.linalg.det(tile.map_from_pixels)))
        bounds = np.array([tile.bounds_on(grid) for tile in tiles]).round().astype(int)
        origin = bounds[:, :2].min(axis=0)
        self.bounds = bounds - np.tile(origin, 2)
        self.size = int(self.bounds[:, 2].max()), int(self.bounds[:, 3].max())
        check_size(self.name, self.size)
        self.georeference = Georeference.of_grid(
            grid.crs, grid.map_from_pixels @ geometry.translation(*origin), self.name
        )
        self._open: dict[int, RasterScene] = {}

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def tile_from_mosaic(self, index: int) -> Array:
        low, high = self.bounds[index].reshape(2, 2)
        return np.diag([*(self.tiles[index].size / (high - low)), 1]) @ geometry.translation(*-low)

    def tiles_at(self, points: Array) -> NDArray[np.intp]:
        """For each point, the tile that it lies deepest in."""
        depths = [np.minimum(points - box[:2], box[2:] - points).min(axis=1) for box in self.bounds]
        return np.argmax(depths, axis=0)

    def raw(self, window: Window) -> tuple[NDArray, None]:
        kind, bands, _ = self.tiles[0].kind
        values = np.zeros((window[3] - window[1], window[2] - window[0], bands), kind)
        lows, highs = np.maximum(self.bounds[:, :2], window[:2]), np.minimum(self.bounds[:, 2:], window[2:])
        for index in np.flatnonzero((lows < highs).all(axis=1))[::-1]:
            shown = (*lows[index], *highs[index])
            part, mask = self._part(index, shown)
            left, top, right, bottom = shifted(shown, -window[0], -window[1])
            target = values[top:bottom, left:right]
            if mask is None and not target.any():
                target[:] = part
            else:
                shows = holds_data(part, mask) & ~(_looks_like_fill(part) & any_band(target != 0))
                np.copyto(target, part, where=shows[..., None])
        return values, None

    def _part(self, index: int, shown: Window) -> tuple[NDArray, NDArray | None]:
        """A window of the mosaic, from one tile."""
        self._open[index] = tile = self._open.pop(index, None) or RasterScene(self.tiles[index].path, self._bands)
        if len(self._open) > MAX_OPEN_TILES:
            self._open.pop(next(iter(self._open))).close()
        matrix = self.tile_from_mosaic(index)
        x, y = (((np.arange(shown[k], shown[k + 2]) + 0.5) * matrix[k, k] + matrix[k, 2]).astype(int) for k in (0, 1))
        values, mask = tile.raw((x[0], y[0], x[-1] + 1, y[-1] + 1))
        if values.shape[:2] == (len(y), len(x)):
            return values, mask
        nearest = np.ix_(y - y[0], x - x[0])
        return values[nearest], None if mask is None else mask[nearest]


def _looks_like_fill(values: NDArray) -> Mask:
    """An undeclared collar must not hide the neighbour's imagery. A white deck is as white in either tile."""
    first = values[..., 0]
    is_extreme = (first == 255) if values.dtype == np.uint8 else (first <= -99) | (first >= 9999)
    return is_extreme & ~any_band(values != first[..., None])
