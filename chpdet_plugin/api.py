"""The Python API: from a path or an array to ships."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from chpdet_plugin.errors import ChpdetError, ChpdetWarning, training_stack
from chpdet_plugin.files import BUNDLED_ONNX
from chpdet_plugin.scenes.onnx_model import load_onnx
from chpdet_plugin.scenes.raster import RasterScene
from chpdet_plugin.scenes.scene import ArrayScene, Scene, Size, check_size
from chpdet_plugin.scenes.search import Progress, TileModel, find_candidates, resize_matrix, select_ships
from chpdet_plugin.scenes.ships import Ship, describe_ships

__all__ = ["ChpdetError", "ChpdetWarning", "Detector", "Ship"]

MAX_ENLARGEMENT = 3  # beyond this a hull is a few blurred pixels wide, and enlarging adds nothing


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Detector:
    """Finds ships.

    Args:
        model: An exported `.onnx` file, or a checkpoint if the training stack is installed. By default,
            the bundled model.
        threads: For an ONNX model; by default, every core.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, threads: int | None = None) -> None:
        self.path = BUNDLED_ONNX if model is None else Path(model)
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
    ) -> list[Ship]:
        """The ships in an image, most certain first.

        Args:
            image: A file, or an (H, W) or (H, W, bands) array with red first.
            gsd: Metres per pixel. By default it comes from the georeferencing; with neither, the image is
                taken to be like the training images.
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
    ) -> list[Ship]:
        """As `detect`, for an open scene, calling `progress(done, total)` after each tile."""
        card, size = self.card, self._model_size(scene, gsd)
        score_thr = card.scene.score_thr if score_thr is None else float(score_thr)
        settings = replace(card.scene, score_floor=score_thr)
        model = TileModel(self._predict, card.classes, settings, card.max_per_tile, card.directed)
        found = select_ships(find_candidates(scene, size, model, progress), card.classes, settings)
        return describe_ships(found, card.classes, resize_matrix(size, scene.size), scene.georeference, gsd)

    def _model_size(self, scene: Scene, gsd: float | None) -> Size:
        """The scene's size in model pixels, which are square on the ground."""
        settings = self.card.scene
        if gsd:
            pixel_m = gsd, gsd
        elif scene.georeference:
            pixel_m = scene.georeference.pixel_size_m(scene.size[0] / 2, scene.size[1] / 2)
        else:
            return scene.scaled_size(settings.scale)
        if not min(pixel_m) > 0:
            raise ChpdetError(f"{scene.name}: its georeferencing gives its pixels no size; correct or remove it")
        model_gsd_m = settings.model_gsd_m
        if not model_gsd_m:
            message = "the model does not state its resolution (scene.gsd_m), so images are not rescaled to it"
            warnings.warn(message, ChpdetWarning, stacklevel=2)
            model_gsd_m = math.sqrt(math.prod(pixel_m)) / settings.scale
        elif max(pixel_m) > MAX_ENLARGEMENT * model_gsd_m:
            raise ChpdetError(
                f"{scene.name}: at {max(pixel_m):.3g} m per pixel it is too coarse for this model, which works at "
                f"{model_gsd_m:.3g} m and accepts up to {MAX_ENLARGEMENT * model_gsd_m:.3g} m; use finer imagery"
            )
        size = scene.scaled_size(pixel_m[0] / model_gsd_m, pixel_m[1] / model_gsd_m)
        check_size(f"{scene.name}, at the model's resolution", size)
        return size


def check_options(gsd: float | None, score_thr: float | None, bands: Sequence[int] | None = None) -> None:
    if gsd is not None and not (isinstance(gsd, Real) and 0 < float(gsd) < math.inf):
        raise ChpdetError(f"gsd is {gsd!r}; give the metres per pixel as one positive number")
    if score_thr is not None and not (isinstance(score_thr, Real) and 0 <= float(score_thr) <= 1):
        raise ChpdetError(f"the score threshold is {score_thr!r}; give a number from 0 to 1")
    if bands is not None and not (
        np.shape(bands) in ((1,), (3,)) and all(isinstance(band, Integral) and band >= 1 for band in bands)
    ):
        raise ChpdetError(f"bands is {bands!r}; list one band, or red, green and blue, counted from 1")
