"""A backbone of ordinary 3x3 convolutions, which a CPU runs near its peak rate, unlike depthwise ones."""

from collections.abc import Sequence
from itertools import pairwise

from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from timm.models.resnet import BasicBlock
from torch import Tensor, nn

from chpdet_plugin.models.necks import conv_block


@MODELS.register_module()
class PlainBackbone(BaseModule):
    """Maps of strides 4, 8, 16 and so on. Each stage halves the map, then has `depths` residual blocks."""

    def __init__(
        self, channels: Sequence[int], depths: Sequence[int], stem_channels: int = 16, init_cfg: OptMultiConfig = None
    ) -> None:
        super().__init__(init_cfg)
        self.stem = conv_block(3, stem_channels, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(before, width, stride=2), *(BasicBlock(width, width) for _ in range(depth)))
            for (before, width), depth in zip(pairwise([stem_channels, *channels]), depths, strict=True)
        )
        for block in self.modules():
            if isinstance(block, BasicBlock):
                block.zero_init_last()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return tuple(maps[1:])
