"""Time and peak memory of `chpdet detect` on GeoTIFFs filled with HRSC2016 imagery. Needs 3.5 GB of disk."""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from common import CHPDET, measure, val_images
from PIL import Image
from rasterio.windows import Window

from chpdet_plugin.evaluation.report import markdown_table

PATCH = (1024, 768)


def write_scene(path: Path, side: int) -> None:
    sources = [Image.open(image) for image in val_images()]
    patches = itertools.cycle(
        np.asarray(source.crop((0, 0, *PATCH))).transpose(2, 0, 1)
        for source in sources
        if source.width >= PATCH[0] and source.height >= PATCH[1]
    )
    place = dict(crs="EPSG:32611", transform=rasterio.Affine(0.45, 0, 480_000, 0, -0.45, 3_620_000))
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", tiled=True, bigtiff="yes", **place) as file:
        for top, left in itertools.product(range(0, side, PATCH[1]), range(0, side, PATCH[0])):
            patch = next(patches)[:, : side - top, : side - left]
            file.write(patch, window=Window(left, top, patch.shape[2], patch.shape[1]))


def main(sides: list[int]) -> None:
    rows = []
    for side in sides:
        with tempfile.TemporaryDirectory() as scratch:
            write_scene(Path(scratch, "scene.tif"), side)
            seconds, megabytes = measure([*CHPDET, "detect", Path(scratch, "scene.tif"), "--out", scratch])
            ships = len(Path(scratch, "detections.csv").read_text().splitlines()) - 1
        rows.append([side, ships, seconds, seconds / side**2 * 1e9, round(megabytes)])
    print(markdown_table(["side px", "ships", "seconds", "ms per megapixel", "peak MB"], rows))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [10_000, 32_000])
