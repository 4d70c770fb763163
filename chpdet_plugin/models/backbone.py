"""Any timm network as a backbone."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor, nn

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.models.local_context import localise_context


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """The feature maps of a timm model.

    Args:
        model_name: timm's name, with its weight tag.
        out_indices: The maps to return, fine to coarse; by default the last four.
        pretrained: Fetch the weights when training starts. Testing and export never download.
        frozen: Submodules whose weights and statistics stay fixed. The first stages are the dearest to
            train on a CPU and the least in need of it.
        norm_eval: Keep the statistics of every batch norm fixed, as MMDetection's ResNet does.
        dropped: Submodules to leave out, such as a final widening meant for a classifier.
        context_px: At test time, squeeze-and-excitation averages over about this much, not the whole tile.
        timm_args: Passed to `timm.create_model`.
        init_cfg: MMEngine's. With it, nothing is fetched.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int] = (-4, -3, -2, -1),
        pretrained: bool = True,
        frozen: Sequence[str] = (),
        norm_eval: bool = False,
        dropped: Sequence[str] = (),
        context_px: int | None = None,
        timm_args: dict[str, Any] | None = None,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        self.model_name, self.pretrained, self.frozen = model_name, pretrained, frozen
        self.norm_eval = norm_eval
        self.create_args = dict(features_only=True, out_indices=tuple(out_indices), **timm_args or {})
        self.body = timm.create_model(model_name, **self.create_args)
        for name in dropped:
            self.body.set_submodule(name, nn.Identity())
        if context_px:
            localise_context(self.body, context_px)
        for name in frozen:
            self.body.get_submodule(name).requires_grad_(False)
        self.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        if self.init_cfg:  # in place of timm's weights
            return super().init_weights()
        if not self.pretrained:
            return
        try:
            source = timm.create_model(self.model_name, pretrained=True, **self.create_args)
        except Exception as error:  # the hub client raises many kinds
            raise ChpdetError(
                f"could not fetch the pretrained weights {self.model_name!r} ({error}). Check the connection "
                "to huggingface.co, or set model.backbone.pretrained=False to start from random weights"
            ) from None
        self.body.load_state_dict(source.state_dict(), strict=False)

    def train(self, mode: bool = True) -> TimmBackbone:
        super().train(mode)
        for name in self.frozen:
            self.body.get_submodule(name).eval()
        for module in self.modules():
            if self.norm_eval and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Convolutions are fastest with channels last, but MMCV's operators need the maps laid out as `images` are."""
        maps = self.body(images.contiguous(memory_format=torch.channels_last))
        if getattr(self.body, "output_fmt", None) == "NHWC":  # Swin and its kin
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        return tuple(level.contiguous() if images.is_contiguous() else level for level in maps)
