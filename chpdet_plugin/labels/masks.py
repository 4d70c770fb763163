"""The outline of a run-length encoded mask, which is how CVAT and COCO store what was painted."""

from collections.abc import Iterable

import numpy as np

from chpdet_plugin.geometry import Array
from chpdet_plugin.labels.base import BadField


def runs_of(fields: Iterable[object]) -> list[int]:
    texts = [str(field).strip() for field in fields]
    if not all(text.isdecimal() and len(text) < 13 for text in texts):
        raise BadField("its mask is not a list of run lengths; export it again")
    return list(map(int, texts))


def unpacked_runs(packed: str) -> list[int]:
    """COCO's text form: five bits a character, signed, and from the fourth run on a difference."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in packed):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            runs.append(value - (bool(code & 16) << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs_of(runs)


def outline_of(runs: list[int], line_px: float) -> Array:
    """Points, along and across the lines of the mask, whose hull is that of its pixels. Runs start with a gap."""
    ends = np.cumsum(runs, dtype=np.int64)
    painted = np.array(runs[1::2]) > 0
    if line_px < 1 or not painted.any():
        raise BadField("its mask is empty; redraw or delete it")
    last_line, last_place = np.divmod(ends[1::2][painted] - 1, int(line_px))
    first_line, first_place = np.divmod(ends[:-1:2][painted], int(line_px))
    wraps = last_line > first_line
    line_ends = np.column_stack([np.full(wraps.sum(), line_px - 1), first_line[wraps]])
    line_starts = np.column_stack([np.zeros(wraps.sum()), last_line[wraps]])
    pixels = np.vstack([np.c_[first_place, first_line], np.c_[last_place, last_line], line_ends, line_starts])
    return (pixels[:, None] + [(0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)]).reshape(-1, 2)
