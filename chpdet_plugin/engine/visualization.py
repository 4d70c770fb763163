"""The hook behind `mim test ... --show-dir`."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmrotate.registry import HOOKS

from chpdet_plugin.drawing import save_picture
from chpdet_plugin.evaluation.metric import scene_result
from chpdet_plugin.evaluation.pictures import draw_result


@HOOKS.register_module()
class BowVisualizationHook(Hook):
    """Draws each tested scene. MMRotate's test script sets these arguments from `--show` and `--show-dir`."""

    def __init__(
        self, draw: bool = False, test_out_dir: str | None = None, show: bool = False, wait_time: float = 0
    ) -> None:
        self.draw, self.test_out_dir, self.show, self.wait_time = draw, test_out_dir, show, wait_time

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        loop = runner.test_loop
        for sample in outputs if self.draw else ():
            picture = draw_result(sample.img_path, scene_result(sample), loop.classes, loop.settings.score_thr)
            if self.test_out_dir:
                # The folder is part of the name, as UCAS-AOD numbers its cars and its planes alike.
                source = Path(sample.img_path)
                save_picture(picture, Path(self.test_out_dir, f"{source.parent.name}_{source.stem}.jpg"))
            if self.show:
                runner.visualizer.show(np.asarray(picture), wait_time=self.wait_time)
