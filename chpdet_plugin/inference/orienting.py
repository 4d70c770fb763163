"""Rotated boxes for upright ones. The model looks at each ship alone, and its outline is fitted into the given box."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices
from chpdet_plugin.imagery.chips import cut_windows
from chpdet_plugin.imagery.scene import Scene
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.search import Predict

CELLS_ACROSS = 8  # chips are searched side by side, as a sheet of this many squared
MIN_SCORE = 0.4
MAX_ENLARGEMENT = 1.5  # of the smallest ship, when the scene is read at less than its size
USUAL_BEAM_SHARE, MAX_BEAM_SHARE = 0.22, 0.5  # of the length, for a first guess
GUESS_WEIGHT = 0.6  # only the second stage has rated it
SURE_MERIT, DOUBTFUL_MERIT = 0.4, 0.2
RIVAL_DEG, RIVAL_SHARE = 20, 0.75  # the axis is in doubt if one this far off has this share of its merit
SURE_BOW_SCORE = 0.97  # a wrong bow is taught, and an unknown one is not
# How far each may be off: the model's log length, log beam and angle, and a side of the given box by its diagonal.
MODEL_SPREADS, ENVELOPE_SPREAD = np.array([0.05, 0.1, 0.04]), 0.005


@dataclass(frozen=True)
class _View:
    """How the ships of one size are shown to a network."""

    network: str
    under_px: float  # their envelope's diagonal, in the scene
    diagonal_px: float  # and in a cell
    cell_px: int


VIEWS = (_View("fine", 70, 44, 64), _View("coarse", math.inf, 72, 96))


def orient(scene: Scene, envelopes: Array, predict: Predict) -> tuple[Array, NDArray[np.bool_]]:
    """For (N, 4) centres, widths and heights: (N, 6) directed boxes, and whether each one's axis is in doubt."""
    diagonals: Array = np.hypot(*envelopes[:, 2:].T)
    view_of = np.searchsorted([view.under_px for view in VIEWS], diagonals)
    spare = diagonals / np.array([view.diagonal_px for view in VIEWS])[view_of]  # scene pixels per cell pixel
    size = scene.scaled_size(
        0.5 ** np.log2(MAX_ENLARGEMENT * spare.min()).clip(0, 3).astype(int)
    )  # JPEG halves cheaply
    shrink = np.divide(size, scene.size)
    sides = np.ceil(spare * shrink[0] * np.array([view.cell_px for view in VIEWS])[view_of])
    origins = (envelopes[:, :2] * shrink - sides[:, None] / 2).round()
    boxes, is_doubtful = np.zeros((len(envelopes), 6)), np.zeros(len(envelopes), bool)
    waiting: list[dict[int, Image.Image]] = [{} for _ in VIEWS]

    def search(view: _View, chips: dict[int, Image.Image]) -> None:
        rows = np.array(list(chips))
        scales = view.cell_px / sides[rows, None]
        in_cells = np.hstack([envelopes[rows, :2] * shrink - origins[rows], envelopes[rows, 2:] * shrink[0]]) * scales
        boxes[rows], is_doubtful[rows] = _orient_cells(list(chips.values()), in_cells, view, predict)
        boxes[rows, :4] = np.hstack([envelopes[rows, :2], boxes[rows, 2:4] / scales / shrink[0]])
        chips.clear()

    for row, chip in cut_windows(scene, np.hstack([origins, origins + sides[:, None]]).astype(int), size):
        view, chips = VIEWS[view_of[row]], waiting[view_of[row]]
        chips[row] = chip.resize((view.cell_px,) * 2, Image.Resampling.BILINEAR, reducing_gap=1.5)
        if len(chips) == CELLS_ACROSS**2:
            search(view, chips)
    for view, chips in zip(VIEWS, waiting, strict=True):
        if chips:
            search(view, chips)
    return boxes, is_doubtful


def _orient_cells(
    chips: list[Image.Image], envelopes: Array, view: _View, predict: Predict
) -> tuple[Array, NDArray[np.bool_]]:
    """Ships that the network does not find alone get a second look, at each way that they could lie."""
    found, owners = _search_sheet(chips, view, predict)
    best_merits = np.zeros(len(chips))
    np.maximum.at(best_merits, owners, _merits(found, envelopes[owners]))
    if len(unsure := np.flatnonzero(best_merits < SURE_MERIT)):
        rated, guess_owners = _search_sheet([chips[row] for row in unsure], view, predict, _guesses(envelopes[unsure]))
        found, owners = Detections.joined([found, rated]), np.concatenate([owners, unsure[guess_owners]])
    merits = _merits(found, envelopes[owners])
    ranked = np.lexsort((-merits, owners))
    best = ranked[np.unique(owners[ranked], return_index=True)[1]]

    is_rival = np.abs(np.sin(found.boxes[:, 4] - found.boxes[best[owners], 4])) > np.sin(np.radians(RIVAL_DEG))
    has_rival = np.bincount(owners, is_rival & (merits > RIVAL_SHARE * merits[best[owners]]), len(chips)) > 0
    is_level = envelopes[:, 2:].max(axis=1) > geometry.LEVEL_ASPECT * envelopes[:, 2:].min(axis=1)
    is_doubtful = (has_rival | (merits[best] < DOUBTFUL_MERIT)) & ~is_level
    boxes = fitted_into(found.boxes[best], envelopes[:, 2:])
    boxes[:, 5] = (found.bow_scores[best] > SURE_BOW_SCORE) & ~is_doubtful & (merits[best] >= DOUBTFUL_MERIT)
    return boxes, is_doubtful


