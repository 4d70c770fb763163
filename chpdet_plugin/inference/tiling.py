"""Cuts a scene into overlapping tiles, holding one row of them at a time."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin.geometry import Indices
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.inference.settings import SceneSettings

ReadRows = Callable[[int], Iterator[Pixels]]  # full-width strips, from a given row downwards
Tile = tuple[int, int, Pixels]  # column, row and pixels


def spans(length: int, settings: SceneSettings) -> Indices:
    """(N, 2) starts and ends of the fewest, smallest tiles that cover `length` with the overlap."""
    overlap, divisor = settings.overlap_px, settings.size_divisor
    count = max(math.ceil((length - overlap) / (settings.tile_px - overlap)), 1)
    side = min(math.ceil((length + (count - 1) * overlap) / count / divisor) * divisor, length)
    # Starts on the network's own grid make a ship look the same from every tile.
    starts = np.ceil(np.linspace(0, length - side, count) / divisor).astype(np.intp) * divisor
    if count > 1 and (starts[:-1] + side - starts[1:]).min() < overlap:
        side += divisor
    return np.stack([starts, np.minimum(starts + side, length)], axis=1)


@dataclass(frozen=True)
class TileGrid:
    columns: Indices
    rows: Indices

    @classmethod
    def over(cls, size: Size, settings: SceneSettings) -> TileGrid:
        return cls(spans(size[0], settings), spans(size[1], settings))

    def __len__(self) -> int:
        return len(self.columns) * len(self.rows)

    def tiles(self, read: ReadRows, divisor: int, wanted: NDArray[np.bool_]) -> Generator[Tile]:
        """Those that are true in the (rows, columns) grid `wanted`, padded with black to a multiple of `divisor`."""
        held: list[tuple[int, Pixels]] = []  # strips, each with the row it starts at
        end = 0
        for row in np.flatnonzero(wanted.any(axis=1)).tolist():
            top, bottom = self.rows[row]
            held = [(start, strip) for start, strip in held if start + len(strip) > top]
            if not held:  # at the start, or after rows that were not wanted
                strips, end = read(top), top
            while end < bottom:
                held.append((end, next(strips)))
                end += len(held[-1][1])
            for column in np.flatnonzero(wanted[row]).tolist():
                left, right = self.columns[column]
                parts = [strip[max(top - start, 0) : max(bottom - start, 0), left:right] for start, strip in held]
                padding = ((0, (top - bottom) % divisor), (0, (left - right) % divisor), (0, 0))
                yield column, row, np.pad(np.concatenate(parts), padding)
