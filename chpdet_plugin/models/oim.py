"""The orientation-invariant module: active rotating filters, then orientation pooling."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn

ROTATIONS = 8
_RING = (0, 1, 2, 5, 8, 7, 6, 3)  # a 3x3 filter's outer taps, clockwise


def _source_taps(turn: int) -> list[int]:
    return [tap if tap == 4 else _RING[_RING.index(tap) - turn] for tap in range(9)]


def rotated_filters(weight: Tensor) -> Tensor:
    """(O, I, 3, 3) to (8, O, I, 3, 3): each filter turned clockwise in steps of 45 degrees."""
    taps = torch.tensor([_source_taps(turn) for turn in range(ROTATIONS)], device=weight.device)
    return weight.flatten(2)[:, :, taps].permute(2, 0, 1, 3).reshape(ROTATIONS, *weight.shape)


class OrientationPooledConv(nn.Conv2d):
    """The strongest response of each filter's eight rotations."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        # One rotation at a time, so that a map eight times as deep is never held. The rotations share
        # a bias: one each would spoil the invariance.
        first, *others = rotated_filters(self.weight).unbind()
        strongest = F.conv2d(features, first, self.bias, padding=1)
        for filters in others:
            strongest = torch.maximum(strongest, F.conv2d(features, filters, self.bias, padding=1))
        return strongest


@MODELS.register_module()
class OIMNeck(nn.Module):
    """An OIM for each stack's map. `rotating=False` puts two plain convolutions there, as the paper's control."""

    def __init__(
        self, in_channels: int = 64, out_channels: int = 64, num_stacks: int = 1, rotating: bool = True
    ) -> None:
        super().__init__()

        def module() -> nn.Module:
            if rotating:
                return OrientationPooledConv(in_channels, out_channels)
            return nn.Sequential(
                nn.Conv2d(in_channels, out_channels, 3, padding=1),
                nn.ReLU(True),
                nn.Conv2d(out_channels, out_channels, 3, padding=1),
            )

        self.stacks = nn.ModuleList(module() for _ in range(num_stacks))

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(module(features) for module, features in zip(self.stacks, maps, strict=True))
