"""Cut-outs of a scene, at its full resolution."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from chpdet_plugin import geometry
from chpdet_plugin.geometry import Array, Indices
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.scene import STRIP_PIXELS, Scene, Size

FILTER_REACH_PX = 3


def scene_from_chip(frame: Array) -> Array:
    """The 3x3 matrix from the pixels of a box's chip, in which its front is up, to the scene's."""
    x, y, height, width, angle = frame[:5]
    turn = geometry.rotation_about((0, 0), np.degrees(angle) + 90)
    return geometry.translation(x, y) @ turn @ geometry.translation(-round(width) / 2, -round(height) / 2)


def cut_chips(scene: Scene, frames: Array) -> Iterator[tuple[int, Image.Image]]:
    """Each box's row and its pixels, front up, in the order of `cut_windows`."""
    outlines = geometry.corners(frames)
    windows = np.hstack([outlines.min(axis=1) - FILTER_REACH_PX, outlines.max(axis=1) + FILTER_REACH_PX]).astype(int)
    for row, part in cut_windows(scene, windows):
        matrix = geometry.translation(*-windows[row, :2]) @ scene_from_chip(frames[row])
        shape = round(frames[row, 3]), round(frames[row, 2])
        yield row, part.transform(shape, Image.Transform.AFFINE, matrix[:2].ravel().tolist(), Image.Resampling.BICUBIC)


def cut_windows(scene: Scene, windows: Indices, size: Size | None = None) -> Iterator[tuple[int, Image.Image]]:
    """Each window's row and its pixels, black beyond the scene. From the top down, so the scene is decoded once.

    With `size`, the windows are of the scene resampled to that.
    """
    size = size or scene.size
    strips: Iterator[Pixels] = iter(())
    held: Pixels = np.zeros((0, size[0], 3), np.uint8)
    held_top = -1
    for row in np.argsort(windows[:, 1]).tolist():
        low = windows[row, :2].clip(0, np.array(size) - 1)
        (left, top), (right, bottom) = low.tolist(), windows[row, 2:].clip(low + 1, size).tolist()
        if held_top < 0 or top > held_top + len(held) + STRIP_PIXELS // size[0]:
            # A short gap is read through, and so a small image is decoded in one piece.
            held, held_top = held[:0], top if top * size[0] > STRIP_PIXELS else 0
            strips = scene.strips(size, held_top)
        while held_top + len(held) < bottom:
            spent = min(top - held_top, len(held))
            held, held_top = held[spent:], held_top + spent
            held = np.concatenate([held, next(strips)]) if len(held) else next(strips)
        held, held_top = held[top - held_top :], top
        # Band by band, as Pillow is slow to take in a strided slice of all three.
        bands = [Image.fromarray(np.ascontiguousarray(held[: bottom - top, left:right, band])) for band in range(3)]
        yield row, Image.merge("RGB", bands).crop((windows[row] - np.tile(low, 2)).tolist())
