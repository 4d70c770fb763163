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
FULL_RANGE = 128  # an 8-bit scene is well exposed if details stand this far above its shadows
WELL_LIT_SHARE, WELL_LIT_BLOCKS = 0.005, 100  # in this share of its blocks, or this many
MIN_GAIN, MAX_GAIN = 1.75, 10  # less is not worth changing a file's own look for


def fit_8_bit(strips: Strips, pixel_count: int) -> Stretch | None:
    """None unless the scene is dark or hazy. Reading stops as soon as it shows that it is neither."""
    shadows, lights = np.zeros((2, 256), int)  # histograms of each pixel's darkest and lightest band
    highlights, means, well_lit = [np.zeros(0)], [np.zeros(0)], 0
    for values, mask in strips:
        if not values.any():
            continue
        mask = both(mask, inside_collar(values, 255))
        bands = np.moveaxis(values if mask is None else values * mask[..., None], -1, 0)
        lightest = np.maximum.reduce(list(bands))
        shadows += np.bincount(np.minimum.reduce(bands[:, ::3, ::3]).ravel(), minlength=256)
        lights += np.bincount(lightest[::3, ::3].ravel(), minlength=256)
        darkest, blocks = _level_at(shadows, 0.005), _as_blocks(lightest)
        highlights.append(_eroded(blocks).max(axis=(1, 2)))
        means.append(blocks[:, ::4, ::4].mean(axis=(1, 2)))
        # A cloud is bright too, but smooth. Each step counts only up to a limit, so that its edge is no detail.
        steps = np.abs(np.diff(blocks[highlights[-1] >= darkest + FULL_RANGE].astype(np.int16), axis=2))
        well_lit += int((steps.clip(max=16).mean(axis=(1, 2)) >= 4).sum())
        if darkest <= HAZE_LEVEL and well_lit >= min(WELL_LIT_SHARE * pixel_count / BLOCK_PX**2, WELL_LIT_BLOCKS):
            return None
    darkest, median = _level_at(shadows, 0.005), _level_at(lights, 0.5)
    brightest = _brightest_that_counts(np.concatenate(highlights), np.concatenate(means))
    # Open sea also spans few levels. So undo no more than dim light, or a veil, could have done.
    plausible_gain = max(90 / median, 1.3 * 255 / (256 - darkest))
    gain = min(230 / max(brightest - darkest, 1), plausible_gain, MAX_GAIN)
    if brightest <= darkest or (gain < MIN_GAIN and darkest <= HAZE_LEVEL):
        return None
    black = max(darkest - 2 * SHADOW_LEVEL / gain, 0)
    return Stretch(black, black + 255 / gain)


def _brightest_that_counts(highlights: NDArray, means: NDArray) -> float:
    """By blocks. In an even sea the brightest thing is a ship, but in a dim and varied scene a glint or a cloud."""
    dim = (highlights > 0) & (highlights < FULL_RANGE)
    if dim.sum() > max(len(dim) / 4, 20):
        water, land = np.percentile(means[dim], [15, 90])
        if land > 2 * water and (level := 1.15 * np.percentile(highlights[dim], 95)) < FULL_RANGE / 2:
            return level
    return float(highlights.max(initial=0))


def fit_deep(strips: Strips) -> Stretch:
    """For anything but 8 bit. The pixels come out the same whatever the gain and offset."""
    blocks = np.concatenate([_blocks(values, mask) for values, mask in strips])
    if not np.isfinite(blocks).any():
        return Stretch(0, 1)
    ends = np.nanmin(blocks), np.nanmax(blocks)
    if ends[0] == ends[1]:
        return Stretch(0, 1, (float(ends[0]),))
    # A fill, a hot pixel or a dead one has an extreme value, far from all others.
    inner = blocks[np.isfinite(blocks) & (blocks != ends[0]) & (blocks != ends[1])]
    fills: tuple[float, ...] = ()
    if inner.size and (spread := np.ptp(np.percentile(inner, [0.1, 99.9]))):
        fills = tuple(float(end) for end in ends if end and np.abs(inner - end).min() > spread)
    usable = np.where(any_band(np.isin(blocks, fills))[..., None], np.nan, blocks)
    usable[any_band(usable < _lowest_plausible(usable))] = np.nan
    blocks = usable if np.isfinite(usable).any() else blocks
    whole = blocks[np.isfinite(blocks).all(axis=(1, 2, 3))]  # beside a collar, compression leaves dark ripples
    low = np.nanpercentile(whole if 4 * len(whole) > np.isfinite(blocks).any(axis=(1, 2, 3)).sum() else blocks, 0.2)
    span = _imagery_span(blocks.max(axis=-1) - low) or abs(low) or 1
    return Stretch(low - span * SHADOW_LEVEL / 255, low + span, fills)


def _lowest_plausible(blocks: NDArray) -> NDArray | float:
    """For each band, a level far under the darkest textured blocks. Even resampled or mixed fills lie below it."""
    levels = np.sort(blocks.reshape(len(blocks), -1, blocks.shape[-1]), axis=1)  # NaN goes last
    low, middle, high = (levels[:, int(share * BLOCK_PX**2)] for share in (0.05, 0.5, 0.95))
    textured = ((low < middle) & (middle < high)).any(axis=1)
    if not textured.any():
        return -np.inf
    shadows = np.percentile(middle[textured], 10, axis=0)
    lowest = shadows - 2 * (np.percentile(high[textured], 90, axis=0) - shadows).max()
    return np.where(shadows > 0, np.maximum(lowest, -shadows), lowest)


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
    starts = np.unique(np.linspace(0, (values.shape[1] - 1) // BLOCK_PX, MAX_BLOCKS_ACROSS).astype(int)) * BLOCK_PX
    columns = (starts[:, None] + np.arange(BLOCK_PX)).ravel().clip(max=values.shape[1] - 1)
    chosen = values[:, columns].astype(float)
    chosen[~holds_data(chosen, None if mask is None else mask[:, columns])] = np.nan
    return _as_blocks(chosen)


def _as_blocks(levels: NDArray) -> NDArray:
    """(H, W, ...) as (N, BLOCK_PX, BLOCK_PX, ...), with the last row and column repeated to fill them."""
    (height, width), rest = levels.shape[:2], levels.shape[2:]
    padded = np.pad(levels, [(0, -height % BLOCK_PX), (0, -width % BLOCK_PX)] + [(0, 0)] * len(rest), "edge")
    grid = padded.reshape(-1, BLOCK_PX, padded.shape[1] // BLOCK_PX, BLOCK_PX, *rest)
    return grid.swapaxes(1, 2).reshape(-1, BLOCK_PX, BLOCK_PX, *rest)


def _eroded(levels: NDArray) -> NDArray:
    """The least of each 2 x 2 pixels on the last two axes: a boat survives that, and a wild pixel does not."""
    pairs = np.minimum(levels[..., 1:], levels[..., :-1])
    return np.minimum(pairs[..., 1:, :], pairs[..., :-1, :])


def _level_at(counts: NDArray, share: float) -> int:
    """A quantile of a histogram, leaving out pure black and white."""
    running = counts[1:255].cumsum()
    return 1 + int(np.searchsorted(running, share * running[-1]))
