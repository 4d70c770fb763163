"""Image files as scenes. Training, testing and `detect` all read pixels here."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_folder
from chpdet_plugin.imagery.band_files import files_of_scene
from chpdet_plugin.imagery.bands import checked_bands, choose_bands
from chpdet_plugin.imagery.exposure import BLOCK_PX, fit_8_bit
from chpdet_plugin.imagery.gdal_file import GdalFile, OpenDataset, Source, iso_time, name_of
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.pixels import Mask, Pixels, as_rgb, both
from chpdet_plugin.imagery.scene import RawScene, Size, Window

MAX_TURNED_PIXELS = 300_000_000  # an image with an EXIF orientation is held whole

_UPRIGHT = (False, False, False)
_ORIENTATIONS = {  # what stands an image upright, by its EXIF orientation
    str(tag): geometry.REORIENTATIONS[name]
    for tag, name in enumerate(("flip_x", "turn_180", "flip_y", "transpose", "turn_90", "transverse", "turn_270"), 2)
}


class RasterScene(RawScene):
    """An image file, stood upright as its EXIF orientation says, a folder with a file per band, or an open dataset."""

    def __init__(self, source: Source, bands: Sequence[int] | None = None, georeferenced: bool = False) -> None:
        super().__init__(path := name_of(source))
        paths: Sequence[Source] = [source] if isinstance(source, OpenDataset) else files_of_scene(Path(path))
        if len(paths) == 1 or (bands is not None and len(bands) == 1 and not is_folder(path)):
            paths = [source]
        elif bands is not None:
            if max(bands) > 3:
                raise ChpdetError(
                    f"{path}: its red, green and blue files count as bands 1, 2 and 3; choose among those"
                )
            paths = [paths[band - 1] for band in bands]
        with ExitStack() as handles:
            self._files = [handles.enter_context(closing(GdalFile(one, self.warn, georeferenced))) for one in paths]
            file, self._reduction = self._files[0], 1
            if any(other.size != file.size for other in self._files):
                raise ChpdetError(f"{path}: its band files differ in size; give the bands at one resolution")
            self.is_8_bit = all(other.is_8_bit for other in self._files)
            self._choose_bands(bands if paths == [source] else None)
            self._turn = _ORIENTATIONS.get(file.dataset.tags().get("EXIF_Orientation", "").strip())
            self.stored_size = file.size
            self.size = file.size[::-1] if self._turn and self._turn[0] else file.size
            if georeferenced:
                with file.sidecars() as described:
                    self.georeference = Georeference.of(described, self.stored_from_upright(), file.name, self.warn)
                self.time = file.time() or (iso_time(Path(file.name).name) if len(paths) > 1 else None)
            self._handles = handles.pop_all()

    def close(self) -> None:
        self._handles.close()

    def check_complete(self) -> None:
        """Raise if a file is cut short, by reading its last row as cheaply as the format allows."""
        for file in self._files:
            reduction = file.reduction_for(8) if file.dataset.driver == "JPEG" else 1
            width, height = file.size_at(reduction)
            row = 0 if file.dataset.driver == "BMP" else height - 1  # BMP is stored bottom up
            file.read(self._bands, (0, row, width, row + 1), reduction)

    def raw(self, window: Window) -> tuple[NDArray, Mask | None]:
        left, top, right, bottom = window
        return (self._upright[top:bottom, left:right], None) if self._turn else self._stored(window, 1)

    def _choose_bands(self, wanted: Sequence[int] | None) -> None:
        file = self._files[0]
        if len(self._files) > 1:
            self._bands, self.bands = [1], " ".join(Path(one.name).name for one in self._files)
            return
        if wanted is None:
            self._bands, reason = choose_bands(file.colours, file.described.descriptions, file.is_8_bit)
        else:
            self._bands, reason = checked_bands(self.name, file.dataset.count, wanted), "given"
        self.bands = f"{' '.join(map(str, self._bands))} ({reason})"

    def _stored(self, window: Window, reduction: int) -> tuple[NDArray, Mask | None]:
        parts, masks = zip(*(file.read(self._bands, window, reduction) for file in self._files), strict=True)
        return np.dstack(parts) if len(parts) > 1 else parts[0], reduce(both, masks)

    @cached_property
    def _upright(self) -> NDArray:
        if self.size[0] * self.size[1] > MAX_TURNED_PIXELS:
            raise ChpdetError(f"{self.name}: is too large to turn as its EXIF data asks; save it upright")
        values, mask = self._stored((0, 0, *self._files[0].size), 1)
        values = values if mask is None else values * mask[..., None]
        return geometry.reoriented(values, self._turn or _UPRIGHT)

    def stored_from_upright(self) -> NDArray:
        return geometry.undoing(self._turn or _UPRIGHT, self.size)

    def _level_for(self, size: Size) -> tuple[float, float]:
        wanted = 1 if self._turn else min(self.size[0] / size[0], self.size[1] / size[1])
        reductions = {file.reduction_for(wanted) for file in self._files}
        self._reduction = reductions.pop() if len(reductions) == 1 else 1
        if self._reduction == 1 or self._files[0].dataset.driver == "JPEG":  # it rounds up by adding pixels
            return self.size[0] / self._reduction, self.size[1] / self._reduction
        return self._files[0].size_at(self._reduction)

    def _rows(self, top: int, bottom: int) -> Pixels:
        width, height = self._files[0].size_at(self._reduction)
        if self._turn or (self._reduction == 1 and bottom - top < height):
            return super()._rows(top, bottom)
        values, mask = self._stored((0, top, width, bottom), self._reduction)
        if self.is_8_bit and len(values) == height and mask is None and "stretch" not in vars(self):
            # A small file that these pixels show to be well exposed need not be decoded a second time.
            strips = ((values[row : row + 4 * BLOCK_PX], None) for row in range(0, height, 4 * BLOCK_PX))
            if not fit_8_bit(strips, width * height):
                self.stretch = None
        return as_rgb(values, mask, self.stretch)
