"""From heatmaps to points. Only operators that export to ONNX are used."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chpdet_plugin.models.frames import direction_of, to_bow, turned


def top_peaks(logits: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Scores (B, K), channels (B, K) and x, y cells (B, K, 2) of the highest 3x3 maxima, best first."""
    height, width = logits.shape[2:]
    logits = logits.float()
    scores = (logits.sigmoid() * (logits == F.max_pool2d(logits, 3, 1, 1))).flatten(1)
    # Padding lets one exported graph serve maps with fewer than `count` cells.
    scores, flat = F.pad(scores, (0, count), value=-1).topk(count)
    flat = flat * (scores >= 0)
    return scores, flat // (height * width), torch.stack([flat % width, flat // width % height], dim=-1)


def peaks_above(logits: Tensor, count: int, floor: float | Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The top peaks of a (1, C, H, W) map that pass `floor`, with cells as (0, x, y).

    The best peak is always among them, as ONNX Runtime cannot run every operator on nothing.
    """
    scores, channels, cells = (part[0] for part in top_peaks(logits, count))
    rows = ((scores > floor) | (torch.arange(count, device=scores.device) == 0)).nonzero()[:, 0]
    return scores[rows], channels[rows], F.pad(cells[rows], (1, 0))


def snap_to_heads(boxes: Tensor, heads: Tensor, usable: Tensor, limit: tuple[float, float]) -> Tensor:
    """Turn each box towards the head peak nearest its regressed bow.

    A peak counts only within `limit`, shares of the ship's (length, beam) in its own frame. Without that,
    a ship whose bow is hidden takes its neighbour's.
    """
    misses = turned(heads[None] - (boxes[:, :2] + to_bow(boxes))[:, None], -boxes[:, 4:5])
    reach = boxes[:, None, 2:4] * boxes.new_tensor(limit)
    allowed = ((misses / reach).square().sum(-1) <= 1) & usable
    distance, nearest = torch.where(allowed, misses.square().sum(-1), 1e12).min(dim=1)
    angle = torch.where(distance < 1e12, direction_of(heads[nearest] - boxes[:, :2]), boxes[:, 4])
    return torch.cat([boxes[:, :4], angle[:, None]], dim=1)
