"""Modulated deformable convolution (DCNv2) without MMCV's compiled ops."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

CELLS_AT_ONCE = 2048  # their taps then stay in the processor's cache


class ModulatedDeformConv(nn.Module):
    """A 3x3 convolution that predicts where each tap reads, and how much it counts."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Conv2d(in_channels, out_channels, 3).weight
        self.steering = nn.Conv2d(in_channels, 27, 3, padding=1)
        for parameter in self.steering.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        offsets, mask_logits = self.steering(features).split([18, 9], dim=1)
        if features.is_cuda:
            return deform_conv2d(features, offsets, self.weight, padding=(1, 1), mask=mask_logits.sigmoid())
        return deform_by_lookup(features, offsets, mask_logits.sigmoid(), self.weight)


def deform_by_lookup(features: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """torchvision's `deform_conv2d` in a form that exports to ONNX and is several times faster on a CPU, also to train.

    What a tap reads is a weighted sum of four rows in a table of the map's cells.
    """
    batch, channels, height, width = features.shape
    # Taps that leave the map read a border of zeros.
    table = F.pad(features.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).reshape(-1, channels)
    offsets, mask, taps = offsets.permute(0, 2, 3, 1), mask.permute(0, 2, 3, 1), torch.arange(9)
    rows, down = _cell_and_fraction(offsets[..., 0::2] + (torch.arange(height).view(-1, 1, 1) + taps // 3), height)
    columns, right = _cell_and_fraction(offsets[..., 1::2] + (torch.arange(width).view(-1, 1) + taps % 3), width)
    above = (rows + torch.arange(batch).view(-1, 1, 1, 1) * (height + 2)) * (width + 2) + columns
    below, lower = above + (width + 2), mask * down
    entries = [above, above + 1, below, below + 1]
    shares = [row * column for row in (mask - lower, lower) for column in (1 - right, right)]
    filters = weight.permute(0, 2, 3, 1).flatten(1)
    if torch.onnx.is_in_onnx_export():
        first, *others = (table[entry] * share[..., None] for entry, share in zip(entries, shares, strict=True))
        return F.linear(sum(others, first).flatten(3), filters).permute(0, 3, 1, 2)
    chunks = (torch.stack(part, dim=-1).view(-1, 4).split(9 * CELLS_AT_ONCE) for part in (entries, shares))
    read = (F.embedding_bag(e, table, mode="sum", per_sample_weights=s.to(table)) for e, s in zip(*chunks, strict=True))
    output = torch.cat([F.linear(values.view(-1, 9 * channels), filters) for values in read])
    return output.view(batch, height, width, -1).permute(0, 3, 1, 2)


def _cell_and_fraction(positions: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The cell before each position on a bordered map, and the way from there to the next."""
    last = torch.ones(()) * size  # a tensor, so that an exported graph takes any size
    positions = positions.clamp(min=0).minimum(last + 1)
    before = positions.floor().minimum(last)
    return before.long(), positions - before
