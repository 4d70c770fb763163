"""Any MMRotate detector as the tile model that the scene search takes, and that search behind `test_step`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.model import is_model_wrapper
from mmengine.structures import InstanceData

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.scene import ArrayScene
from chpdet_plugin.inference.detections import Detections, of_tile
from chpdet_plugin.inference.plan import plan_search
from chpdet_plugin.inference.search import TileModel, find_ships, resize_matrix
from chpdet_plugin.inference.settings import SceneSettings


def networks_of(model: Any) -> dict[str, Any]:
    """By name, which is "" for a model that is one network."""
    return dict(getattr(model, "networks", {"": model}))


def as_detections(instances: Any) -> Detections:
    """From `InstanceData` or its dict. Labels get a score of 1."""
    if not instances:
        return Detections.of()
    labels = instances["labels"].cpu().numpy()
    scores = instances["scores"].cpu().double() if "scores" in instances else np.ones(len(labels))
    bow_scores = instances["bow_scores"].cpu().double() if "bow_scores" in instances else None
    return Detections.of(get_box_tensor(instances["bboxes"]).cpu().double(), scores, labels, bow_scores)


def as_instances(ships: Detections) -> InstanceData:
    floats = dict(bboxes=ships.boxes, scores=ships.scores, bow_scores=ships.bow_scores)
    return InstanceData(
        labels=torch.tensor(ships.labels), **{key: torch.tensor(one).float() for key, one in floats.items()}
    )


def packed_scene(image: torch.Tensor) -> ArrayScene:
    """From the (3, H, W) BGR pixels that a pipeline packs."""
    return ArrayScene(image.cpu().flip(0).permute(1, 2, 0).clamp(0, 255).byte().numpy())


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
        return of_tile(as_detections(sample.pred_instances), scout_map, bool(sample.get("is_full", False)))

    return TileModel(predict, classes, settings, max_per_tile(detector), directed)


class WholeImages:
    """MMDetection's inference tools hand a model whole images, and leave their config and its classes on it."""

    cfg: Any
    dataset_meta: dict[str, Any]

    def test_step(self, data: dict[str, Any]) -> list[DetDataSample]:
        """For those tools, `bboxes` are MMRotate's (N, 5), with the angle over the full circle where `bow_known`."""
        samples = data["data_samples"]
        if not hasattr(self, "cfg") or "min_score" in samples[0]:  # a tile
            return super().test_step(data)  # type: ignore[misc]
        settings = SceneSettings.from_dict(self.cfg.get("scene"))
        model = tile_model(self, self.dataset_meta["classes"], settings, self.dataset_meta.get("directed"))
        for image, sample in zip(data["inputs"], samples, strict=True):
            if sample.get("flip"):
                raise ChpdetError("this tool cannot undo the test pipeline's flip; remove it, or set scene.views")
            plan = plan_search(scene := packed_scene(image), settings)
            original = np.divide(scene.size, sample.get("scale_factor", (1, 1)))
            ships = as_instances(find_ships(scene, plan, model).transformed(resize_matrix(plan.size, original)))
            ships.bboxes, ships.bow_known = ships.bboxes[:, :5], ships.bboxes[:, 5] > 0
            sample.pred_instances = ships
        return samples
