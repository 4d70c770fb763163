"""Losses from logits, in float32, so that half-precision training stays finite."""

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn

from chpdet_plugin.models.frames import turned


@MODELS.register_module()
class HeatmapFocalLoss(nn.Module):
    """CornerNet's focal loss, with exponents 2 and 4. Unlike MMDetection's, it takes logits."""

    def forward(self, logits: Tensor, target: Tensor, weight: Tensor, avg_factor: Tensor) -> Tensor:
        score = logits.sigmoid()
        missed = (1 - score).square() * F.softplus(-logits)
        invented = (1 - target).square().square() * score.square() * F.softplus(logits)
        return (torch.where(target == 1, missed, invented) * weight).sum() / avg_factor


def heatmap_loss(loss: nn.Module, logits: Tensor, target: Tensor, mask: Tensor, weights: Tensor | float = 1) -> Tensor:
    """`loss` per peak. Outside `mask` only peaks count."""
    is_peak = target == 1
    weight, peaks = ((mask | is_peak) * weights).float(), (is_peak * weights).sum().clamp(min=1)
    return loss(logits.float(), target, weight=weight, avg_factor=peaks)


def weighted_mean(errors: Tensor, weights: Tensor) -> Tensor:
    """With no weight at all this is a zero that still reaches the parameters, as DDP requires."""
    return (errors * weights).sum() / weights.sum().clamp(min=1)


def l1(predicted: Tensor, target: Tensor) -> Tensor:
    """The mean absolute error of each row."""
    return (predicted - target).abs().mean(-1)


def box_error(centres: Tensor, log_sizes: Tensor, boxes: Tensor) -> Tensor:
    """Errors of centre and size as shares of the true length and beam: to first order, the IoU lost."""
    sizes = boxes[..., 2:4]
    shift = turned(centres - boxes[..., :2], -boxes[..., 4]) / sizes
    return 2 * shift.abs().sum(-1) + (log_sizes - sizes.log()).abs().sum(-1)
