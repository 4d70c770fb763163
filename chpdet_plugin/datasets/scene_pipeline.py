"""Runs a test pipeline so that its transforms act on the tested pixels, while labels stay in the scene's own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import LoadAnnotations, LoadImageFromFile
from mmdet.datasets.transforms import FilterAnnotations, PackDetInputs
from mmengine.dataset import Compose

from chpdet_plugin import geometry
from chpdet_plugin.datasets.boxes import DirectedBoxes
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.raster import RasterScene

_MARKERS = np.array([(0.4, 0.4), (0.6, 0.4), (0.4, 0.6)])  # as shares of a scene's size


class ScenePipeline:
    """Without a transform of pixels it loads none, and the test loop reads the file tile by tile."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self.transforms = list(steps)
        self._packer = next((step for step in steps if isinstance(step, PackDetInputs)), None)
        of_labels = [step for step in steps if isinstance(step, LoadAnnotations | FilterAnnotations | PackDetInputs)]
        if self._packer and not isinstance(of_labels[0], LoadAnnotations):
            of_labels.insert(0, dict(type="mmdet.LoadAnnotations", box_type="dbox"))
        loaders = [step for step in steps if isinstance(step, LoadImageFromFile)]
        if any(loader.color_type != "color" for loader in loaders):
            raise ChpdetError("test scenes are always read in colour; for another look, add a transform after loading")
        self._of_labels = Compose(of_labels)
        self._of_pixels = Compose([step for step in steps if step not in of_labels + loaders])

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
        if not (changed and "img" in changed):
            raise ChpdetError(
                "the test pipeline must give one image for each scene; for flips and turns, set scene.views"
            )
        if changed["img"].dtype != np.uint8:
            raise ChpdetError("the test pipeline must keep 8-bit pixels; normalise in model.data_preprocessor")
        landed = changed["gt_bboxes"].centers.numpy()
        matrix = np.linalg.solve(*map(_homogeneous, (markers, landed))).T.astype(float) if len(landed) == 3 else None
        corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * scene.size
        half = np.array(changed["img"].shape[1::-1]) / 2
        if matrix is None or (np.abs(geometry.transform_points(corners, matrix) - half) > half + 2).any():
            raise ChpdetError("the test pipeline crops its scenes, which are scored whole; remove that transform")
        packed["data_samples"].set_metainfo(dict(inputs_from_scene=matrix))
        return packed | dict(inputs=self._packer(dict(img=changed["img"]))["inputs"])


def _homogeneous(points: geometry.Array) -> geometry.Array:
    return np.column_stack([points, np.ones(len(points))])
