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
        if torch.onnx.is_in_onnx_export():
            return deform_by_sampling(features, offsets, mask_logits.sigmoid(), self.weight)
        return deform_conv2d(features, offsets, self.weight, padding=(1, 1), mask=mask_logits.sigmoid())


def deform_by_sampling(features: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    """torchvision's `deform_conv2d` in standard operators, for export."""
    rows, columns = torch.ones_like(features[0, 0]).cumsum(0), torch.ones_like(features[0, 0]).cumsum(1)
    height, width = rows[-1, -1], columns[-1, -1]
    result = []
    for tap in range(9):
        row, column = divmod(tap, 3)
        y = rows + (row - 1.5) + offsets[:, 2 * tap]
        x = columns + (column - 1.5) + offsets[:, 2 * tap + 1]
        grid = torch.stack([x / width, y / height], dim=-1) * 2 - 1
        sampled = F.grid_sample(features, grid, align_corners=False) * mask[:, tap : tap + 1]
        result.append(F.conv2d(sampled, weight[:, :, row : row + 1, column : column + 1]))
    return sum(result[1:], result[0])
