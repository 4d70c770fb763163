"""BMP files with a V4 or V5 header, which image editors write and GDAL does not recognise."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from chpdet_plugin.errors import ChpdetError

LONGEST_GDAL_HEADER = 64  # bytes
SIDECAR_SUFFIXES = (".bpw", ".bmpw", ".wld", ".xml")


@contextmanager
def readable_by_gdal(path: Path, name: str) -> Iterator[Path]:
    """`path` itself, or a TIFF copy under the same name, beside copies of its georeferencing sidecars."""
    with path.open("rb") as file:
        start = file.read(18)
    if start[:2] != b"BM" or int.from_bytes(start[14:], "little") <= LONGEST_GDAL_HEADER:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="chpdet-bmp-") as folder:
        try:
            with Image.open(path, formats=["BMP"]) as picture:
                picture.load()
        except Image.DecompressionBombError:
            raise ChpdetError(f"{name}: is too large for this kind of BMP; export it as a TIFF") from None
        except (OSError, ValueError) as error:
            raise ChpdetError(f"{name}: is not a whole BMP image ({error}); copy it again") from None
        picture.save(Path(folder, path.name), "TIFF", compression="raw")
        for sidecar in path.parent.glob(f"{glob.escape(path.stem)}.*"):
            if sidecar.suffix.lower() in SIDECAR_SUFFIXES:
                shutil.copyfile(sidecar, Path(folder, sidecar.name))
        yield Path(folder, path.name)
