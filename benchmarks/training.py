"""The share of a nano training step spent on data and targets, and the time to score 10,000 ships."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from common import Stopwatch
from mmrotate.registry import RUNNERS

from chpdet_plugin.engine.config import load_config
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.files import CONFIGS
from chpdet_plugin.inference.detections import Detections

STEPS = 40


def timed(function: Callable[..., Any], watch: Stopwatch) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        with watch:
            return function(*args)

    return call


def training_step(work_dir: str) -> None:
    runner = RUNNERS.build(load_config(CONFIGS / "chpdet_nano_hrsc.py", [f"work_dir={work_dir}", "log_level=ERROR"]))
    model, optimiser = runner.model.train(), runner.build_optim_wrapper(runner.optim_wrapper)
    for batch in runner.train_dataloader:  # as after the first epoch: scenes are decoded
        warm_up = batch
    model.train_step(warm_up, optimiser)
    whole, data, targets = Stopwatch(), Stopwatch(), Stopwatch()
    model.bbox_head.get_targets = timed(model.bbox_head.get_targets, targets)
    batches = iter(runner.train_dataloader)
    with whole:
        for _ in range(STEPS):
            model.train_step(timed(next, data)(batches), optimiser)
    shares = (100 * part.seconds / whole.seconds for part in (data, targets))
    print(
        "training step: {:.0f} ms, of which data {:.1f} % and targets {:.1f} %".format(
            1000 * whole.seconds / STEPS, *shares
        )
    )


def scoring(scenes: int, ships: int) -> None:
    """Synthetic boxes in 20 classes, with two noisy predictions for each."""
    random, results, side = np.random.default_rng(0), [], 200 * ships**0.5
    for _ in range(scenes):
        boxes = random.uniform((0, 0, 60, 15, 0, 1), (side, side, 200, 30, 6.28, 1), (ships, 6))
        labels = random.integers(20, size=ships)
        noisy = boxes.repeat(2, axis=0) + random.normal(0, (3, 3, 6, 2, 0.05, 0), (2 * ships, 6))
        predicted = Detections.of(noisy, random.random(2 * ships), labels.repeat(2))
        results.append(SceneResult(Detections.of(boxes, np.ones(ships), labels), Detections.of(), predicted))
    with Stopwatch() as watch:
        Scores(results, 20).summary()
    print(f"scoring {scenes * ships:,} ships in {scenes} scene(s): {watch.seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        training_step(folder)
    scoring(1000, 10)
    scoring(1, 10_000)
