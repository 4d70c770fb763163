"""One image file in GDAL, opened so that nothing in it can lead to another file or a URL."""

import math
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio._io import DatasetReaderBase as OpenDataset  # also of writers and of WarpedVRT
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.env import PROJDataFinder, set_proj_data_search_path
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file
from chpdet_plugin.imagery.pixels import Mask, Pixels, both, clear_of
from chpdet_plugin.imagery.repairs import readable_by_gdal
from chpdet_plugin.imagery.scene import Window, check_size

FORMATS = "JPEG, PNG, BMP, TIFF, JPEG 2000, NITF or WebP"
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".jp2", ".j2k", ".ntf", ".nitf", ".webp")
# What `detect` and `review` draw, which must never be taken for imagery.
OUR_PICTURE = re.compile(r"(\.ships|^ship-[0-9a-f]{12})(\.kept-\d+)?\.jpg$")
DRIVERS = ["GTiff", "JPEG", "PNG", "BMP", "JP2OpenJPEG", "NITF", "WEBP"]  # others can point at any file or URL
MAX_BLOCK_BYTES = 2 << 30
MAX_PAGES = 64
CACHE_BYTES = 128 << 20
SAMPLE_SIDE_PX = 512

type Source = str | Path | OpenDataset

# Overview and mask sidecars can be in any format, so pixels are read with the folder hidden.
_PIXEL_OPTIONS = dict(
    GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR",
    GDAL_PAM_ENABLED=False,
    GDAL_ERROR_ON_LIBJPEG_WARNING=True,  # else a truncated JPEG reads as half grey
    GDAL_PNG_WHOLE_IMAGE_OPTIM=False,  # that path does not notice a truncated PNG
    GDAL_CACHEMAX=CACHE_BYTES,
)
_SIDECAR_OPTIONS = dict(GDAL_DISABLE_READDIR_ON_OPEN="FALSE", GDAL_PAM_ENABLED=True)
_TIME_TAGS = ("ACQUISITIONDATETIME", "NITF_IDATIM", "EXIF_DateTimeOriginal", "TIFFTAG_DATETIME")  # surest first

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="chpdet_plugin|rasterio")


def _use_own_proj_data() -> None:
    """rasterio obeys PROJ_DATA, which often names another program's database, of a version that it cannot read."""
    if own := PROJDataFinder().search_wheel():
        for variable in os.environ.keys() & {"PROJ_DATA", "PROJ_LIB"}:
            os.putenv(variable, os.environ.pop(variable))  # hidden from Python, but still passed on to programs
        set_proj_data_search_path(own)


_use_own_proj_data()


def name_of(source: Source) -> str:
    return source.name if isinstance(source, OpenDataset) else str(source)


