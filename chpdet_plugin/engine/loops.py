"""Validation and testing on whole scenes, around any MMRotate detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.model import is_model_wrapper
from mmengine.runner import TestLoop, ValLoop, autocast
from mmengine.structures import InstanceData
from mmrotate.registry import LOOPS

from chpdet_plugin.evaluation.metric import as_detections
from chpdet_plugin.scenes.detections import Detections
from chpdet_plugin.scenes.pixels import Pixels
from chpdet_plugin.scenes.raster import RasterScene
from chpdet_plugin.scenes.search import TileModel, find_candidates, resize_matrix, select_ships
from chpdet_plugin.scenes.settings import SceneSettings


def tile_batch(pixels: Pixels, min_score: float = 0) -> dict[str, Any]:
    """One RGB tile as the BGR batch that a detector's `test_step` takes."""
    shape = pixels.shape[:2]
    sample = DetDataSample(
        metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0), min_score=min_score)
    )
    return dict(inputs=[torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)[::-1]))], data_samples=[sample])


def tile_model(
    detector: Any, classes: Sequence[str], settings: SceneSettings, directed: Sequence[bool] | None = None
) -> TileModel:
    detector = detector.module if is_model_wrapper(detector) else detector

    @torch.no_grad()
    def predict(pixels: Pixels, min_score: float) -> Detections:
        return as_detections(detector.test_step(tile_batch(pixels, min_score))[0].pred_instances)

    test_cfg = getattr(detector, "test_cfg", None) or {}
    return TileModel(predict, classes, settings, test_cfg.get("rcnn", test_cfg).get("max_per_img"), directed)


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
            with RasterScene(sample.img_path) as scene, autocast(enabled=self.fp16):
                size = scene.scaled_size(self.settings.scale)
                ships = select_ships(find_candidates(scene, size, model), self.classes, self.settings)
            ships = ships.transformed(resize_matrix(size, scene.size))
            sample.pred_instances = InstanceData(
                bboxes=torch.tensor(ships.boxes).float(),
                scores=torch.tensor(ships.scores).float(),
                labels=torch.tensor(ships.labels),
            )
        self.evaluator.process(data_samples=samples, data_batch=data_batch)
        self.runner.call_hook(f"after_{self.stage}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class SceneValLoop(_SceneLoop, ValLoop):
    stage = "val"


@LOOPS.register_module()
class SceneTestLoop(_SceneLoop, TestLoop):
    stage = "test"
