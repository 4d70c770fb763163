"""Decoded scenes on disk, so that a crop reads only its own pixels and workers share one copy."""

import hashlib
import os
import shutil
import tempfile
from multiprocessing.util import Finalize
from pathlib import Path

import numpy as np

from chpdet_plugin.files import is_present, whole_file
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.raster import RasterScene


class SceneCache:
    """Lives in the temporary folder, and is removed with the object that made it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="chpdet-scenes-"))
        # Unlike atexit, this does nothing in a forked worker.
        Finalize(self, shutil.rmtree, (self.folder, True), exitpriority=0)

    def read(self, image_path: str, scale: float) -> Pixels:
        """BGR, as MMDetection's transforms expect."""
        path = self.folder / f"{hashlib.sha1(os.fsencode(image_path)).hexdigest()}-{scale}.npy"
        if not is_present(path):
            with RasterScene(image_path) as scene, whole_file(path) as scratch, scratch.open("wb") as file:
                np.save(file, np.ascontiguousarray(scene.read(scene.scaled_size(scale))[..., ::-1]))
        return np.load(path, mmap_mode="r")
