"""An image of any size, read from the top down at the resolution a model wants."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.pixels import Pixels, as_rgb, fit_stretch

MAX_SIDE_PX = 200_000
STRIP_PIXELS = 8 << 20  # read at once; this bounds memory whatever the scene's size
HELD_PIXELS = 24 << 20
SAMPLE_SIDE_PX = 1024  # of the sample that the stretch is fitted to

Size = tuple[int, int]  # width, height


class Scene(ABC):
    name: str
    size: Size
    georeference: Georeference | None = None

    @abstractmethod
    def _level_for(self, size: Size) -> tuple[float, float]:
        """Choose the smallest stored resolution that is at least `size`; return the scene's extent in it."""

    @abstractmethod
    def _rows(self, top: int, bottom: int) -> Pixels:
        """Full-width rows of the chosen resolution."""

    def scaled_size(self, scale_x: float, scale_y: float | None = None) -> Size:
        return scaled_size(self.size, scale_x, scale_y)

    def sample_step(self) -> int:
        return math.ceil(max(self.size) / SAMPLE_SIDE_PX)

    def strips(self, size: Size, from_row: int = 0) -> Iterator[Pixels]:
        """The scene resampled to `size`, in full-width strips. Going downwards, JPEG and PNG decode once."""
        width, height = self._level_for(size)
        step = height / size[1]
        margin = math.ceil(max(step, 1)) + 1  # the filter's reach, so that strips join without a seam
        count = max(int(STRIP_PIXELS / max(width * step, size[0])), 1)
        rows: Pixels = np.zeros((0, 0, 3), np.uint8)
        end = 0
        for first in range(from_row, size[1], count):
            last = min(first + count, size[1])
            if (width, height) == size:
                yield self._rows(first, last)
                continue
            top, bottom = (max(int(first * step) - margin, 0), min(int(last * step) + margin, math.ceil(height)))
            kept = rows[len(rows) - (end - top) :]
            fresh = self._rows(max(end, top), bottom) if bottom > end else rows[:0]
            rows, end = np.concatenate([kept, fresh]) if len(kept) else fresh, bottom
            if not rows.max():
                yield np.zeros((last - first, size[0], 3), np.uint8)
                continue
            box = (0, first * step - top, width, min(last * step, height) - top)
            yield np.asarray(Image.fromarray(rows).resize((size[0], last - first), Image.Resampling.BILINEAR, box))

    def read(self, size: Size | None = None) -> Pixels:
        return np.concatenate(list(self.strips(size or self.size)))


class _HeldScene(Scene):
    def __init__(self, source: Scene, size: Size) -> None:
        self.name, self.size, self._pixels = source.name, size, source.read(size)

    def _level_for(self, size: Size) -> Size:
        return self.size

    def _rows(self, top: int, bottom: int) -> Pixels:
        return self._pixels[top:bottom]


class Pyramid:
    """Keeps the sizes of a scene that fit in memory, so that each is made from the next larger and not the file."""

    def __init__(self, scene: Scene, largest: Size) -> None:
        self._scene = scene
        self._held: list[Scene] = []
        self.source(largest)

    def source(self, size: Size) -> Scene:
        source = min((held for held in self._held if held.size >= size), key=lambda h: h.size, default=self._scene)
        if math.prod(size) <= HELD_PIXELS and (source is self._scene or source.size != size):
            source = _HeldScene(source, size)
            self._held.append(source)
        return source


def scaled_size(size: Size, scale_x: float, scale_y: float | None = None) -> Size:
    return max(round(size[0] * scale_x), 1), max(round(size[1] * (scale_y or scale_x)), 1)


def check_size(name: str, size: Size) -> None:
    if not 0 < min(size) <= max(size) <= MAX_SIDE_PX:
        raise ChpdetError(f"{name}: is {size[0]} x {size[1]} px; sides must be 1 to {MAX_SIDE_PX:,}. Crop it")


def choose_bands(name: str, count: int, wanted: Sequence[int] | None) -> list[int]:
    """One or three band numbers, counted from 1."""
    if wanted is None:
        return [1, 2, 3] if count >= 3 else [1]
    if max(wanted) > count:
        raise ChpdetError(f"{name}: has {count} band(s); choose among those")
    return list(wanted)


class ArrayScene(Scene):
    """An (H, W) or (H, W, bands) array, RGB first. Anything but uint8 is stretched."""

    def __init__(self, array: NDArray, bands: Sequence[int] | None = None, name: str = "array") -> None:
        if array.ndim not in (2, 3) or array.dtype.kind not in "uif":
            raise ChpdetError(f"{name}: is {array.dtype} {array.shape}; pass numbers as (height, width, bands)")
        array = np.atleast_3d(array)
        if array.shape[0] <= 16 < array.shape[2]:
            raise ChpdetError(f"{name}: {array.shape} has its bands first; pass array.transpose(1, 2, 0)")
        self.name, self.size = name, (array.shape[1], array.shape[0])
        check_size(name, self.size)
        self._array, self._stretch, self._nodata = array, None, None
        self._bands = np.array(choose_bands(name, array.shape[2], bands)) - 1
        if array.dtype != np.uint8:
            step = self.sample_step()
            self._stretch, self._nodata = fit_stretch(np.ma.filled(array[::step, ::step, self._bands], 0), None)

    def _level_for(self, size: Size) -> Size:
        return self.size

    def _rows(self, top: int, bottom: int) -> Pixels:
        return as_rgb(np.ma.filled(self._array[top:bottom].take(self._bands, 2), 0), self._stretch, self._nodata, None)
