"""Ways from a backbone's pyramid to one stride-4 map."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor, nn

from chpdet_plugin.models.deform import ModulatedDeformConv


def conv_block(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return ConvModule(in_channels, out_channels, kernel, stride, kernel // 2, norm_cfg=dict(type="BN"))


@MODELS.register_module()
class TopDownNeck(BaseModule):
    """A light top-down path that narrows as the maps grow. Both channel lists run fine to coarse."""

    def __init__(self, in_channels: Sequence[int], channels: Sequence[int], init_cfg: OptMultiConfig = None) -> None:
        super().__init__(init_cfg)
        self.laterals = nn.ModuleList(conv_block(*pair, 1) for pair in zip(in_channels, channels, strict=True))
        self.mixers = nn.ModuleList(conv_block(width, width) for width in channels)
        self.narrowers = nn.ModuleList(nn.Conv2d(coarse, fine, 1, bias=False) for fine, coarse in pairwise(channels))

    def forward(self, pyramid: Sequence[Tensor]) -> tuple[Tensor]:
        merged = self.mixers[-1](self.laterals[-1](pyramid[-1]))
        for level in reversed(range(len(pyramid) - 1)):
            above = F.interpolate(self.narrowers[level](merged), scale_factor=2.0, mode="bilinear")
            merged = self.mixers[level](self.laterals[level](pyramid[level]) + above)
        return (merged,)


class _Aggregation(nn.Module):
    """Iterative deep aggregation: each coarser map is projected, enlarged and fused with the result so far."""

    def __init__(self, in_channels: Sequence[int], factors: Sequence[int], width: int, deform: bool) -> None:
        super().__init__()

        def block(channels: int) -> nn.Module:
            if not deform:
                return conv_block(channels, width)
            return nn.Sequential(ModulatedDeformConv(channels, width), nn.BatchNorm2d(width), nn.ReLU(True))

        self.raisers = nn.ModuleList(
            nn.Sequential(block(channels), _learned_upsampling(width, factor))
            for channels, factor in zip(in_channels, factors, strict=True)
        )
        self.nodes = nn.ModuleList(block(width) for _ in factors)

    def forward(self, finest: Tensor, coarser: Sequence[Tensor]) -> list[Tensor]:
        fused = [finest]
        for raiser, node, level in zip(self.raisers, self.nodes, coarser, strict=True):
            fused.append(node(raiser(level) + fused[-1]))
        return fused[1:]


def _learned_upsampling(channels: int, factor: int) -> nn.Module:
    """A transposed convolution per channel that starts as bilinear interpolation."""
    layer = nn.ConvTranspose2d(channels, channels, 2 * factor, factor, factor // 2, groups=channels, bias=False)
    ramp = 1 - (torch.arange(2 * factor) + 0.5 - factor).abs() / factor
    layer.weight.data[:] = ramp[:, None] * ramp
    return layer


@MODELS.register_module()
class DLAUpNeck(BaseModule):
    """DLA's upsampling path, ending in `in_channels[0]` channels. `deform` switches DCNv2 on."""

    def __init__(
        self, in_channels: Sequence[int] = (64, 128, 256, 512), deform: bool = True, init_cfg: OptMultiConfig = None
    ) -> None:
        super().__init__(init_cfg)
        levels = len(in_channels)
        self.rounds = nn.ModuleList(
            _Aggregation([in_channels[-done - 1]] * (done + 1), [2] * (done + 1), in_channels[-done - 2], deform)
            for done in range(levels - 1)
        )
        factors = [2**level for level in range(1, levels - 1)]
        self.last = _Aggregation(in_channels[1:-1], factors, in_channels[0], deform)

    def forward(self, pyramid: Sequence[Tensor]) -> tuple[Tensor]:
        coarser = [pyramid[-1]]
        results: list[Tensor] = []
        for aggregation, finest in zip(self.rounds, reversed(pyramid[:-1]), strict=True):
            coarser = [finest, *aggregation(finest, coarser)]
            results.insert(0, coarser[-1])
        return (self.last(results[0], results[1:])[-1],)
