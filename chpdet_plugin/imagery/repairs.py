"""Ordinary files that GDAL refuses or is slow on, as temporary copies that it reads well."""

import glob
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file

LONGEST_GDAL_BMP_HEADER = 64  # bytes; image editors write the longer V4 and V5 ones
LARGE_INTERLACED_PIXELS = 25_000_000  # past about this, GDAL decodes the whole PNG again for each part of it
MAX_STRAY_BYTES = 1 << 16
_START_OF_SCAN, _BASELINE_FRAME = 0xDA, 0xC0
_BASELINE_SCAN = bytes([0, 63, 0])  # all coefficients, in one pass


@contextmanager
def readable_by_gdal(path: Path, name: str) -> Iterator[Path]:
    """`path` itself, or a copy under the same name, beside copies of its sidecars."""
    if not (repair := _repair_for(path, name)):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="chpdet-") as folder:
        repair(Path(folder, path.name))
        for sidecar in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            if sidecar.suffix.lower().endswith(("w", ".wld", ".xml")) and is_file(sidecar) and sidecar != path:
                shutil.copyfile(sidecar, Path(folder, sidecar.name))
        yield Path(folder, path.name)


def _repair_for(path: Path, name: str) -> Callable[[Path], None] | None:
    with path.open("rb") as file:
        start = file.read(256).ljust(32)
        if b"<VRTDataset" in start:
            raise ChpdetError(f"{name}: is a VRT, which can point at any file or URL; give its tiles, with --mosaic")
        if start.startswith(b"BM") and int.from_bytes(start[14:18], "little") > LONGEST_GDAL_BMP_HEADER:
            return partial(_as_tiff, path, name, "BMP")
        if start.startswith(b"\x89PNG"):
            width, height, bits, interlaced = struct.unpack(">IIB3xB", start[16:29])
            if interlaced and bits == 8 and width * height > LARGE_INTERLACED_PIXELS:
                return partial(_as_tiff, path, name, "PNG")
        if start.startswith(b"\xff\xd8") and (header := _mended_jpeg_header(file)):
            return partial(_with_header, path, header, file.tell())
    return None


def _as_tiff(path: Path, name: str, kind: str, copy: Path) -> None:
    try:
        with Image.open(path, formats=[kind]) as picture:
            picture.load()
    except Image.DecompressionBombError:
        raise ChpdetError(f"{name}: is too large for this kind of {kind}; export it as a TIFF") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ChpdetError(f"{name}: is not a whole {kind} image ({error}); copy it again") from None
    (picture.convert("RGBA") if picture.has_transparency_data else picture).save(copy, "TIFF", compression="raw")


def _mended_jpeg_header(file: BinaryIO) -> bytes | None:
    """All up to the pixels, if it has a harmless fault. libjpeg warns of those just as of lost pixels."""
    file.seek(2)
    header, strays, is_baseline = b"\xff\xd8", 0, False
    while len(start := file.read(4)) == 4 and strays < MAX_STRAY_BYTES:
        if start[0] != 0xFF or start[1] in (0, 0xFF):
            strays += 1
            file.seek(-3, 1)
        elif start[1] == _START_OF_SCAN:
            scan = start + file.read(max(int.from_bytes(start[2:], "big") - 2, 0))
            mended = scan[:-3] + _BASELINE_SCAN if is_baseline else scan  # some cameras write zeros there
            return header + mended if strays or mended != scan else None
        else:
            is_baseline |= start[1] == _BASELINE_FRAME
            header += start + file.read(max(int.from_bytes(start[2:], "big") - 2, 0))
    return None


def _with_header(path: Path, header: bytes, rest_from: int, copy: Path) -> None:
    with path.open("rb") as source, copy.open("wb") as target:
        source.seek(rest_from)
        target.write(header)
        shutil.copyfileobj(source, target)
