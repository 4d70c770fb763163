"""A ship's own frame, for tensors. Boxes are (..., 5+) as in `geometry`; vectors are (..., 2)."""

import torch
from torch import Tensor


def unit_vectors(angle: Tensor) -> Tensor:
    return torch.stack([angle.cos(), angle.sin()], dim=-1)


def direction_of(vectors: Tensor) -> Tensor:
    """`atan2`, from operators that ONNX has and that give no NaN for a zero vector."""
    x, y = vectors.unbind(-1)
    return torch.atan(y / torch.where(x.abs() < 1e-12, 1e-12, x)) + (x <= -1e-12) * torch.pi


def turned(vectors: Tensor, angle: Tensor) -> Tensor:
    """Vectors turned clockwise. By minus a ship's angle, they become (along, across) its hull."""
    x, y = vectors.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1)


def to_bow(boxes: Tensor) -> Tensor:
    return unit_vectors(boxes[..., 4]) * boxes[..., 2:3] / 2


def scaled(boxes: Tensor, factor: float) -> Tensor:
    return torch.cat([boxes[..., :4] * factor, boxes[..., 4:]], dim=-1)
