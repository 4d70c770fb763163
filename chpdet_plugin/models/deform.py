"""Modulated deformable convolution (DCNv2) without MMCV's compiled ops."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import deform_conv2d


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
        if self.training or features.is_cuda:
            return deform_conv2d(features, offsets, self.weight, padding=(1, 1), mask=mask_logits.sigmoid())
        return deform_by_lookup(features, offsets, mask_logits.sigmoid(), self.weight)


def deform_by_lookup(features: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """torchvision's `deform_conv2d` in a form that exports to ONNX and is several times faster on a CPU.

    Every tap's filter is applied to every cell first. An output is then a weighted sum of 36 rows of that
    table: four bilinear neighbours for each of nine taps.
    """
    batch, _, height, width = features.shape
    table = F.linear(features.permute(0, 2, 3, 1), weight.permute(2, 3, 0, 1).flatten(0, 2))
    table = table.reshape(-1, weight.shape[0])
    taps = torch.arange(9).view(9, 1, 1)
    offsets = offsets.contiguous()
    rows, row_shares = _neighbours(offsets[:, 0::2] + (torch.arange(height)[:, None] + taps // 3 - 1), height)
    columns, column_shares = _neighbours(offsets[:, 1::2] + (torch.arange(width) + taps % 3 - 1), width)
    rows = (rows + torch.arange(batch).view(-1, 1, 1, 1) * height) * (9 * width) + taps
    entries, shares = (
        # From (2, 2, B, 9, H, W) to a row per output cell.
        part.permute(2, 4, 5, 0, 1, 3).reshape(-1, 36)
        for part in (rows[:, None] + 9 * columns, (row_shares * mask.contiguous())[:, None] * column_shares)
    )
    if torch.onnx.is_in_onnx_export():
        parts = [s[:, None] @ table[e] for e, s in zip(entries.split(9, 1), shares.split(9, 1), strict=True)]
        summed = sum(parts[1:], parts[0])
    else:
        summed = F.embedding_bag(entries, table, mode="sum", per_sample_weights=shares.to(table.dtype))
    return summed.reshape(batch, height, width, -1).permute(0, 3, 1, 2)


def _neighbours(positions: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The cells before and after each position, stacked first, and their shares. Off the map a share is 0."""
    before = positions.floor()
    cells, past = torch.stack([before, before + 1]), positions - before
    on_map = cells.clamp(min=0).minimum(torch.ones(()) * (size - 1))
    return on_map.long(), torch.stack([1 - past, past]) * (cells == on_map)
