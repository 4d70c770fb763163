"""The Python API: from an image to ships."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.cores import usable_cores
from chpdet_plugin.errors import ChpdetError, ChpdetWarning, training_stack
from chpdet_plugin.files import BUNDLED_NAME, bundled_file, is_file
from chpdet_plugin.imagery.area import Area
from chpdet_plugin.imagery.scene import CroppedScene, RawScene
from chpdet_plugin.inference.onnx_model import load_onnx
from chpdet_plugin.inference.plan import pixel_size_m, plan_search
from chpdet_plugin.inference.search import Progress, TileModel, find_ships, resize_matrix
from chpdet_plugin.inference.ships import Ship, Ships, describe_ships
from chpdet_plugin.inference.sources import ImageSource, open_scene, preview_of

__all__ = ["ChpdetError", "ChpdetWarning", "Detector", "Ship"]

OUTSIDE_AREA = "lies outside the area of interest, so nothing was searched"


class Detector:
    """Finds ships.

    Args:
        model: An exported `.onnx` file, or a checkpoint if the training stack is installed. By default,
            the bundled model; "bundled:hrsc" is the one for naval harbours alone.
        threads: By default, every core that this process may use.
        device: Such as "cpu" or "cuda". By default the CPU, but for a checkpoint a GPU if there is one.
    """

    def __init__(
        self, model: str | os.PathLike[str] | None = None, threads: int | None = None, device: str | None = None
    ) -> None:
        self.path = bundled_file(BUNDLED_NAME if model is None else model, ".onnx") or Path(model or "")
        if not is_file(self.path):
            raise ChpdetError(f"{model}: no such model; give an .onnx file, a checkpoint, bundled or bundled:hrsc")
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise ChpdetError(f"threads is {threads!r}; give a whole number from 1")
        if self.path.suffix.lower() == ".onnx":
            self._predict, self.card = load_onnx(self.path, int(threads or usable_cores()), device or "cpu")
        else:
            with training_stack(f"{model} is not an .onnx file, and a checkpoint"):
                from chpdet_plugin.engine.trained import load_for_detection
            self._predict, self.card = load_for_detection(self.path, threads, device)

    def detect(
        self,
        image: ImageSource,
        *,
        gsd: float | None = None,
        score_thr: float | None = None,
        bands: Sequence[int] | None = None,
        aoi: str | os.PathLike[str] | None = None,
        min_length: float | None = None,
    ) -> Ships:
        """The ships in an image, most certain first, as a list that also has `min_length_m` and `min_length_px`.

        Args:
            image: A file, a folder with a file per band, an open rasterio dataset, a PIL image, or an (H, W) or
                (H, W, bands) array with red first.
            gsd: Metres per pixel. By default it comes from the georeferencing. The bundled model needs
                neither; one without levels then takes the image to be like those it was trained on.
            score_thr: The lowest score to keep; by default, the model's own.
            bands: One band, or red, green and blue, counted from 1.
            aoi: A GeoJSON file. Only ships whose centre lies in its polygons are kept.
            min_length: In metres. Shorter vessels are left out.
        """
        check_options(gsd, score_thr, bands, min_length)
        area = Area(os.fspath(aoi)) if aoi else None
        with open_scene(image, bands) as scene:
            ships = self.detect_scene(scene, gsd, score_thr, area=area, min_length=min_length)
            ships.preview = preview_of(image, scene, bands)
        return ships

    def detect_scene(
        self,
        scene: RawScene,
        gsd: float | None = None,
        score_thr: float | None = None,
        progress: Progress | None = None,
        area: Area | None = None,
        min_length: float | None = None,
    ) -> Ships:
        """As `detect`, for an open scene, calling `progress(done, total)` after each tile."""
        card, pixel_m = self.card, pixel_size_m(scene, gsd)
        settings = replace(card.scene, score_floor=card.scene.score_thr if score_thr is None else float(score_thr))
        model = TileModel(self._predict, card.classes, settings, card.max_per_tile, card.directed)
        whole = plan_search(scene, settings, pixel_m)
        if min_length and not whole.gsd_m:
            raise ChpdetError(f"{scene.name}: has no known scale, which a least length in metres needs; give --gsd")

        ships = []
        for part, origin in _parts(scene, area, settings.max_length_m / 2 / (whole.gsd_m or 1)):
            plan = plan_search(part, settings, pixel_m)
            scene_from_model = geometry.translation(*origin) @ resize_matrix(plan.size, part.size)
            found = find_ships(part, plan, model, progress)
            ships += describe_ships(found, card.classes, scene_from_model, scene.georeference, gsd, scene.time)
        if area:
            inside = area.contains(np.array([(ship.lon, ship.lat) for ship in ships]))
            ships = sorted(compress(ships, inside), key=lambda ship: -ship.score)
        if min_length and whole.gsd_m:
            ships = [ship for ship in ships if (ship.length_m or 0) >= min_length]
            return Ships(ships, scene.size, max(whole.min_length_px, min_length / whole.gsd_m), whole.gsd_m)
        return Ships(ships, scene.size, whole.min_length_px, whole.gsd_m)


def _parts(scene: RawScene, area: Area | None, margin_px: float) -> list[tuple[RawScene, tuple[int, int]]]:
    """What is to be searched, each with its origin in the scene."""
    if not area:
        return [(scene, (0, 0))]
    if not scene.georeference:
        raise ChpdetError(f"{scene.name}: is not georeferenced, so an area cannot be placed on it; leave out --aoi")
    if not (windows := area.windows(scene.georeference, scene.size, margin_px)):
        scene.warn(OUTSIDE_AREA)
    return [(scene if part == (0, 0, *scene.size) else CroppedScene(scene, part), part[:2]) for part in windows]


def check_options(
    gsd: float | None, score_thr: float | None, bands: Sequence[int] | None = None, min_length: float | None = None
) -> None:
    if gsd is not None and not (isinstance(gsd, Real) and 0 < float(gsd) < math.inf):
        raise ChpdetError(f"gsd is {gsd!r}; give the metres per pixel as one positive number")
    if min_length is not None and not (isinstance(min_length, Real) and 0 <= float(min_length) < math.inf):
        raise ChpdetError(f"the least length is {min_length!r}; give it in metres, as one positive number")
    if score_thr is not None and not (isinstance(score_thr, Real) and 0 <= float(score_thr) <= 1):
        raise ChpdetError(f"the score threshold is {score_thr!r}; give a number from 0 to 1")
    if bands is not None and not (
        np.shape(bands) in ((1,), (3,)) and all(isinstance(band, Integral) and band >= 1 for band in bands)
    ):
        raise ChpdetError(f"bands is {bands!r}; list one band, or red, green and blue, counted from 1")
