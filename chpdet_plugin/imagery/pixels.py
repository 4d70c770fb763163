"""From any bands and bit depth to 8-bit RGB in which pure black means "no data"."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (H, W, 3), RGB
Mask = NDArray[np.bool_]  # (H, W), true where something was imaged


@dataclass(frozen=True)
class Stretch:
    """One linear map for a whole scene. The bands share it, which keeps their colour balance."""

    black: float
    white: float
    fills: tuple[float, ...] = ()  # values that evidently stand for no data, though the file does not say so

    def __call__(self, values: NDArray) -> Pixels:
        with np.errstate(over="ignore", invalid="ignore"):  # fill values lie at the ends of the range
            levels = values.astype(np.float32)
            levels -= self.black
            levels *= 255 / (self.white - self.black)
        return np.fmin(np.fmax(levels, 1, out=levels), 255, out=levels).astype(np.uint8)


def any_band(flags: NDArray[np.bool_]) -> Mask:
    """`flags.any(axis=2)`, several times as fast."""
    return np.logical_or.reduce(list(np.moveaxis(flags, -1, 0)))


def holds_data(values: NDArray, mask: Mask | None) -> Mask:
    """For (H, W, bands) values. Borders are often zero without being declared so."""
    valid = any_band(values != 0)
    if values.dtype.kind == "f":
        valid &= ~any_band(~np.isfinite(values))
    return valid if mask is None else valid & mask


def clear_of(values: NDArray, nodata: float) -> Mask | None:
    """Where (H, W, bands) values are not `nodata`, or None if that is everywhere."""
    is_nodata = values == nodata
    if not nodata or not is_nodata.any():  # zero is no data anyway
        return None
    imagery_reaches_it = values.dtype == np.uint8 or (nodata > 0 and ((values > nodata / 2) & ~is_nodata).any())
    return inside_collar(values, nodata) if imagery_reaches_it else ~any_band(is_nodata)


def inside_collar(values: NDArray, level: float) -> Mask | None:
    """False where rows begin or end with `level` in every band. A saturated deck does not run out to the side."""
    if not (values[:, [0, -1]] == level).any():
        return None
    blank = ~any_band(values != level)
    from_left, from_right = (np.logical_and.accumulate(blank[:, ::step], axis=1)[:, ::step] for step in (1, -1))
    return ~(from_left | from_right)


def both(first: Mask | None, second: Mask | None) -> Mask | None:
    return second if first is None else first if second is None else first & second


def as_rgb(values: NDArray, mask: Mask | None, stretch: Stretch | None) -> Pixels:
    """(H, W, 1 or 3) values as RGB."""
    pixels = values
    if stretch:
        pixels, mask = stretch(values), holds_data(values, mask)
        for fill in stretch.fills:
            mask = both(mask, (inside_collar if fill > 0 else clear_of)(values, fill))
    if mask is not None and not mask.all():
        pixels = pixels * mask[..., None]
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
