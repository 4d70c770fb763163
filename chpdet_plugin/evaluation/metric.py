"""mAP and bow accuracy as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmrotate.registry import METRICS

from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.report import class_table
from chpdet_plugin.evaluation.scores import Scores, simplified
from chpdet_plugin.scenes.detections import Detections


def as_detections(instances: Any) -> Detections:
    """From `InstanceData` or its dict. Labels get a score of 1."""
    if not instances:
        return Detections.of()
    labels = instances["labels"].cpu().numpy()
    scores = instances["scores"].double().cpu() if "scores" in instances else np.ones(len(labels))
    return Detections.of(get_box_tensor(instances["bboxes"]).double().cpu(), scores, labels)


def scene_result(sample: Any) -> SceneResult:
    """From a `DetDataSample` or its dict."""
    return SceneResult(*(as_detections(sample.get(f"{key}_instances")) for key in ("gt", "ignored", "pred")))


@METRICS.register_module()
class BowAccuracyMetric(BaseMetric):
    """VOC07 and VOC12 mAP on polygon IoU, and how often the bow is right, in per cent.

    Args:
        merge_classes: Score as if there were one class.
        zero_angles: Score with every box turned level about its centre.
    """

    default_prefix = "ships"

    def __init__(self, merge_classes: bool = False, zero_angles: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.merge_classes, self.zero_angles = merge_classes, zero_angles

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        self.results += [simplified(scene_result(s), self.merge_classes, self.zero_angles) for s in data_samples]

    def compute_metrics(self, results: list[SceneResult]) -> dict[str, float]:
        classes = ["all"] if self.merge_classes else self.dataset_meta["classes"]
        scores = Scores(results, len(classes))
        print_log(f"\n{class_table(scores, classes)}", "current")
        return scores.summary()
