"""From any bands and bit depth to 8-bit RGB in which pure black means "no data"."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (H, W, 3), RGB


@dataclass(frozen=True)
class Stretch:
    """One linear map for a whole scene. The bands share it, which keeps their colour balance."""

    low: float
    high: float

    @classmethod
    def fit(cls, values: NDArray) -> "Stretch":
        """From a sample of the scene's valid pixels."""
        if not values.size:
            return cls(0, 1)
        low, median, high = np.percentile(values, [0.1, 50, 99.9])
        # In open sea even the top percentile is water. Leave room above it for the ships, and do not
        # blow the water's noise up to the full range.
        high = max(high, min(float(values.max()), 3 * median))
        low = min(low, high - abs(high) / 2)
        return cls(float(low), float(high if high > low else low + 1))

    def __call__(self, values: NDArray) -> Pixels:
        with np.errstate(over="ignore", invalid="ignore"):  # fill values lie at the ends of the range
            levels = values.astype(np.float32)
            levels -= self.low
            levels *= 255 / (self.high - self.low)
        return np.fmin(np.fmax(levels, 1, out=levels), 255, out=levels).astype(np.uint8)


def fit_stretch(sample: NDArray, nodata: float | None) -> tuple[Stretch, float | None]:
    """The stretch for an (H, W, bands) sample of a scene, and its nodata value, declared or evident."""
    values = sample[holds_data(sample, nodata)].astype(float)
    for extreme in (values.min(), values.max()) if values.size and not nodata else ():
        # A fill such as -9999 or 65535 stands further from the imagery than that is wide.
        rest = values[(values != extreme).any(axis=1)]
        if abs(extreme) >= 9999 and 0 < len(rest) < 0.995 * len(values) and np.abs(rest - extreme).min() > np.ptp(rest):
            return Stretch.fit(rest), extreme
    return Stretch.fit(values), nodata


def holds_data(values: NDArray, nodata: float | None) -> NDArray[np.bool_]:
    """(H, W) from (H, W, bands). Borders are often zero without being declared so."""
    bands = np.moveaxis(values, -1, 0)
    valid = np.logical_or.reduce([band != 0 for band in bands])
    if nodata:
        valid &= np.logical_or.reduce([band != nodata for band in bands])
    if values.dtype.kind == "f":
        valid &= np.logical_and.reduce([np.isfinite(band) for band in bands])
    return valid


def as_rgb(values: NDArray, stretch: Stretch | None, nodata: float | None, mask: NDArray | None) -> Pixels:
    """(H, W, 1 or 3) values as RGB. `mask` is zero where the file says that nothing was imaged."""
    pixels = stretch(values) if stretch else values
    if stretch or nodata:
        pixels = pixels * holds_data(values, nodata)[..., None]
    if mask is not None:
        pixels = pixels * (mask != 0)[..., None]
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
