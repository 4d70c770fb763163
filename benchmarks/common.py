"""What the benchmark scripts share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

DATA = Path(os.environ.get("CHPDET_DATA", "data")).absolute()
HRSC = DATA / "HRSC2016"
CHPDET = [sys.executable, "-m", "chpdet_plugin"]
MOSAIC_CELL = (1240, 850)  # holds the largest HRSC2016 image


def val_images() -> list[Path]:
    folder = HRSC / "FullDataSet" / "AllImages"
    return [next(folder.glob(f"{name}.*")) for name in (HRSC / "ImageSets" / "val.txt").read_text().split()]


def mosaic(images: list[Path], columns: int = 14) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """The images side by side at their own size, and where each starts."""
    width, height = MOSAIC_CELL
    scene = np.zeros((-(-len(images) // columns) * height, columns * width, 3), np.uint8)
    origins = [(index % columns * width, index // columns * height) for index in range(len(images))]
    for path, (left, top) in zip(images, origins, strict=True):
        pixels = np.asarray(Image.open(path))
        scene[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return scene, origins


def measure(command: list[object]) -> tuple[float, float]:
    """Wall seconds and peak megabytes of a command. A small parent in between keeps ours out of the peak."""
    parent = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    seconds, megabytes = subprocess.check_output([sys.executable, "-c", parent, *map(str, command)]).split()
    return float(seconds), float(megabytes)


class Stopwatch:
    """Adds up the time spent inside `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> Stopwatch:
        self._start = time.perf_counter()
        return self

    def __exit__(self, *exception: object) -> None:
        self.seconds += time.perf_counter() - self._start
