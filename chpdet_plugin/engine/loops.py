"""Validation and testing on whole scenes, around any MMRotate detector."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from mmengine.runner import TestLoop, ValLoop, autocast
from mmrotate.registry import LOOPS

from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import Scene
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.plan import Plan, pixel_size_m, plan_search
from chpdet_plugin.inference.search import TileModel, find_ships, resize_matrix
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models.tile_model import as_instances, packed_scene, tile_model

Search = Callable[[Scene, Plan, TileModel], Detections]


def search_test_scene(item: dict[str, Any], model: TileModel, search: Search) -> tuple[Detections, Array]:
    """What `search` gives for a dataset's item, and the matrix from that to the pixels of the item's labels.

    An item has `inputs` only if its pipeline changes pixels. Otherwise they are read from its file, tile by tile.
    """
    sample, settings = item["data_samples"], model.settings
    inputs_from_scene = sample.get("inputs_from_scene", np.diag([*sample.get("scale_factor", (1, 1)), 1]))
    zoom = float(np.sqrt(abs(np.linalg.det(inputs_from_scene))))
    # For a model of one resolution, the config speaks for the scale and not the file.
    with RasterScene(sample.img_path, georeferenced=bool(settings.levels)) as file:
        pixel_m = pixel_size_m(file, sample.get("gsd_m") if settings.levels or settings.gsd_m else None)
        if abs(zoom - 1) > 1e-3:  # resized pixels cover more or less ground
            settings = replace(settings, gsd_m=settings.gsd_m and settings.gsd_m / zoom)
            pixel_m = pixel_m and (pixel_m[0] / zoom, pixel_m[1] / zoom)
        scene = packed_scene(item["inputs"]) if "inputs" in item else file
        plan = plan_search(scene, settings, pixel_m)
        found = search(scene, plan, replace(model, settings=settings))
    return found, np.linalg.inv(inputs_from_scene) @ resize_matrix(plan.size, scene.size)


class _SceneLoop:
    stage: str
    runner: Any
    dataloader: Any
    evaluator: Any
    fp16: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.settings = SceneSettings.from_dict(self.runner.cfg.get("scene"))
        self.classes = self.dataloader.dataset.metainfo["classes"]

    def run_iter(self, idx: int, data_batch: Any) -> None:
        self.runner.call_hook(f"before_{self.stage}_iter", batch_idx=idx, data_batch=data_batch)
        model = tile_model(self.runner.model, self.classes, self.settings, getattr(self.runner, "directed", None))
        samples = data_batch["data_samples"]
        for index, sample in enumerate(samples):
            with autocast(enabled=self.fp16):
                item = {key: values[index] for key, values in data_batch.items()}
                ships, to_scene = search_test_scene(item, model, find_ships)
            sample.set_metainfo(dict(score_thr=self.settings.score_thr))
            sample.pred_instances = as_instances(ships.transformed(to_scene))
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.stage}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class SceneValLoop(_SceneLoop, ValLoop):
    stage = "val"


@LOOPS.register_module()
class SceneTestLoop(_SceneLoop, TestLoop):
    stage = "test"
