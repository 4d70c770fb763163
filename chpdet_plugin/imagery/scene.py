"""An image of any size, read from the top down at the resolution a model wants."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.imagery.bands import checked_bands, first_bands
from chpdet_plugin.imagery.exposure import BLOCK_PX, fit_8_bit, fit_deep
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.pixels import Mask, Pixels, Stretch, as_rgb, holds_data

MAX_SIDE_PX = 200_000
STRIP_PIXELS = 8 << 20  # read at once; this bounds memory whatever the scene's size
HELD_PIXELS = 24 << 20
SAMPLE_STRIPS, SAMPLE_ROWS = 16, 48  # what the stretch of a scene of over 8 bits is fitted to

Size = tuple[int, int]  # width, height
Window = tuple[int, int, int, int]  # left, top, right, bottom


class Scene(ABC):
    size: Size
    georeference: Georeference | None = None
    bands = ""  # which were read, and why
    time: str | None = None  # ISO 8601

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: list[str] = []

    def warn(self, doubt: str) -> None:
        """Tell the user now, and keep it for the scene's record."""
        if doubt not in self.notes:
            self.notes.append(doubt)
            warnings.warn(f"{self.name}: {doubt}", ChpdetWarning, stacklevel=2)

    @abstractmethod
    def _level_for(self, size: Size) -> tuple[float, float]:
        """Choose the smallest stored resolution that is at least `size`; return the scene's extent in it."""

    @abstractmethod
    def _rows(self, top: int, bottom: int) -> Pixels:
        """Full-width rows of the chosen resolution."""

    def scaled_size(self, scale_x: float, scale_y: float | None = None) -> Size:
        return scaled_size(self.size, scale_x, scale_y)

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
        super().__init__(source.name)
        self.size, self._pixels = size, source.read(size)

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


class RawScene(Scene):
    """A scene of sensor values, which one stretch turns into pixels. Use it in a `with` block."""

    is_8_bit: bool

    @abstractmethod
    def raw(self, window: Window) -> tuple[NDArray, Mask | None]:
        """(H, W, 1 or 3) values at full resolution, and where the source says that they were imaged."""

    def close(self) -> None:
        """Release any files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def stretch(self) -> Stretch | None:
        width, height = self.size
        if self.is_8_bit:  # most scenes show in their first rows that they need none
            step = max(min(STRIP_PIXELS // 4 // width, height // 8) // BLOCK_PX, 2) * BLOCK_PX
            strips = (self.raw((0, top, width, min(top + step, height))) for top in range(0, height, step))
            return fit_8_bit(strips, width * height)
        step = max(height // SAMPLE_STRIPS, SAMPLE_ROWS)
        return fit_deep(self._first_with_data(top, min(top + step, height)) for top in range(0, height, step))

    def _first_with_data(self, top: int, bottom: int) -> tuple[NDArray, Mask | None]:
        """A strip of these rows. In a sparse scene, most hold nothing."""
        for first in range(top, bottom, SAMPLE_ROWS):
            values, mask = self.raw((0, first, self.size[0], min(first + SAMPLE_ROWS, bottom)))
            if (values != values.flat[0]).any() and holds_data(values, mask).any():
                break
        return values, mask

    def _level_for(self, size: Size) -> tuple[float, float]:
        return self.size

    def _rows(self, top: int, bottom: int) -> Pixels:
        stretch = self.stretch  # first, as a JPEG or PNG decodes only downwards
        return as_rgb(*self.raw((0, top, self.size[0], bottom)), stretch)


class CroppedScene(RawScene):
    """A window of a scene. Nothing outside it is read."""

    def __init__(self, whole: RawScene, window: Window) -> None:
        super().__init__(whole.name)
        self._whole, self._origin, self.is_8_bit, self.notes = whole, window[:2], whole.is_8_bit, whole.notes
        self.size = window[2] - window[0], window[3] - window[1]

    def raw(self, window: Window) -> tuple[NDArray, Mask | None]:
        return self._whole.raw(shifted(window, *self._origin))


def shifted(window: Window, x: int, y: int) -> Window:
    return window[0] + x, window[1] + y, window[2] + x, window[3] + y


class ArrayScene(RawScene):
    """An (H, W) or (H, W, bands) array, RGB first."""

    def __init__(self, array: NDArray, bands: Sequence[int] | None = None, name: str = "array") -> None:
        super().__init__(name)
        if array.ndim not in (2, 3) or array.dtype.kind not in "uif":
            raise ChpdetError(f"{name}: is {array.dtype} {array.shape}; pass numbers as (height, width, bands)")
        array = np.atleast_3d(array)
        if array.shape[0] <= 16 < array.shape[2]:
            raise ChpdetError(f"{name}: {array.shape} has its bands first; pass array.transpose(1, 2, 0)")
        self._array, self.size, self.is_8_bit = array, (array.shape[1], array.shape[0]), array.dtype == np.uint8
        check_size(name, self.size)
        chosen = checked_bands(name, array.shape[2], bands) if bands is not None else first_bands(array.shape[2])
        self._bands = np.array(chosen) - 1

    def raw(self, window: Window) -> tuple[NDArray, None]:
        left, top, right, bottom = window
        return np.ma.filled(self._array[top:bottom, left:right].take(self._bands, 2), 0), None
