"""Image files, through rasterio. Training, testing and `detect` all read pixels here."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.pixels import Pixels, Stretch, as_rgb, fit_stretch
from chpdet_plugin.imagery.repairs import readable_by_gdal
from chpdet_plugin.imagery.scene import Scene, Size, check_size, choose_bands

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
DRIVERS = ["GTiff", "JPEG", "PNG", "BMP"]  # others, such as VRT, can point at any file or URL
MAX_TURNED_PIXELS = 300_000_000  # an image with an EXIF orientation is held whole
MAX_BLOCK_BYTES = 2 << 30

# Overview and mask sidecars can be in any format, so pixels are read with the folder hidden.
_PIXEL_OPTIONS = dict(
    GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR",
    GDAL_PAM_ENABLED=False,
    GDAL_ERROR_ON_LIBJPEG_WARNING=True,  # else a truncated JPEG reads as half grey
    GDAL_PNG_WHOLE_IMAGE_OPTIM=False,  # that path does not notice a truncated PNG
    GDAL_CACHEMAX=128 << 20,
)
_SIDECAR_OPTIONS = dict(GDAL_DISABLE_READDIR_ON_OPEN="FALSE", GDAL_PAM_ENABLED=True)
# EXIF orientation: whether to swap the axes, then mirror x, then mirror y, to stand the image upright.
_ORIENTATIONS = {
    "2": (False, True, False),
    "3": (False, True, True),
    "4": (False, False, True),
    "5": (True, False, False),
    "6": (True, True, False),
    "7": (True, True, True),
    "8": (True, False, True),
}

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="chpdet_plugin|rasterio")


class RasterScene(Scene):
    """A JPEG, PNG, BMP or TIFF file, stood upright as its EXIF orientation says. Use it in a `with` block."""

    _turned: Pixels  # the whole upright image, if EXIF asks for a turn

    def __init__(self, path: str | Path, bands: Sequence[int] | None = None, georeferenced: bool = False) -> None:
        self.name, self._path = str(path), Path(path).absolute()
        if not self._path.is_file():
            raise ChpdetError(f"{path}: is not a file; check the path")
        with self._gdal(_PIXEL_OPTIONS), ExitStack() as handles:
            self._path = handles.enter_context(readable_by_gdal(self._path, self.name))
            self._file = self._level = file = handles.enter_context(self._open())
            check_size(self.name, (file.width, file.height))
            self._check_supported()
            colours = list(file.colorinterp)
            rgb = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
            if bands is None and set(rgb) <= set(colours):
                bands = [colours.index(colour) + 1 for colour in rgb]
            self._bands = choose_bands(self.name, file.count, bands)
            self._palette = _palette(file) if colours[0] == ColorInterp.palette else None
            self._nodata = file.nodata
            self._stretch: Stretch | None = None
            self._turn = _ORIENTATIONS.get(file.tags().get("EXIF_Orientation", "").strip())
            self.size = self._upright((file.width, file.height))
            self._masked = self._has_mask()
            if georeferenced:
                with self._gdal(_SIDECAR_OPTIONS), self._open() as described:
                    self.georeference = Georeference.of(described, self._stored_from_upright(), self.name)
            self._handles = handles.pop_all()

    def __enter__(self) -> "RasterScene":
        return self

    def __exit__(self, *exception: object) -> None:
        self._handles.close()

    def check_complete(self) -> None:
        """Raise if the file is cut short, by reading its last row as cheaply as the format allows."""
        self._choose_level((1, 1) if self._file.driver == "JPEG" else self.size)
        with self._gdal(_PIXEL_OPTIONS):
            row = 0 if self._file.driver == "BMP" else self._level.height - 1  # BMP is stored bottom up
            self._level.read(self._bands, window=Window(0, row, self._level.width, 1))

    def _open(self, **options: Any) -> DatasetReader:
        return DatasetReader(str(self._path), driver=DRIVERS, **options)

    @contextmanager
    def _gdal(self, options: dict[str, Any]) -> Iterator[None]:
        try:
            with rasterio.Env(**options):
                yield
        except UnicodeEncodeError:
            raise ChpdetError(f"{self.name}: its path is not valid UTF-8; rename it") from None
        except (RasterioError, rasterio._err.CPLE_BaseError, UnicodeError) as error:
            raise ChpdetError(
                f"{self.name}: is not a whole JPEG, PNG, BMP or TIFF image ({_first_cause(error)}); "
                "copy it again, or export it as one of those"
            ) from None

    def _check_supported(self) -> None:
        file = self._file
        if file.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            raise ChpdetError(f"{self.name}: refers to another file for its overviews; export it again without")
        if not file.count or "complex" in file.dtypes[0]:
            raise ChpdetError(f"{self.name}: holds no real-valued bands; export it as an optical image")
        if math.prod(file.block_shapes[0]) * file.count * np.dtype(file.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
            raise ChpdetError(f"{self.name}: is stored in blocks of over 2 GB; export it as a tiled GeoTIFF")

    def _upright(self, size: Size) -> Size:
        return (size[1], size[0]) if self._turn and self._turn[0] else size

    def _stored_from_upright(self) -> NDArray:
        swap, *mirrors = self._turn or (False, False, False)
        matrix = np.eye(3)
        for axis in np.flatnonzero(mirrors):
            matrix[axis, axis], matrix[axis, 2] = -1, self.size[axis]
        return matrix[[1, 0, 2]] if swap else matrix

    def _choose_level(self, size: Size) -> int:
        """Switch to the smallest overview that is at least `size`, and return its reduction."""
        reduction = min(self.size[0] / size[0], self.size[1] / size[1])
        with self._gdal(_PIXEL_OPTIONS):
            usable = [(f, index) for index, f in enumerate(self._file.overviews(1)) if f <= reduction]
            factor, index = max(usable, default=(1, None))
            self._level = self._handles.enter_context(self._open(overview_level=index)) if usable else self._file
        return factor

    def _level_for(self, size: Size) -> tuple[float, float]:
        is_8_bit = self._file.dtypes[0] == "uint8" and self._file.tags(1, "IMAGE_STRUCTURE").get("NBITS", "8") == "8"
        if not is_8_bit and self._stretch is None and self._palette is None:
            sample, mask = self._read(self._file, None, self._sample_shape())
            sample = sample if mask is None else sample * (mask != 0)[..., None]
            self._stretch, self._nodata = fit_stretch(sample, self._nodata)
        factor = self._choose_level(self.size if self._turn else size)
        if self._turn:
            if self._level.width * self._level.height > MAX_TURNED_PIXELS:
                raise ChpdetError(f"{self.name}: is too large to turn as its EXIF data asks; save it upright")
            swap, mirror_x, mirror_y = self._turn
            whole = self._stored_rows(0, self._level.height)
            whole = whole.swapaxes(0, 1) if swap else whole
            self._turned = whole[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
        if self._file.driver == "JPEG":  # its overviews round up by adding pixels, not by stretching
            return self.size[0] / factor, self.size[1] / factor
        return self._upright((self._level.width, self._level.height))

    def _rows(self, top: int, bottom: int) -> Pixels:
        return self._turned[top:bottom] if self._turn else self._stored_rows(top, bottom)

    def _stored_rows(self, top: int, bottom: int) -> Pixels:
        window = Window(0, top, self._level.width, bottom - top)
        values, mask = self._read(self._level, window, (bottom - top, self._level.width))
        if self._palette is not None:
            return self._palette[values[..., 0]]
        return as_rgb(values, self._stretch, self._nodata, mask)

    def _read(self, level: DatasetReader, window: Window | None, shape: tuple[int, int]) -> tuple[NDArray, Any]:
        values = np.empty((*shape, len(self._bands)), level.dtypes[0])
        with self._gdal(_PIXEL_OPTIONS):
            level.read(self._bands, window=window, out=values.transpose(2, 0, 1))
            return values, level.read_masks(1, window=window, out_shape=shape) if self._masked else None

    def _sample_shape(self) -> tuple[int, int]:
        return -(-self._file.height // self.sample_step()), -(-self._file.width // self.sample_step())

    def _has_mask(self) -> bool:
        """GDAL tags any fourth 8-bit band as alpha, also near infrared. True alpha is mostly all or nothing."""
        flags = self._file.mask_flag_enums[0]
        if MaskFlags.alpha not in flags or self._file.driver != "GTiff":
            return MaskFlags.per_dataset in flags
        alpha = self._file.read_masks(1, out_shape=self._sample_shape())
        return bool(2 * (alpha == 255).sum() > (alpha > 0).sum())


def _palette(file: DatasetReader) -> Pixels:
    table = np.zeros((1 << 16, 3), np.uint8)
    for index, (*colour, alpha) in file.colormap(1).items():
        table[index] = colour if alpha and index != file.nodata else 0
    return table


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).split(" (this error")[0].strip()
