"""Two parts of MMRotate's S2A-Net, adapted so that it is compared fairly when narrowed and on a CPU."""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmrotate.models import S2ARefineHead
from mmrotate.models.layers import AlignConv
from mmrotate.models.utils import ORConv2d
from mmrotate.registry import MODELS
from torch import Tensor

from chpdet_plugin.models.deform import deform_by_lookup
from chpdet_plugin.models.oim import ROTATIONS


@MODELS.register_module()
class LookupAlignConv(AlignConv):
    """`AlignConv`, with the same weights and result. On a CPU, MMCV's operator would take most of a training step."""

    def forward_single(self, x: Tensor, anchor: Tensor, stride: int) -> Tensor:
        if x.is_cuda:
            return super().forward_single(x, anchor, stride)
        offsets = torch.stack([self.get_offset(boxes.reshape(-1, 5), x.shape[2:], stride) for boxes in anchor])
        return deform_by_lookup(x, offsets, torch.ones_like(offsets[:, :9]), self.deform_conv.weight).relu()


@MODELS.register_module()
class NarrowS2ARefineHead(S2ARefineHead):
    """`S2ARefineHead` with its own number of rotating filters, which is all that its classifier sees.

    MMRotate's has one for every 8 of `feat_channels`: 32 at full width, but only 8 at a width of 64.
    """

    def __init__(self, *args: Any, rotating_filters: int = 32, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.or_conv = ORConv2d(self.in_channels, rotating_filters, 3, arf_config=(1, ROTATIONS), padding=1)
        for tower, channels in ((self.cls_convs, rotating_filters), (self.reg_convs, ROTATIONS * rotating_filters)):
            tower[0] = ConvModule(channels, self.feat_channels, 3, padding=1, norm_cfg=self.norm_cfg)
