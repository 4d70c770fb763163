"""Runs a test pipeline so that its transforms act on the tested pixels, while labels stay in the scene's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import LoadAnnotations, LoadImageFromFile
from mmdet.datasets.transforms import PackDetInputs
from mmengine.dataset import Compose

from chpdet_plugin.datasets.boxes import DirectedBoxes
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.raster import RasterScene

_MARKERS = np.array([(0.4, 0.4), (0.6, 0.4), (0.4, 0.6)])  # as shares of a scene's size


class ScenePipeline:
    """Without a transform of pixels it loads none, and the test loop reads the file tile by tile."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self.transforms = list(steps)
        self._of_labels = Compose([step for step in steps if isinstance(step, LoadAnnotations | PackDetInputs)])
        kinds = LoadImageFromFile | LoadAnnotations | PackDetInputs
        self._of_pixels = Compose([step for step in steps if not isinstance(step, kinds)])
        self._packer = next((step for step in steps if isinstance(step, PackDetInputs)), None)

    def __call__(self, record: dict[str, Any]) -> Any:
        packed = self._of_labels(dict(record))
        if not (self._packer and self._of_pixels.transforms):
            return packed
        with RasterScene(record["img_path"]) as scene:
            pixels, markers = np.ascontiguousarray(scene.read()[..., ::-1]), _MARKERS * scene.size
        # Three boxes go along, and where they land gives the transforms' geometry, whichever they are.
        boxes = DirectedBoxes(np.hstack([markers, [(20, 20, 0, 1)] * 3]).astype("f4"))
        given = dict(img=pixels, img_shape=pixels.shape[:2], gt_bboxes=boxes, gt_bboxes_labels=np.zeros(3, int))
        changed = self._of_pixels(record | given | dict(gt_ignore_flags=np.zeros(3, bool)))
        if not changed or len(changed["gt_bboxes"]) != 3:
            raise ChpdetError("the test pipeline crops its scenes, which are scored whole; remove that transform")
        ends = [np.column_stack([points, np.ones(3)]) for points in (markers, changed["gt_bboxes"].centers.numpy())]
        packed["data_samples"].set_metainfo(dict(inputs_from_scene=np.linalg.solve(*ends).T))
        return packed | dict(inputs=self._packer(dict(img=changed["img"]))["inputs"])
