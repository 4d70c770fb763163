"""The Python API: from a path or an array to ships."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from chpdet_plugin.errors import ChpdetError, ChpdetWarning, training_stack
from chpdet_plugin.files import BUNDLED_NAME, bundled_file
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import ArrayScene, Scene
from chpdet_plugin.inference.onnx_model import load_onnx
from chpdet_plugin.inference.plan import plan_search
from chpdet_plugin.inference.search import Progress, TileModel, find_ships, resize_matrix
from chpdet_plugin.inference.ships import Ship, Ships, describe_ships

__all__ = ["ChpdetError", "ChpdetWarning", "Detector", "Ship"]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Detector:
    """Finds ships.

    Args:
        model: An exported `.onnx` file, or a checkpoint if the training stack is installed. By default,
            the bundled model; "bundled:hrsc" is the one for naval harbours alone.
        threads: For an ONNX model; by default, every core.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, threads: int | None = None) -> None:
        self.path = bundled_file(BUNDLED_NAME if model is None else model, ".onnx") or Path(model or "")
        if not self.path.is_file():
            raise ChpdetError(f"{model}: no such model; give an .onnx file or a checkpoint")
        if self.path.suffix.lower() == ".onnx":
            self._predict, self.card = load_onnx(self.path, threads or usable_cores())
        else:
            with training_stack(f"{model} is not an .onnx file, and a checkpoint"):
                from chpdet_plugin.engine.trained import load_for_detection
            self._predict, self.card = load_for_detection(self.path)

    def detect(
        self,
        image: str | os.PathLike[str] | np.ndarray,
        *,
        gsd: float | None = None,
        score_thr: float | None = None,
        bands: Sequence[int] | None = None,
    ) -> Ships:
        """The ships in an image, most certain first.

        Args:
            image: A file, or an (H, W) or (H, W, bands) array with red first.
            gsd: Metres per pixel. By default it comes from the georeferencing. The bundled model needs
                neither; one without levels then takes the image to be like those it was trained on.
            score_thr: The lowest score to keep; by default, the model's own.
            bands: One band, or red, green and blue, counted from 1.
        """
        check_options(gsd, score_thr, bands)
        if isinstance(image, np.ndarray):
            return self.detect_scene(ArrayScene(image, bands), gsd, score_thr)
        if not isinstance(image, str | os.PathLike):
            raise ChpdetError(f"cannot search a {type(image).__name__}; pass a path or a NumPy array")
        with RasterScene(os.fspath(image), bands, georeferenced=True) as scene:
            return self.detect_scene(scene, gsd, score_thr)

    def detect_scene(
        self, scene: Scene, gsd: float | None = None, score_thr: float | None = None, progress: Progress | None = None
    ) -> Ships:
        """As `detect`, for an open scene, calling `progress(done, total)` after each tile."""
        card, plan = self.card, plan_search(scene, self.card.scene, gsd)
        settings = replace(card.scene, score_floor=card.scene.score_thr if score_thr is None else float(score_thr))
        model = TileModel(self._predict, card.classes, settings, card.max_per_tile, card.directed)
        found = find_ships(scene, plan, model, progress)
        ships = describe_ships(found, card.classes, resize_matrix(plan.size, scene.size), scene.georeference, gsd)
        return Ships(ships, plan)


def check_options(gsd: float | None, score_thr: float | None, bands: Sequence[int] | None = None) -> None:
    if gsd is not None and not (isinstance(gsd, Real) and 0 < float(gsd) < math.inf):
        raise ChpdetError(f"gsd is {gsd!r}; give the metres per pixel as one positive number")
    if score_thr is not None and not (isinstance(score_thr, Real) and 0 <= float(score_thr) <= 1):
        raise ChpdetError(f"the score threshold is {score_thr!r}; give a number from 0 to 1")
    if bands is not None and not (
        np.shape(bands) in ((1,), (3,)) and all(isinstance(band, Integral) and band >= 1 for band in bands)
    ):
        raise ChpdetError(f"bands is {bands!r}; list one band, or red, green and blue, counted from 1")
