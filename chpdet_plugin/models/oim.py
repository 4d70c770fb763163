"""The orientation-invariant module: active rotating filters, then orientation pooling."""

from collections.abc import Callable, Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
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


def _opposites(taps: Sequence[Tensor], combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The four pairs of opposite taps among nine, each combined, side by side as channels."""
    return torch.cat([combine(taps[tap], taps[8 - tap]) for tap in range(4)], dim=1)


def _larger(first: Tensor, second: Tensor) -> Tensor:
    """The gradient of `torch.maximum` shares out ties, which on a CPU costs as much as the OIM's convolutions."""
    return first + (second - first).relu_() if first.requires_grad else torch.maximum(first, second)


class OrientationPooledConv(nn.Conv2d):
    """The strongest response of each filter's eight rotations."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        # A half turn swaps opposite taps. If S and D are the responses to their sums and their differences, a
        # rotation and its opposite give S + D and S - D. The stronger is S + |D|, for half the products.
        padded, spans = F.pad(features, (1, 1, 1, 1)), (slice(0, -2), slice(1, -1), slice(2, None))
        taps = [padded[:, :, rows, columns] for rows in spans for columns in spans]
        filters = rotated_filters(self.weight / 2)[: ROTATIONS // 2].flatten(0, 1).flatten(2).unbind(2)
        sums, differences = (
            F.conv2d(_opposites(taps, combine), _opposites(filters, combine)[..., None, None])
            for combine in (torch.add, torch.sub)
        )
        strongest = reduce(_larger, (sums + differences.abs()).split(self.out_channels, dim=1))
        # The middle tap does not turn. The rotations also share a bias: one each would spoil the invariance.
        return strongest + F.conv2d(features, self.weight[:, :, 1:2, 1:2], self.bias)


@MODELS.register_module()
class OIMNeck(BaseModule):
    """An OIM for each stack's map. `rotating=False` puts two plain convolutions there, as the paper's control."""

    def __init__(
        self,
        in_channels: int = 64,
        out_channels: int = 64,
        num_stacks: int = 1,
        rotating: bool = True,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)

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