class GdalFile:
    """`dataset` gives the pixels. `described` also knows what the sidecars say, and is never asked for pixels."""

    def __init__(self, source: Source, warn: Callable[[str], None], georeferenced: bool = False) -> None:
        """A dataset that the caller has opened is read as it is, and left open."""
        self.name, self._page, self._is_borrowed = name_of(source), "", isinstance(source, OpenDataset)
        with self._gdal(), ExitStack() as handles:
            if isinstance(source, OpenDataset):
                if source.closed or source.mode == "w":
                    raise ChpdetError(f"{self.name}: is not open for reading; pass it inside its `with` block")
                self.dataset = source
            else:
                self._open_file(Path(source), handles, warn)
            self.described, self.size = self.dataset, (self.dataset.width, self.dataset.height)
            self._check_supported()
            self.colours = [colour.name for colour in self.dataset.colorinterp]
            if not self._is_borrowed and (georeferenced or os.path.exists(f"{source}.aux.xml")):
                with self._gdal(_SIDECAR_OPTIONS):
                    self.described = handles.enter_context(self._open())
                with suppress(rasterio._err.CPLE_BaseError):  # left over from a sidecar whose CRS is unusable
                    self.colours = [colour.name for colour in self.described.colorinterp]
            self._palette = _palette(self.dataset) if self.dataset.colorinterp[0] == ColorInterp.palette else None
            bits = self.dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS", "8")
            self.is_8_bit = (self.dataset.dtypes[0] == "uint8" and bits == "8") or self._palette is not None
            self._is_negative = (
                "MINISWHITE" in self.dataset.tags(ns="IMAGE_STRUCTURE") and "int" in self.dataset.dtypes[0]
            )
            self._alpha = self._alpha_band()
            self._has_mask = self.dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
            self._levels = {1: self.dataset}
            self._ahead: tuple[Any, int, NDArray] = (None, 0, np.zeros(0))
            self._handles = handles.pop_all()

    def close(self) -> None:
        self._handles.close()

    @contextmanager
    def sidecars(self) -> Iterator[DatasetReader]:
        """GDAL looks for a world file or RPCs only when it is asked for them."""
        with self._gdal(_SIDECAR_OPTIONS):
            yield self.described

    def time(self) -> str | None:
        """When the file says that it was taken."""
        with self.sidecars() as described:
            tags = described.tags() | described.tags(ns="IMAGERY")
        return next(filter(None, (iso_time(tags.get(tag, "")) for tag in _TIME_TAGS)), None)

    def reduction_for(self, wanted: float) -> int:
        """That of the smallest stored resolution that is reduced by `wanted` at most."""
        with self._gdal():
            factors = self.dataset.overviews(1) if wanted >= 2 and not self._is_borrowed else []
            if self.dataset.driver == "JPEG":  # after the halvings that libjpeg can decode comes the EXIF thumbnail
                factors = factors[: sum(max(self.size) >= 256 << step for step in range(3))]
            factor = max([1, *(factor for factor in factors if factor <= wanted)])
            if factor not in self._levels:
                self._levels[factor] = self._handles.enter_context(self._open(overview_level=factors.index(factor)))
        return factor

    def size_at(self, reduction: int) -> tuple[int, int]:
        return self._levels[reduction].width, self._levels[reduction].height

    def read(self, bands: Sequence[int], window: Window, reduction: int = 1) -> tuple[NDArray, Mask | None]:
        """(H, W, bands) values and their mask. `window` is in the pixels of that reduction."""
        level, mask = self._levels[reduction], None
        with self._gdal():
            values = self._values(level, list(bands), window)
            if self._palette is not None:
                return self._palette[values[..., 0]], None
            # GDAL's own mask would take only one of these three.
            if self._alpha:
                mask = level.read(self._alpha, window=_ranges(window)) > 0
            if self._has_mask:
                mask = both(mask, level.read_masks(1, window=_ranges(window)) > 0)
        if self.described.nodata is not None:
            mask = both(mask, clear_of(values, self.described.nodata))
        return np.invert(values) if self._is_negative else values, mask

    def _values(self, level: DatasetReader, bands: list[int], window: Window) -> NDArray:
        """A row of blocks that outgrows GDAL's cache is read whole and kept, or each strip would decode it again."""
        left, top, right, bottom = window
        block_rows, kind = level.block_shapes[0][0], np.dtype(level.dtypes[0])
        row_bytes = block_rows * (right - left) * level.count * kind.itemsize
        key, (held_key, held_top, held) = (level, bands, left, right), self._ahead
        kept = held[top - held_top :] if key == held_key and held_top <= top else held[:0]
        if len(kept) >= bottom - top:
            return kept[: bottom - top]
        reads_ahead = 0.7 * CACHE_BYTES < row_bytes < 5 * CACHE_BYTES
        end = min(-(-bottom // block_rows) * block_rows, level.height) if reads_ahead else bottom
        kept, self._ahead = kept.copy(), (None, 0, np.zeros(0))
        del held
        values = np.empty((end - top, right - left, len(bands)), kind)
        values[: len(kept)] = kept if len(kept) else 0
        level.read(
            bands, window=_ranges((left, top + len(kept), right, end)), out=values[len(kept) :].transpose(2, 0, 1)
        )
        if reads_ahead:
            self._ahead = key, top, values
        return values[: bottom - top]

    def _open_file(self, path: Path, handles: ExitStack, warn: Callable[[str], None]) -> None:
        if not is_file(path):
            raise ChpdetError(f"{self.name}: is not a file; check the path")
        self._path = handles.enter_context(readable_by_gdal(path.absolute(), self.name))
        self.dataset = handles.enter_context(self._open())
        if self.dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            raise ChpdetError(f"{self.name}: refers to another file for its overviews; export it again without")
        self._choose_page(handles, warn)

    def _open(self, **options: Any) -> DatasetReader:
        return DatasetReader(f"{self._page}{self._path}", driver=DRIVERS, **options)

    @contextmanager
    def _gdal(self, options: dict[str, Any] = _PIXEL_OPTIONS) -> Iterator[None]:
        try:
            with rasterio.Env(**options):
                yield
        except UnicodeEncodeError:
            raise ChpdetError(f"{self.name}: its path is not valid UTF-8; rename it") from None
        except (RasterioError, rasterio._err.CPLE_BaseError, UnicodeError) as error:
            raise ChpdetError(
                f"{self.name}: is not a whole {FORMATS} image ({_first_cause(error)}); "
                "copy it again, or export it as one of those"
            ) from None

    def _choose_page(self, handles: ExitStack, warn: Callable[[str], None]) -> None:
        """The first of the largest, since a thumbnail may come before it."""
        first = self.dataset
        prefix = {"GTiff": "GTIFF_DIR:{}:", "NITF": "NITF_IM:{}:"}.get(first.driver)
        if not (prefix and (first.subdatasets or min(first.overviews(1), default=2) < 2)):
            return
        pages: dict[str, DatasetReader] = {}
        for number in count(1 if first.driver == "GTiff" else 0):
            self._page = prefix.format(number)
            try:
                pages[self._page] = handles.enter_context(self._open())
            except RasterioIOError:
                break
            if len(pages) == MAX_PAGES:
                break
        areas = [page.width * page.height for page in pages.values()]
        chosen = int(np.argmax(areas or [0]))
        self._page, self.dataset = list(pages.items())[chosen] if chosen else ("", first)
        others = [
            str(index + 1)
            for index, page in enumerate(pages.values())
            if index != chosen and areas[index] > 0.3 * areas[chosen] and page.count == self.dataset.count
        ]
        if others:
            warn(f"only page {chosen + 1} was searched, not {', '.join(others)}; save each as a file of its own")

    def _check_supported(self) -> None:
        file = self.dataset
        check_size(self.name, self.size)
        if not file.count or "complex" in file.dtypes[0]:
            raise ChpdetError(f"{self.name}: holds no real-valued bands; export it as an optical image")
        if math.prod(file.block_shapes[0]) * file.count * np.dtype(file.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
            raise ChpdetError(f"{self.name}: is stored in blocks of over 2 GB; export it as a tiled GeoTIFF")

    def _alpha_band(self) -> int | None:
        """GDAL tags any fourth 8-bit band as alpha, also near infrared. True alpha is mostly all or nothing."""
        if "alpha" not in self.colours:
            return None
        band = self.colours.index("alpha") + 1
        if self.dataset.driver in ("PNG", "WEBP"):
            return band
        alpha = self.dataset.read(band, out_shape=tuple(min(side, SAMPLE_SIDE_PX) for side in self.dataset.shape))
        return band if 2 * (alpha == max(alpha.max(), 255)).sum() >= (alpha > 0).sum() else None


def iso_time(text: str) -> str | None:
    """From the first year, month, day, hour, minute and second in a text, however they are punctuated."""
    found = re.search(
        r"(?<!\d)((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)?", text
    )
    try:
        return found and datetime(*map(int, found.groups()[:6])).isoformat() + (found[7] or "")  # type: ignore[arg-type]
    except ValueError:
        return None


def _ranges(window: Window) -> tuple[tuple[int, int], tuple[int, int]]:
    return (int(window[1]), int(window[3])), (int(window[0]), int(window[2]))


def _palette(file: DatasetReader) -> Pixels:
    table = np.zeros((1 << 16, 3), np.uint8)
    for index, (*colour, alpha) in file.colormap(1).items():
        table[index] = colour if alpha and index != file.nodata else 0
    return table


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).split(" (this error")[0].strip()
