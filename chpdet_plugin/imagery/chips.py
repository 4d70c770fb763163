"""Turned cut-outs of a scene, at its full resolution."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.scene import Scene

FILTER_REACH_PX = 3


def scene_from_chip(frame: Array) -> Array:
    """The 3x3 matrix from the pixels of a box's chip, in which its front is up, to the scene's."""
    x, y, height, width, angle = frame[:5]
    turn = geometry.rotation_about((0, 0), np.degrees(angle) + 90)
    return geometry.translation(x, y) @ turn @ geometry.translation(-round(width) / 2, -round(height) / 2)


def cut_chips(scene: Scene, frames: Array) -> Iterator[tuple[int, Image.Image]]:
    """Each box's row and its pixels, front up. They come from the top down, so that the scene is decoded once."""
    outlines, size = geometry.corners(frames), np.array(scene.size)
    lows = (outlines.min(axis=1) - FILTER_REACH_PX).clip(0, size - 1).astype(int)
    highs = (outlines.max(axis=1) + FILTER_REACH_PX).clip(lows + 1, size).astype(int)
    strips: Iterator[Pixels] = iter(())
    held, held_top = np.zeros((0, size[0], 3), np.uint8), -1
    for row in np.argsort(lows[:, 1]).tolist():
        (left, top), (right, bottom) = lows[row].tolist(), highs[row].tolist()
        if top > held_top + len(held):
            strips = scene.strips(scene.size, top)
        held, held_top = held[top - held_top :], top
        while len(held) < bottom - top:
            held = np.concatenate([held, next(strips)])
        matrix = geometry.translation(-left, -top) @ scene_from_chip(frames[row])
        part, shape = Image.fromarray(held[: bottom - top, left:right]), (round(frames[row, 3]), round(frames[row, 2]))
        yield row, part.transform(shape, Image.Transform.AFFINE, matrix[:2].ravel().tolist(), Image.Resampling.BICUBIC)
