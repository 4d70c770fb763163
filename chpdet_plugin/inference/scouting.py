"""Where a fine level need look: a few windows round the places that a coarser level's scout marked."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin.geometry import Array, Indices

CELL_PX = 32  # places are marked on a grid this coarse, and windows start on it
SLACK_PX = 12  # how far the scout may misplace a centre
MARGIN_CELLS = 2  # of context round a marked cell; also half of the longest hull that fits
CALL_COST_CELLS = 60  # running the network on one more window takes as long as this many cells


def scouted_points(scout_map: Array, tile_width: int, threshold: float) -> Array:
    """(N, 2) x and y in the tile's pixels."""
    return (np.argwhere(scout_map >= threshold)[:, ::-1] + 0.5) * (tile_width / scout_map.shape[1])


def marked_cells(points: Array, size: tuple[int, int]) -> NDArray[np.bool_]:
    """The (rows, columns) grid over a level of `size`, true near `points`."""
    last = (np.array(size) - 1) // CELL_PX
    marked = np.zeros(last[::-1] + 1, bool)
    for step in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        x, y = ((points + SLACK_PX * np.array(step)) // CELL_PX).astype(int).clip(0, last).T
        marked[y, x] = True
    return marked


def cells_under(marked: NDArray[np.bool_], rows: Indices, columns: Indices) -> NDArray[np.bool_]:
    """The part of the grid under a tile with these spans."""
    return marked[rows[0] // CELL_PX : -(-rows[1] // CELL_PX), columns[0] // CELL_PX : -(-columns[1] // CELL_PX)]


def windows(marked: NDArray[np.bool_]) -> Iterator[tuple[Indices, Indices]]:
    """Each window's pixels, then the part that it answers for, both as left, top, right and bottom."""
    limit = np.array(marked.shape[::-1])
    for cells in _clusters(np.argwhere(marked)[:, ::-1], limit):
        low, high = cells.min(axis=0), cells.max(axis=0) + 1
        yield CELL_PX * np.concatenate(_with_margin(low, high, limit)), CELL_PX * np.concatenate([low, high])


def are_marked(points: Array, marked: NDArray[np.bool_], own: Indices) -> NDArray[np.bool_]:
    """Whether each point is on a marked cell of a window's own part. Next windows may both claim one on its edge."""
    nearest = points.clip(own[:2], own[2:] - 1)
    x, y = (nearest // CELL_PX).astype(int).T
    return marked[y, x] & (np.abs(points - nearest).max(axis=1) < 4)


def _with_margin(low: Indices, high: Indices, limit: Indices) -> tuple[Indices, Indices]:
    return np.maximum(low - MARGIN_CELLS, 0), np.minimum(high + MARGIN_CELLS, limit)


def _clusters(cells: Indices, limit: Indices) -> list[Indices]:
    """Cut the cells in two where that saves most, again and again, and keep the cuts that pay in the end."""

    def running_costs(ordered: Indices) -> Indices:
        low, high = _with_margin(np.minimum.accumulate(ordered), np.maximum.accumulate(ordered) + 1, limit)
        return (high - low).prod(axis=1) + CALL_COST_CELLS

    def cheapest(cells: Indices) -> tuple[int, list[Indices]]:
        whole, cuts = running_costs(cells)[-1], []
        if whole < 2 * CALL_COST_CELLS + len(cells):  # too full for any cut to pay
            return whole, [cells]
        for axis in (0, 1):
            ordered = cells[cells[:, axis].argsort()]
            costs = running_costs(ordered)[:-1] + running_costs(ordered[::-1])[::-1][1:]
            if len(gaps := np.flatnonzero(np.diff(ordered[:, axis]))):
                at = gaps[costs[gaps].argmin()]
                cuts.append((costs[at], np.split(ordered, [at + 1])))
        (first_cost, first), (second_cost, second) = map(cheapest, min(cuts, key=lambda cut: cut[0])[1])
        return (first_cost + second_cost, first + second) if first_cost + second_cost < whole else (whole, [cells])

    return cheapest(cells)[1] if len(cells) else []
