"""A run's validation scores against the training done, kept in its work folder."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.hooks import Hook

from chpdet_plugin.evaluation.metric import BowAccuracyMetric
from chpdet_plugin.files import is_present, write_csv
from chpdet_plugin.results.csv_rows import numbers_in, read_rows

FILE_NAME = "learning_curve.csv"
SCORES = ("mAP50_voc12", "mAP75_voc12", "mAP50_95_voc12", "bow_accuracy")
COLUMNS = ("steps", "crops", "minutes", *SCORES)

Curve = list[dict[str, float]]


def read_curve(work_dir: str | Path, last_step: int) -> Curve:
    """The points up to a step, in order. A run that was never validated has none."""
    path, remedy = Path(work_dir, FILE_NAME), "restore or delete the file"
    rows = read_rows(path, COLUMNS, remedy) if is_present(path) else ()
    points = [dict(zip(COLUMNS, numbers_in(place, cells, remedy), strict=True)) for place, cells in rows]
    by_step = {point["steps"]: point for point in points if point["steps"] <= last_step}
    return [by_step[step] for step in sorted(by_step)]


def cells_of(point: dict[str, float]) -> list[str]:
    return ["" if np.isnan(point[name]) else f"{round(point[name], 3):.12g}" for name in COLUMNS]


class LearningCurveHook(Hook):
    """Adds a point at each validation. MMEngine's logs cannot tell a resumed run from one that was started over."""

    priority = "LOW"
    points: Curve

    def before_train(self, runner: Any) -> None:
        self.points = read_curve(runner.work_dir, runner.iter)

    @master_only
    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        """An earlier run's curve goes when its checkpoint does, and no sooner."""
        if runner.is_training and is_present(Path(runner.work_dir, FILE_NAME)):
            self._write(runner)

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        scores = {name: (metrics or {}).get(f"{BowAccuracyMetric.default_prefix}/{name}", np.nan) for name in SCORES}
        if not runner.is_training or np.isnan(scores[SCORES[0]]):
            return
        last = self.points[-1] if self.points else dict.fromkeys(COLUMNS, 0)
        steps = runner.iter - int(last["steps"])
        # The median leaves out start-up and passing loads, and stands in for steps taken before a resume.
        step_s = np.median(runner.message_hub.get_scalar("train/time").data[0][-steps:])
        crops = last["crops"] + steps * (runner.train_dataloader.batch_size or np.nan) * runner.world_size
        self.points.append(dict(steps=runner.iter, crops=crops, minutes=last["minutes"] + steps * step_s / 60) | scores)
        self._write(runner)

    def _write(self, runner: Any) -> None:
        write_csv(Path(runner.work_dir, FILE_NAME), COLUMNS, map(cells_of, self.points))
