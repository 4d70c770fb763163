"""Keeps squeeze-and-excitation local at test time.

These blocks weigh channels by their mean over the whole input. A network trained on small crops would then
judge a ship by everything else in a large tile, and find different ships for each way of tiling a scene.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CELL_PX = 64  # weights are computed on a grid this coarse


class LocalSqueezeExcite(nn.Module):
    """One of timm's EfficientNet-style blocks, with the same parameters. Training is unchanged."""

    def __init__(self, block: Any, stride: int, context_px: int) -> None:
        super().__init__()
        self.conv_reduce, self.act1 = block.conv_reduce, block.act1
        self.conv_expand, self.gate = block.conv_expand, block.gate
        self.cell, self.reach = CELL_PX // stride, context_px // CELL_PX // 2

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            return features * self._weights(features.mean((2, 3), keepdim=True))
        cells = F.avg_pool2d(features, self.cell, ceil_mode=True, count_include_pad=False)
        means = F.avg_pool2d(cells, 2 * self.reach + 1, 1, self.reach, count_include_pad=False)
        return features * F.interpolate(self._weights(means), features.shape[2:])

    def _weights(self, means: Tensor) -> Tensor:
        return self.gate(self.conv_expand(self.act1(self.conv_reduce(means))))


def localise_context(network: nn.Module, context_px: int) -> None:
    """Replace each block in place. One small forward pass tells their strides."""
    blocks = {block: name for name, block in network.named_modules() if hasattr(block, "conv_reduce")}
    strides = {}

    def note_stride(block: nn.Module, inputs: tuple[Tensor]) -> None:
        strides[block] = CELL_PX // inputs[0].shape[-1]

    for block in blocks:
        block.register_forward_pre_hook(note_stride)
    with torch.no_grad():
        network.eval()(torch.zeros(1, 3, CELL_PX, CELL_PX))
    for block, stride in strides.items():
        network.set_submodule(blocks[block], LocalSqueezeExcite(block, stride, context_px))
    network.train()
