"""Time and peak memory of `chpdet detect` on scenes filled with HRSC2016 imagery. Needs 3 GB of disk.

Arguments choose among the cases: large, tiles, formats and wide.
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import rasterio
import shapely
from common import CHPDET, Stopwatch, measure, val_images
from PIL import Image
from rasterio.windows import Window

from chpdet_plugin.evaluation.report import markdown_table

PATCH = (1024, 768)
FORMATS = {
    "GeoTIFF": ("tif", {}),
    "16-bit GeoTIFF": ("tif", dict(dtype="uint16")),
    "JPEG": ("jpg", dict(driver="JPEG")),
    "PNG": ("png", dict(driver="PNG", zlevel=1)),
    "JPEG 2000": ("jp2", dict(driver="JP2OpenJPEG", quality=10)),
    "NITF": ("ntf", dict(driver="NITF", crs=None)),
    "WebP": ("webp", dict(driver="WEBP", method=0)),
}


def placed(left: int = 0, top: int = 0) -> dict[str, object]:
    return dict(
        crs="EPSG:32611", transform=rasterio.Affine(0.45, 0, 480_000 + 0.45 * left, 0, -0.45, 3_620_000 - 0.45 * top)
    )


def patches(width: int, height: int) -> Iterator[tuple[int, int, np.ndarray]]:
    """Left, top and (3, H, W) pixels that fill a scene."""
    sources = [
        source for source in map(Image.open, val_images()) if source.width >= PATCH[0] and source.height >= PATCH[1]
    ]
    pixels = itertools.cycle(np.asarray(source.crop((0, 0, *PATCH))).transpose(2, 0, 1) for source in sources)
    for top, left in itertools.product(range(0, height, PATCH[1]), range(0, width, PATCH[0])):
        yield left, top, next(pixels)[:, : height - top, : width - left]


def write_scene(path: Path, width: int, height: int, **profile: object) -> Path:
    layout = {} if "driver" in profile else dict(driver="GTiff", tiled=True, bigtiff="yes")
    with rasterio.open(
        path, "w", width=width, height=height, count=3, **dict(dtype="uint8") | placed() | layout | profile
    ) as file:
        for left, top, patch in patches(width, height):
            file.write(patch.astype(file.dtypes[0]), window=Window(left, top, patch.shape[2], patch.shape[1]))
    return path


def detect(name: str, folder: str, *arguments: object) -> list[object]:
    out = tempfile.mkdtemp(dir=folder)
    seconds, megabytes = measure([*CHPDET, "detect", *arguments, "--no-draw", "--out", out])
    return [name, len(Path(out, "detections.csv").read_text().splitlines()) - 1, seconds, round(megabytes)]


def large(folder: str) -> Iterator[list[object]]:
    scene = write_scene(Path(folder, "scene.tif"), 30_000, 30_000)
    yield detect("30,000 px", folder, scene)
    square = shapely.box(*placed()["transform"] * (9000, 12_000), *placed()["transform"] * (12_000, 9000))
    crs = dict(type="name", properties=dict(name="EPSG:32611"))
    Path(folder, "area.geojson").write_text(json.dumps(square.__geo_interface__ | dict(crs=crs)))
    yield detect("1 % of it", folder, scene, "--aoi", Path(folder, "area.geojson"))


def tiles(folder: str) -> Iterator[list[object]]:
    for left, top, patch in patches(20 * PATCH[0], 20 * PATCH[1]):
        with rasterio.open(
            Path(folder, f"{top}_{left}.tif"), "w", "GTiff", *PATCH, 3, dtype="uint8", **placed(left, top)
        ) as file:
            file.write(patch)
    yield detect("400 tiles of 1024 x 768 px", folder, folder, "--mosaic")


def formats(folder: str) -> Iterator[list[object]]:
    for side, (name, (suffix, profile)) in itertools.product((1000, 10_000), FORMATS.items()):
        scene, decoding = write_scene(Path(folder, f"{side}.{suffix}"), side, side, **profile), Stopwatch()
        with decoding, rasterio.open(scene) as file:
            file.read()
        yield [*detect(f"{name}, {side:,} px", folder, scene, "--gsd", 0.45), decoding.seconds]


def wide(folder: str) -> Iterator[list[object]]:
    for name, layout in (("strips", dict(tiled=False)), ("tiles", dict(blockxsize=512, blockysize=512))):
        scene = write_scene(Path(folder, "wide.tif"), 100_000, 1024, dtype="uint16", compress="lzw", **layout)
        yield detect(f"100,000 x 1024 px, 16-bit LZW in {name}", folder, scene)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (large, tiles, formats, wide)}
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            rows = [[*row, np.nan][:5] for row in cases[name](scratch)]
        print(markdown_table([name, "ships", "seconds", "peak MB", "GDAL's decoding alone, s"], rows), flush=True)