def _search_sheet(
    chips: list[Image.Image], view: _View, predict: Predict, guesses: Array | None = None
) -> tuple[Detections, Indices]:
    """Boxes in their cell's pixels, and each one's cell. With (N, K, 5) guesses, only what became of those."""
    columns = min(len(chips), CELLS_ACROSS)
    origins = view.cell_px * np.column_stack(np.divmod(np.arange(len(chips)), columns)[::-1])
    sheet = Image.new("RGB", (columns * view.cell_px, int(origins[-1, 1]) + view.cell_px))
    for chip, origin in zip(chips, origins.tolist(), strict=True):
        sheet.paste(chip, origin)
    if guesses is None:
        found = predict(np.asarray(sheet), MIN_SCORE, view.network)
        column, row = (found.boxes[:, :2].clip(0, np.array(sheet.size) - 1) // view.cell_px).astype(int).T
        owners = np.minimum(row * columns + column, len(chips) - 1)
    else:
        owners = np.arange(len(chips)).repeat(guesses.shape[1])
        proposals = guesses.reshape(-1, 5) + np.pad(origins[owners], ((0, 0), (0, 3)))
        found = predict(np.asarray(sheet), 1, view.network, proposals)[-len(owners) :]
        found.scores[:] *= GUESS_WEIGHT
    found.boxes[:, :2] -= origins[owners]
    return found, owners


def _guesses(envelopes: Array) -> Array:
    """(N, 3, 5): along either diagonal, and level."""
    centres, (width, height) = envelopes[:, :2], envelopes[:, 2:].T
    diagonal, slope = np.hypot(width, height), np.arctan2(height, width)
    usual = np.column_stack([centres, diagonal, USUAL_BEAM_SHARE * diagonal, slope])
    slanting = fitted_into(usual, envelopes[:, 2:])
    level = geometry.along_longer_side(np.pad(envelopes, ((0, 0), (0, 1))))
    level[:, 3] = np.minimum(level[:, 3], MAX_BEAM_SHARE * level[:, 2])  # the second stage has never rated a square
    return np.stack([slanting, slanting * (1, 1, 1, 1, -1), level], axis=1)


def _merits(found: Detections, envelopes: Array) -> Array:
    """A box's score, lowered as its envelope differs from the given one."""
    sizes, given = geometry.envelope_sizes(found.boxes), envelopes[:, 2:]
    overlaps = np.minimum((sizes + given) / 2 - np.abs(found.boxes[:, :2] - envelopes[:, :2]), np.minimum(sizes, given))
    shared = overlaps.clip(min=0).prod(axis=1)
    return found.scores * (shared / (sizes.prod(axis=1) + given.prod(axis=1) - shared)) ** 2


def fitted_into(boxes: Array, sizes: Array) -> Array:
    """The likeliest boxes near these whose envelopes have the given widths and heights, by Gauss-Newton steps."""
    forward = geometry.forward_vectors(boxes)
    rescaled = boxes[:, 2:4] * (np.hypot(*sizes.T) / np.hypot(*geometry.envelope_sizes(boxes).T))[:, None]
    # The envelope is the same in every quadrant, so the fit is made in the first.
    start = np.column_stack([np.log(rescaled), np.arctan2(*np.abs(forward).T[::-1])])
    state, noise = start.copy(), (ENVELOPE_SPREAD * np.hypot(*sizes.T))[:, None, None] ** 2 * np.eye(2)
    variances = np.tile(MODEL_SPREADS**2, (len(boxes), 1, 1))
    for _ in range(8):
        (length, beam), cos, sin = np.exp(state[:, :2]).T, np.cos(state[:, 2]), np.sin(state[:, 2])
        slopes = np.array(
            [
                [length * cos, beam * sin, beam * cos - length * sin],
                [length * sin, beam * cos, length * cos - beam * sin],
            ]
        ).transpose(2, 0, 1)
        misfit = (sizes - slopes[..., :2].sum(axis=2))[..., None] + slopes @ (state - start)[..., None]
        weighted = (slopes * variances).transpose(0, 2, 1)
        state = start + (weighted @ np.linalg.solve(slopes @ weighted + noise, misfit))[..., 0].clip(-2, 2)
        is_level = np.abs(state[:, 2] - np.pi / 4) > np.pi / 4  # it can turn no further, so the sides must give
        state[is_level, 2] = start[is_level, 2] = state[is_level, 2].clip(0, np.pi / 2)
        variances[is_level, :, 2] = 0
    fitted = boxes.copy()
    fitted[:, 2:4] = np.exp(state[:, :2])
    fitted[:, 4] = np.arctan2(
        np.copysign(np.sin(state[:, 2]), forward[:, 1]), np.copysign(np.cos(state[:, 2]), forward[:, 0])
    )
    return fitted
