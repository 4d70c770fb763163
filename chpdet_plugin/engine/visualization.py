"""Drawing for `mim test ... --show-dir`, and for MMDetection's tools."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmdet.visualization import DetLocalVisualizer
from mmengine.hooks import Hook
from mmrotate.registry import HOOKS, VISUALIZERS
from PIL import Image

from chpdet_plugin import drawing
from chpdet_plugin.evaluation.metric import scene_result
from chpdet_plugin.evaluation.pictures import draw_result


@VISUALIZERS.register_module()
class BowVisualizer(DetLocalVisualizer):
    """Draws rotated boxes, with an arrow to each known bow."""

    def _draw_instances(self, image: np.ndarray, instances: Any, classes: Any, palette: Any) -> np.ndarray:
        boxes = np.asarray(get_box_tensor(instances.bboxes), float)
        bow_known = boxes[:, 5] if boxes.shape[1] > 5 else np.asarray(instances.get("bow_known", [0] * len(boxes)))
        names = [classes[label] if classes else str(label) for label in instances.labels.tolist()]
        captions = (
            list(map(drawing.caption, names, instances.scores.tolist(), strict=True))
            if "scores" in instances
            else names
        )
        picture = Image.fromarray(np.asarray(image, np.uint8))
        drawing.draw_boxes(picture, np.column_stack([boxes[:, :5], bow_known]), drawing.YELLOW, captions)
        self.set_image(np.asarray(picture))
        return np.asarray(picture)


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
                drawing.save_picture(picture, Path(self.test_out_dir, f"{source.parent.name}_{source.stem}.jpg"))
            if self.show:
                runner.visualizer.show(np.asarray(picture), wait_time=self.wait_time)
