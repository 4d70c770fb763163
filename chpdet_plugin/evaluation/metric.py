"""mAP and bow accuracy as an MMEngine metric."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmrotate.registry import METRICS

from chpdet_plugin.evaluation import exports
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.report import class_table, markdown_table
from chpdet_plugin.evaluation.scores import Scores, simplified
from chpdet_plugin.models.tile_model import as_detections

SHOWN_APART = ("mAP30_voc12", "mAP50_voc12", "mAP75_voc12", "bow_accuracy", "false_alarms")


def scene_result(sample: Any) -> SceneResult:
    """From a `DetDataSample` or its dict."""
    truth, ignored, predicted = (as_detections(sample.get(f"{key}_instances")) for key in ("gt", "ignored", "pred"))
    return SceneResult(truth, ignored, predicted, sample.get("unlabelled_below_px", 0))


@METRICS.register_module()
class BowAccuracyMetric(BaseMetric):
    """VOC07 and VOC12 mAP on polygon IoU, and how often the bow is right, in per cent. Several datasets are
    also scored apart.

    Args:
        merge_classes: Score as if there were one class.
        zero_angles: Score with every box turned level about its centre.
        confusion_csv: Where to write a confusion matrix, at `scene.score_thr`.
        submission_dir: Where to write the predictions in DOTA's submission format.
    """

    default_prefix = "ships"

    def __init__(
        self,
        merge_classes: bool = False,
        zero_angles: bool = False,
        confusion_csv: str | None = None,
        submission_dir: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.merge_classes, self.zero_angles = merge_classes, zero_angles
        self.confusion_csv, self.submission_dir = confusion_csv, submission_dir

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            result = simplified(scene_result(sample), self.merge_classes, self.zero_angles)
            self.results.append(
                (sample.get("dataset_name"), sample.get("img_path", ""), sample.get("score_thr", 0), result)
            )

    def compute_metrics(self, results: list[tuple[str | None, str, float, SceneResult]]) -> dict[str, float]:
        classes = ["all"] if self.merge_classes else self.dataset_meta["classes"]
        names, images, thresholds, scenes = zip(*results, strict=True)
        if self.confusion_csv:
            counts = exports.confusion_matrix(scenes, len(classes), thresholds[0])
            exports.write_confusion_matrix(Path(self.confusion_csv), counts, classes)
        if self.submission_dir:
            exports.write_submission(Path(self.submission_dir), images, scenes, classes)
        scores = Scores(scenes, len(classes))
        print_log(f"\n{class_table(scores, classes)}", "current")
        figures, rows = scores.summary(), []
        for name in dict.fromkeys(names) if len(set(names)) > 1 else ():
            own = Scores([scene for owner, *_, scene in results if owner == name], len(classes))
            apart = (own.summary() if own.truth_counts.any() else {}) | {
                "false_alarms": own.false_alarms(thresholds[0])
            }
            figures |= {f"{name}/{key}": value for key, value in apart.items()}
            rows.append([name, *(apart.get(key, np.nan) for key in SHOWN_APART)])
        if rows:
            print_log(f"\n{markdown_table(['dataset', *SHOWN_APART], rows)}", "current")
        return figures
