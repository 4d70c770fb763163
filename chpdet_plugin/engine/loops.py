"""Validation and testing on whole scenes, around any MMRotate detector."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.model import is_model_wrapper
from mmengine.runner import TestLoop, ValLoop, autocast
from mmengine.structures import InstanceData
from mmrotate.registry import LOOPS

from chpdet_plugin.evaluation.metric import as_detections
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.detections import Detections, with_scout_map
from chpdet_plugin.inference.plan import Plan, pixel_size_m, plan_search
from chpdet_plugin.inference.search import TileModel, find_ships, resize_matrix
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models.multi_level import networks_of


def tile_batch(pixels: Pixels, min_score: float = 0, network: str | None = None) -> dict[str, Any]:
    """One RGB tile as the BGR batch that a detector's `test_step` takes."""
    shape = pixels.shape[:2]
    sample = DetDataSample(
        metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0), min_score=min_score, network=network)
    )
    return dict(inputs=[torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)[::-1]))], data_samples=[sample])


def max_per_tile(detector: Any) -> Any:
    """The highest cap among the model's networks, or None."""
    settings = [getattr(network, "test_cfg", None) or {} for network in networks_of(detector).values()]
    return max(test_cfg.get("rcnn", test_cfg).get("max_per_img", 0) for test_cfg in settings) or None


def tile_model(
    detector: Any, classes: Sequence[str], settings: SceneSettings, directed: Sequence[bool] | None = None
) -> TileModel:
    detector = detector.module if is_model_wrapper(detector) else detector

    @torch.no_grad()
    def predict(pixels: Pixels, min_score: float, network: str | None = None) -> Detections:
        sample = detector.test_step(tile_batch(pixels, min_score, network))[0]
        scout_map = sample.scout_map.cpu().numpy() if "scout_map" in sample else ()
        return with_scout_map(as_detections(sample.pred_instances), scout_map)

    return TileModel(predict, classes, settings, max_per_tile(detector), directed)


@contextmanager
def planned_scene(sample: Any, settings: SceneSettings) -> Iterator[tuple[RasterScene, Plan]]:
    """A test image, open. For a model of one resolution the config speaks for its scale, not the file."""
    with RasterScene(sample.img_path, georeferenced=bool(settings.levels)) as scene:
        gsd_m = sample.get("gsd_m") if settings.levels or settings.gsd_m else None
        yield scene, plan_search(scene, settings, pixel_size_m(scene, gsd_m))


class _SceneLoop:
    """The dataloader gives only paths and labels; pixels are read tile by tile."""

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
        for sample in samples:
            with planned_scene(sample, self.settings) as (scene, plan), autocast(enabled=self.fp16):
                ships = find_ships(scene, plan, model).transformed(resize_matrix(plan.size, scene.size))
            sample.set_metainfo(dict(score_thr=self.settings.score_thr))
            sample.pred_instances = InstanceData(
                bboxes=torch.tensor(ships.boxes).float(),
                scores=torch.tensor(ships.scores).float(),
                labels=torch.tensor(ships.labels),
                bow_scores=torch.tensor(ships.bow_scores).float(),
            )
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.stage}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class SceneValLoop(_SceneLoop, ValLoop):
    stage = "val"


@LOOPS.register_module()
class SceneTestLoop(_SceneLoop, TestLoop):
    stage = "test"
