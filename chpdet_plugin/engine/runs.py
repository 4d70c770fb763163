"""A trained model of any kind with its test set, for comparing and inspecting."""

import hashlib
import math
import statistics
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmrotate.registry import DATASETS, MODELS

from chpdet_plugin.cores import ProgressBar
from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.datasets.wrappers import leaf_datasets
from chpdet_plugin.engine.checkpoint import (
    directed_classes,
    latest_checkpoint,
    load_all_weights,
    warn_of_another_scale,
)
from chpdet_plugin.engine.completion import complete
from chpdet_plugin.engine.config import blamed_on, load_config
from chpdet_plugin.engine.fitting import read_for_model
from chpdet_plugin.engine.idle_settings import values_named
from chpdet_plugin.engine.learning_curve import read_curve
from chpdet_plugin.engine.loops import search_test_scene
from chpdet_plugin.engine.preflight import require_consistent, require_runnable
from chpdet_plugin.engine.recipe import training_recipe
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.metric import scene_result
from chpdet_plugin.files import PACKAGE, is_folder, whole_file
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.search import TileModel, find_candidates, select_ships
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models.tile_model import tile_model


def find_runs(arguments: Sequence[str]) -> Iterator[tuple[str, Path, str]]:
    """Name, config and checkpoint for each work folder, or config followed by its checkpoint."""
    remaining = iter(arguments)
    for path in map(Path, remaining):
        if is_folder(path):
            configs, latest = list(path.glob("*.py")), latest_checkpoint(path)
            if len(configs) != 1 or not latest:
                held = f"{len(configs)} config(s) and {'a' if latest else 'no'} `last_checkpoint`"
                raise ChpdetError(
                    f"{path}: is not the work folder of one `mim train` run, as it holds {held}; give CONFIG CHECKPOINT"
                )
            yield path.absolute().name, configs[0], latest
        elif path.suffix != ".py":
            raise ChpdetError(
                f"{path}: is neither a work folder nor a config; check the path, and put a checkpoint after its config"
            )
        elif (checkpoint := next(remaining, ".py")).endswith(".py"):
            raise ChpdetError(f"{path}: has no checkpoint after it; give CONFIG CHECKPOINT")
        else:
            yield path.stem, path, checkpoint


def median_ms(work: Callable[[], object], warm_ups: int, min_runs: int, min_seconds: float = 0.7) -> float:
    times: list[float] = []
    while len(times) < warm_ups + min_runs or sum(times[warm_ups:]) < min_seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[warm_ups:])


def median_latency_ms(model: TileModel, tile: Pixels, min_score: float) -> float:
    """From pixels to boxes on the host."""
    network = model.settings.levels[-1].network if model.settings.levels else None  # it reads most of the pixels
    return median_ms(lambda: model.predict(tile, min_score, network), warm_ups=1, min_runs=3)


