"""Where a fine level need look: a few windows round the places that a coarser level's scout marked."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin.geometry import Array, Indices

CELL_PX = 32  # places are rated on a grid this coarse, and windows start on it
SLACK_PX = 12  # how far the scout may misplace a centre
MARGIN_CELLS = 1  # of context round the marked cells
CALL_COST_CELLS = 16  # running the network on one more window takes as long as this many cells
FAINT_SHARE = 1 / 3  # of the threshold: such a place earns no window, but counts if it lies in one
SURE_SCORE = 0.3  # below this, the scout's doubt lowers the fine level's scores


def scouted_points(scout_map: Array, tile_width: int, threshold: float) -> Array:
    """(N, 3): x and y in the tile's pixels, and the score."""
    y, x = np.nonzero(scout_map >= FAINT_SHARE * threshold)
    step = tile_width / scout_map.shape[1]
    return np.column_stack([(x + 0.5) * step, (y + 0.5) * step, scout_map[y, x]])


def cell_scores(points: Array, size: tuple[int, int]) -> NDArray[np.float32]:
    """The (rows, columns) grid over a level of `size`, with the best score of the points near each cell."""
    last = (np.array(size) - 1) // CELL_PX
    scores = np.zeros(last[::-1] + 1, np.float32)
    for step in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        x, y = ((points[:, :2] + SLACK_PX * np.array(step)) // CELL_PX).astype(int).clip(0, last).T
        np.maximum.at(scores, (y, x), points[:, 2])
    return scores


def cells_under(cells: NDArray, rows: Indices, columns: Indices) -> NDArray:
    """The part of the grid under a tile with these spans."""
    return cells[rows[0] // CELL_PX : -(-rows[1] // CELL_PX), columns[0] // CELL_PX : -(-columns[1] // CELL_PX)]


def windows(marked: NDArray[np.bool_]) -> Iterator[tuple[Indices, Indices]]:
    """Each window's pixels, then the part that it answers for, both as left, top, right and bottom."""
    limit = np.array(marked.shape[::-1])
    for cells in _clusters(np.argwhere(marked)[:, ::-1], limit):
        low, high = cells.min(axis=0), cells.max(axis=0) + 1
        yield CELL_PX * np.concatenate(_with_margin(low, high, limit)), CELL_PX * np.concatenate([low, high])


def support(points: Array, cells: NDArray[np.float32], own: Indices) -> Array:
    """From 0 to 1, the scout's backing for a boat at each point; none outside a window's own part.

    The scout sees water and shore, which a fine level does not, so this is what tells a car from a boat.
    """
    nearest = points.clip(own[:2], own[2:] - 1)
    x, y = (nearest // CELL_PX).astype(int).T
    is_own = np.abs(points - nearest).max(axis=1) < 4  # a boat on the edge is better claimed twice than never
    return is_own * np.minimum(cells[y, x] / SURE_SCORE, 1) ** 0.25


def _with_margin(low: Indices, high: Indices, limit: Indices) -> tuple[Indices, Indices]:
    return np.maximum(low - MARGIN_CELLS, 0), np.minimum(high + MARGIN_CELLS, limit)


def _clusters(cells: Indices, limit: Indices) -> list[Indices]:
    """Cut the cells in two where that saves most, again and again, and keep the cuts that pay in the end."""

    def running_costs(ordered: Indices) -> Indices:
        low, high = _with_margin(np.minimum.accumulate(ordered), np.maximum.accumulate(ordered) + 1, limit)
        return (high - low).prod(axis=1) + CALL_COST_CELLS

    def cheapest(cells: Indices) -> tuple[int, list[Indices]]:
        whole, cuts = running_costs(cells)[-1], []
        if len(cells) == 1 or whole < 2 * CALL_COST_CELLS + len(cells):  # too full for any cut to pay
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
