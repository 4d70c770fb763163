"""Chooses a scene's stretch, so that wild pixels, a fill value, a cloud, haze or darkness cannot spoil it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin.imagery.pixels import Mask, Stretch, any_band, both, holds_data, inside_collar

Strips = Iterable[tuple[NDArray, Mask | None]]  # (H, W, bands) values at full resolution, each with its mask

BLOCK_PX = 16
MAX_BLOCKS_ACROSS = 96
SHADOW_LEVEL = 12  # where the darkest imagery ends up; pure black is kept for no data
HAZE_LEVEL = 80  # an 8-bit scene with nothing darker is veiled
FULL_RANGE = 128  # an 8-bit scene that spans this many levels is well exposed
MIN_GAIN, MAX_GAIN = 1.75, 10  # less is not worth changing a file's own look for


def fit_8_bit(strips: Strips) -> Stretch | None:
    """None unless the scene is dark or hazy. Reading stops as soon as it shows that it is neither."""
    shadows, lights = np.zeros((2, 256), int)  # histograms of each pixel's darkest and lightest band
    brightest = 0
    for values, mask in strips:
        if not values.any():
            continue
        mask = both(mask, inside_collar(values, 255))
        bands = np.moveaxis(values if mask is None else values * mask[..., None], -1, 0)
        lightest = np.maximum.reduce(list(bands))
        shadows += np.bincount(np.minimum.reduce(bands[:, ::3, ::3]).ravel(), minlength=256)
        lights += np.bincount(lightest[::3, ::3].ravel(), minlength=256)
        darkest, brightest = _level_at(shadows, 0.005), max(brightest, int(_eroded(lightest).max(initial=0)))
        if darkest <= HAZE_LEVEL and brightest - darkest >= FULL_RANGE:
            return None
    darkest, median = _level_at(shadows, 0.005), _level_at(lights, 0.5)
    # Open sea also spans few levels. So undo no more than dim light, or a veil, could have done.
    plausible_gain = max(90 / median, 1.3 * 255 / (256 - darkest))
    gain = min(230 / max(brightest - darkest, 1), plausible_gain, MAX_GAIN)
    if brightest <= darkest or (gain < MIN_GAIN and darkest <= HAZE_LEVEL):
        return None
    black = max(darkest - 2 * SHADOW_LEVEL / gain, 0)
    return Stretch(black, black + 255 / gain)


def fit_deep(strips: Strips) -> Stretch:
    """For anything but 8 bit. The pixels come out the same whatever the gain and offset."""
    blocks = np.concatenate([_blocks(values, mask) for values, mask in strips])
    if not np.isfinite(blocks).any():
        return Stretch(0, 1)
    # A fill, a hot pixel or a dead one has an extreme value, far from all others.
    ends = np.nanmin(blocks), np.nanmax(blocks)
    inner = blocks[np.isfinite(blocks) & (blocks != ends[0]) & (blocks != ends[1])]
    fills: tuple[float, ...] = ()
    if inner.size and (spread := np.ptp(np.percentile(inner, [0.1, 99.9]))):
        fills = tuple(float(end) for end in ends if np.abs(inner - end).min() > spread)
    blocks[any_band(np.isin(blocks, fills))] = np.nan
    low = np.nanpercentile(blocks, 0.2) if np.isfinite(blocks).any() else ends[0]
    span = _imagery_span(blocks.max(axis=-1) - low) or abs(low) or 1
    return Stretch(low - span * SHADOW_LEVEL / 255, low + span, fills)


def _imagery_span(blocks: NDArray) -> float:
    """How far above the shadows white lies, from (N, BLOCK_PX, BLOCK_PX) heights above them.

    Ships and quays are full of detail. Clouds are brighter, but smooth, and so have little say.
    """
    brightest = float(np.nanmax(_eroded(blocks), initial=0))
    blocks = blocks[np.isfinite(blocks).all(axis=(1, 2))]
    steps = np.sort(np.abs(np.diff(blocks, axis=2)).reshape(len(blocks), BLOCK_PX * (BLOCK_PX - 1)))
    detail = steps[:, : -2 * BLOCK_PX].mean(axis=1)  # less the largest steps, which an edge alone would cause
    if not detail.any():
        return brightest
    blocks, detail = blocks[detail > 0], detail[detail > 0]
    noise = np.percentile(detail, 10)
    means = np.abs(blocks.mean(axis=(1, 2)))
    weights = (detail / (means + 60 * noise)) ** 2
    highlight = _weighted_quantile(np.percentile(blocks, 95, axis=(1, 2)), weights, 0.88)
    # In raw reflectance, white roofs are so bright that hulls would be left in the dark.
    white = min(1.1 * highlight, 4 * _weighted_quantile(means, weights, 0.5))
    # In open sea the highlights are water. Leave room above for ships, and do not blow up its noise.
    return float(max(white, min(brightest, 150 * noise), 40 * noise))


def _weighted_quantile(values: NDArray, weights: NDArray, share: float) -> float:
    order = values.argsort()
    return values[order][np.searchsorted(weights[order].cumsum(), share * weights.sum())]


def _blocks(values: NDArray, mask: Mask | None) -> NDArray:
    """(N, BLOCK_PX, BLOCK_PX, bands) floats from across a strip, NaN where there is no data."""
    rows, count = np.arange(-(-len(values) // BLOCK_PX) * BLOCK_PX), -(-values.shape[1] // BLOCK_PX)
    starts = np.unique(np.linspace(0, count - 1, MAX_BLOCKS_ACROSS).astype(int)) * BLOCK_PX
    columns = (starts[:, None] + np.arange(BLOCK_PX)).ravel()
    at = np.ix_(rows.clip(max=len(values) - 1), columns.clip(max=values.shape[1] - 1))
    chosen = values[at].astype(float)
    chosen[~holds_data(chosen, None if mask is None else mask[at])] = np.nan
    grid = chosen.reshape(-1, BLOCK_PX, len(starts), BLOCK_PX, values.shape[2])
    return grid.swapaxes(1, 2).reshape(-1, BLOCK_PX, BLOCK_PX, values.shape[2])


def _eroded(levels: NDArray) -> NDArray:
    """The least of each 2 x 2 pixels on the last two axes: a boat survives that, and a wild pixel does not."""
    pairs = np.minimum(levels[..., 1:], levels[..., :-1])
    return np.minimum(pairs[..., 1:, :], pairs[..., :-1, :])


def _level_at(counts: NDArray, share: float) -> int:
    """A quantile of a histogram, leaving out pure black and white."""
    running = counts[1:255].cumsum()
    return 1 + int(np.searchsorted(running, share * running[-1]))