class Run:
    def __init__(self, config: str | Path, checkpoint: str, options: Sequence[str] = ()) -> None:
        self.cfg = load_config(config, options)
        require_runnable(self.cfg)
        complete(self.cfg)
        with blamed_on(config):
            self.dataset = DATASETS.build(self.cfg.test_dataloader.dataset)
            self.samples = [self.dataset[index]["data_samples"] for index in range(len(self.dataset))]
            self.detector = revert_sync_batchnorm(MODELS.build(self.cfg.model))
        require_consistent(self.cfg, self.dataset, training=False)
        self.classes, weights = self.dataset.metainfo["classes"], read_for_model(checkpoint, self.detector)
        load_all_weights(self.detector, weights, checkpoint, self.classes)
        self.detector.to(get_device()).eval()
        self.settings = SceneSettings.from_dict(self.cfg.get("scene"))
        warn_of_another_scale(weights, checkpoint, self.settings)
        self.steps, self.seed = weights["meta"].get("iter"), weights["meta"].get("seed")
        self.planned_steps = weights.get("message_hub", {}).get("runtime_info", {}).get("max_iters")
        self._trained_with = weights["meta"].get("cfg")
        self.curve = read_curve(Path(checkpoint).parent, self.steps or 0)
        self.model = tile_model(self.detector, self.classes, self.settings, directed_classes(weights))

    @cached_property
    def recipe(self) -> dict[str, object]:
        """How it was trained and is tested, but for the seed. Empty if the checkpoint does not tell."""
        if not self._trained_with or self.seed is None:
            return {}
        testing = self.cfg.model, self.settings, self.cfg.test_dataloader
        return {**training_recipe(self._trained_with), "steps trained": self.steps, "how they are tested": testing}

    def images_trained_on(self) -> int | None:
        """How many of the test images the config's training split also holds; None if that is not at hand."""
        described = self.cfg.get("train_dataloader")
        with blamed_on(self.cfg.filename):
            leaves = leaf_datasets(described.dataset) if described else []
            training = [DATASETS.build(dict(leaf, lazy_init=True)) for leaf in leaves]
        listed = [leaf.image_paths() for leaf in training if isinstance(leaf, ShipDataset)]
        paths = {path.resolve() for images in listed for path in images}
        count = sum(Path(sample.img_path).resolve() in paths for sample in self.samples)
        return count if count or all(listed) else None

    def candidates(self, cache: Path) -> list[Detections]:
        """Each scene's detections before the length prior and NMS, from `cache` if they are there."""
        path = cache / f"{self._fingerprint()}.npz"
        try:
            with np.load(path) as stored:
                everything = Detections(*(stored[column.name] for column in fields(Detections)))
                return [everything[rows] for rows in np.split(np.arange(len(everything)), stored["ends"][:-1])]
        except FileNotFoundError, ValueError, zipfile.BadZipFile:
            indices = ProgressBar(range(len(self.samples)), unit="scene")
        found = [self._search(index) for index in indices]
        with whole_file(path) as scratch, scratch.open("wb") as file:
            np.savez(file, ends=np.cumsum(list(map(len, found))), **vars(Detections.joined(found)))
        return found

    def results(self, candidates: Sequence[Detections], settings: SceneSettings) -> list[SceneResult]:
        return [self._result(index, found, settings) for index, found in enumerate(candidates)]

    def _result(self, index: int, candidates: Detections, settings: SceneSettings) -> SceneResult:
        def select(scene: object, plan: object, model: TileModel) -> Detections:
            return select_ships(candidates, self.classes, model.settings)

        ships, to_scene = search_test_scene(self.dataset[index], replace(self.model, settings=settings), select)
        return replace(scene_result(self.samples[index]), predicted=ships.transformed(to_scene))

    def scene_ms(self) -> float:
        """For the test scene of median size. Unlike a tile's time, this counts the config's scale and overlap."""
        by_area = np.argsort([math.prod(sample.ori_shape) for sample in self.samples], kind="stable")
        index = int(by_area[len(by_area) // 2])
        return median_ms(lambda: select_ships(self._search(index), self.classes, self.settings), warm_ups=1, min_runs=1)

    def _search(self, index: int) -> Detections:
        return search_test_scene(self.dataset[index], self.model, find_candidates)[0]

    def _fingerprint(self) -> str:
        """Of all that candidates depend on, which leaves out what is applied after them."""
        settings = replace(self.settings, length_tolerance=None, class_lengths_m={}, nms_iou=0, score_thr=0)
        images = [(one.img_path, Path(one.img_path).stat().st_mtime_ns, one.get("gsd_m")) for one in self.samples]
        pipelines = list(values_named("pipeline", self.cfg.test_dataloader))
        digest = hashlib.sha1(repr((self.cfg.model, pipelines, settings, images)).encode())
        for path in self._source_files():
            digest.update(path.read_bytes())
        for tensor in self.detector.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def _source_files(self) -> list[Path]:
        """Ours, those of the model's classes, and all of each package in `custom_imports`."""
        imported = self.cfg.get("custom_imports", {}).get("imports", [])
        packages = {name.partition(".")[0] for name in ([imported] if isinstance(imported, str) else imported)}
        names = {type(module).__module__ for module in self.detector.modules()}
        names |= {name for name in sys.modules if name.partition(".")[0] in packages - {PACKAGE.name}}
        files = {getattr(sys.modules.get(name), "__file__", None) for name in names}
        return sorted({*PACKAGE.rglob("*.py"), *(Path(file) for file in files if file)})
