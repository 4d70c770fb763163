"""A box type whose heading survives MMDetection's and MMRotate's geometric transforms."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.structures.bbox import BaseBoxes, register_box, register_box_converter
from mmrotate.structures.bbox import RotatedBoxes
from torch import Tensor

from chpdet_plugin import geometry


@register_box("dbox")
class DirectedBoxes(BaseBoxes):
    """Rows of `(cx, cy, length, beam, angle, bow_known)`; `geometry` defines the first five.

    The flag is inside the box because stock transforms drop boxes without their side arrays.
    """

    box_dim = 6
    tensor: Tensor

    @property
    def centers(self) -> Tensor:
        return self.tensor[..., :2]

    @property
    def areas(self) -> Tensor:
        return self.widths * self.heights

    @property
    def widths(self) -> Tensor:
        return self.tensor[..., 2]

    @property
    def heights(self) -> Tensor:
        return self.tensor[..., 3]

    def project_(self, homography_matrix: Tensor | np.ndarray) -> None:
        moved = geometry.transform_boxes(self._rows(), np.asarray(homography_matrix))
        self.tensor = self.tensor.new_tensor(moved).reshape(self.tensor.shape)

    def flip_(self, img_shape: tuple[int, int], direction: str = "horizontal") -> None:
        matrix = np.eye(3)
        for axis in {"horizontal": [0], "vertical": [1], "diagonal": [0, 1]}[direction]:
            matrix[axis, axis], matrix[axis, 2] = -1, img_shape[1 - axis]
        self.project_(matrix)

    def translate_(self, distances: tuple[float, float]) -> None:
        self.tensor[..., :2] += self.tensor.new_tensor(distances)

    def rotate_(self, center: tuple[float, float], angle: float) -> None:
        self.project_(geometry.rotation_about(center, angle))

    def rescale_(self, scale_factor: tuple[float, float]) -> None:
        self.project_(np.diag([*scale_factor, 1]))

    def resize_(self, scale_factor: tuple[float, float]) -> None:
        self.tensor[..., 2:4] *= self.tensor.new_tensor(scale_factor)

    def clip_(self, img_shape: tuple[int, int]) -> None:
        """A ship keeps its full outline when it runs off the image."""

    def is_inside(self, img_shape: tuple[int, int], all_inside: bool = False, allowed_border: int = 0) -> Tensor:
        points = self.centers[..., None, :]
        if all_inside:
            points = self.tensor.new_tensor(geometry.corners(self._rows())).reshape(*self.shape[:-1], 4, 2)
        limit = points.new_tensor([img_shape[1], img_shape[0]])
        return ((points >= -allowed_border) & (points < limit + allowed_border)).flatten(-2).all(-1)

    def find_inside_points(self, points: Tensor, is_aligned: bool = False) -> Tensor:
        return RotatedBoxes(self.tensor[..., :5]).find_inside_points(points, is_aligned)

    @staticmethod
    def overlaps(
        boxes1: BaseBoxes, boxes2: BaseBoxes, mode: str = "iou", is_aligned: bool = False, eps: float = 1e-6
    ) -> Tensor:
        first, second = (boxes.convert_to("rbox") for boxes in (boxes1, boxes2))
        ious = first.tensor.new_tensor(geometry.iou_matrix(first.numpy().astype(float), second.numpy().astype(float)))
        if mode == "iof":
            ious = ious / (1 + ious) * (1 + second.areas / first.areas[:, None].clamp(min=eps))
        return ious.diagonal() if is_aligned else ious

    @staticmethod
    def from_instance_masks(masks: Any) -> DirectedBoxes:
        return DirectedBoxes(F.pad(RotatedBoxes.from_instance_masks(masks).tensor, (0, 1)))

    def _rows(self) -> geometry.Array:
        return self.tensor.reshape(-1, 6).cpu().double().numpy()


@register_box_converter(DirectedBoxes, RotatedBoxes)
def directed_to_rotated(boxes: Tensor) -> Tensor:
    """The outline alone, long side first, for detectors that know no heading."""
    return RotatedBoxes(boxes[..., :5]).regularize_boxes("le90")


@register_box_converter(RotatedBoxes, DirectedBoxes)
def rotated_to_directed(boxes: Tensor) -> Tensor:
    return torch.cat([boxes, torch.zeros_like(boxes[..., :1])], dim=-1)
