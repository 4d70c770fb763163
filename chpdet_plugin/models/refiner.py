"""A second look at each ship, in its own frame.

One cell cannot see both ends of a long hull well. So the features and pixels round each box are resampled
with the hull lying level, where its edges are plain to see and bow and stern are simply right and left.
Boxes here are (B, R, 5+) in input pixels.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.utils import OptMultiConfig
from mmrotate.registry import MODELS
from torch import Tensor, nn

from chpdet_plugin.models.assigner import Labels, inside
from chpdet_plugin.models.frames import turned
from chpdet_plugin.models.losses import box_error, weighted_mean
from chpdet_plugin.models.necks import conv_block
from chpdet_plugin.models.second_stage import SecondStage

WINDOW = (1.35, 2.0)  # what is sampled, in lengths and beams
JITTER = (0.07, 0.16, 0.11, 0.16, 0.06)  # of training boxes: along, across, log length, log beam, radians
MATCH_SIMILARITY = 0.45  # a box this close to a ship learns to move onto it


def sample_windows(maps: Tensor, boxes: Tensor, stride: int, grid: tuple[int, int]) -> Tensor:
    """(B * R, C, along, across) samples of (B, C, H, W) maps."""
    along, across = ((torch.arange(count, device=boxes.device) + 0.5) / count - 0.5 for count in grid)
    extent = torch.ones_like(maps[0, 0], dtype=boxes.dtype)
    half_size = torch.stack([extent[0].sum(), extent[:, 0].sum()]) * (stride / 2)
    axes = torch.diag(boxes.new_tensor(WINDOW)) * boxes[..., 2:4, None]
    axes = torch.cat([turned(axes, boxes[..., 4:5]), boxes[..., None, :2] - half_size], dim=-2) / half_size
    steps = torch.stack([*torch.meshgrid(along, across, indexing="ij"), along.new_ones(grid)], dim=-1)
    points = F.linear(axes.transpose(-1, -2), steps.flatten(0, 1)).transpose(-1, -2)
    samples = F.grid_sample(maps, points, align_corners=False)
    return samples.permute(0, 2, 3, 1).reshape(-1, *grid, maps.shape[1]).permute(0, 3, 1, 2)


def windows_of(images: Tensor, features: Tensor, boxes: Tensor, grid: tuple[int, int]) -> tuple[Tensor, Tensor]:
    with torch.autocast(boxes.device.type, enabled=False):  # half precision cannot place a sample within a pixel
        pixels = sample_windows(images.float(), boxes, 1, (4 * grid[0], 4 * grid[1]))
        return pixels, sample_windows(features.float(), boxes, 4, grid)


def moved(boxes: Tensor, steps: Tensor) -> Tensor:
    """Boxes after steps along, across, in log length, in log beam and in radians, each in its own frame."""
    centres = boxes[..., :2] + turned(steps[..., :2] * boxes[..., 2:4], boxes[..., 4])
    sizes = boxes[..., 2:4] * steps[..., 2:4].clamp(-1, 1).exp()
    return torch.cat([centres, sizes, boxes[..., 4:5] + steps[..., 4:5]], dim=-1)


def reversed_where(boxes: Tensor, reverse: Tensor | bool) -> Tensor:
    return torch.cat([boxes[..., :4], (boxes[..., 4] + torch.pi * reverse)[..., None]], dim=-1)


def similarity(first: Tensor, second: Tensor) -> Tensor:
    """One minus the Hellinger distance of two boxes taken as Gaussians: a smooth stand-in for IoU."""
    turn = second[..., 4] - first[..., 4]
    cos, sin = turn.cos(), turn.sin()
    own, other = first[..., 2:4].square() / 12, second[..., 2:4].square() / 12
    xx = own[..., 0] + other[..., 0] * cos**2 + other[..., 1] * sin**2
    yy = own[..., 1] + other[..., 0] * sin**2 + other[..., 1] * cos**2
    xy = (other[..., 0] - other[..., 1]) * cos * sin
    dx, dy = turned(second[..., :2] - first[..., :2], -first[..., 4]).unbind(-1)
    determinant = (xx * yy - xy**2).clamp(min=1e-9)
    apart = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (4 * determinant)
    overlap = (-apart).exp() * (16 * own.prod(-1) * other.prod(-1) / determinant**2) ** 0.25
    return 1 - (1 - overlap).clamp(min=0).sqrt()


@MODELS.register_module()
class HullRefiner(SecondStage):
    """Tightens boxes, picks the bow and rates each box.

    Args:
        in_channels: Of the stride-4 map.
        channels: Width of the hidden layers.
        num_peaks: Predicted boxes per training image, which teach it the first stage's mistakes.
        num_jittered: Disturbed labels per training image, which teach it from the first step.
        passes: Times a box is moved at test time, before the last look from both ends.
        grid: Feature samples along and across the hull, both even. Pixels are sampled four times as densely.
        peak_pool: Draw the `num_peaks` from this many, so that in a crowd it also meets the doubtful ones.
        bow_temperature: Divides the bow's logit, to calibrate `bow_score`. With None there is no such score.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int = 64,
        num_peaks: int = 6,
        num_jittered: int = 6,
        passes: int = 1,
        grid: tuple[int, int] = (20, 8),
        peak_pool: int = 0,
        bow_temperature: float | None = None,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_peaks, self.num_jittered, self.passes = num_peaks, num_jittered, passes
        self.grid, self.peak_pool, self.bow_temperature = grid, max(peak_pool, num_peaks), bow_temperature
        self.loss_weights = {"refined_box": 3, "refined_bow": 1, "refined_score": 2}
        self.pixel_stem = nn.Sequential(conv_block(3, 16, stride=2), conv_block(16, 32, stride=2))
        self.trunk = nn.Sequential(
            conv_block(in_channels + 32, channels, stride=2),
            conv_block(channels, channels),
            nn.Flatten(),
            nn.Linear(channels * grid[0] * grid[1] // 4, 2 * channels, bias=False),
            nn.BatchNorm1d(2 * channels),
            nn.ReLU(),
        )
        self.size_embedding = nn.Linear(2, 2 * channels)
        self.outputs = nn.Sequential(nn.Linear(2 * channels, 2 * channels), nn.ReLU(), nn.Linear(2 * channels, 7))

    def forward(self, windows: Sequence[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The moved boxes, the logit that each points the right way, and the logit of its quality."""
        pixels, features = windows
        hidden = self.trunk(torch.cat([features, self.pixel_stem(pixels)], dim=1))
        hidden = hidden + self.size_embedding(boxes[..., 2:4].flatten(0, 1).log() - 3.5)
        outputs = self.outputs(hidden).float().reshape(boxes.shape[0], -1, 7)
        steps = 0.2 * outputs[..., :5]
        # A turn shows in the window as a slope, magnified by the hull's slenderness.
        turn = steps[..., 4:] * (2 * boxes[..., 3:4] / boxes[..., 2:3]).clamp(max=1)
        return moved(boxes, torch.cat([steps[..., :4], turn], dim=-1)), outputs[..., 5], outputs[..., 6]

    def refine(self, images: Tensor, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        for _ in range(self.passes):
            boxes = self(windows_of(images, features, boxes[None], self.grid), boxes[None])[0][0]
        both_ends = torch.cat([boxes, reversed_where(boxes, True)])
        windows = [torch.cat([w, w.flip(2, 3)]) for w in windows_of(images, features, boxes[None], self.grid)]
        views, forward_logits, quality_logits = self(windows, both_ends[None])
        views, forward_logits = views.reshape(2, -1, 5), forward_logits.reshape(2, -1)
        boxes = (views[0] + views[1] - boxes.new_tensor([0, 0, 0, 0, torch.pi])) / 2
        quality = quality_logits.reshape(2, -1).sigmoid().mean(0)
        # A hull that looks the same from both ends, like a barge's, gets a logit of 0 whatever the weights.
        bow_logits = (forward_logits[0] - forward_logits[1]) / 2
        bow_scores = (bow_logits.abs() / (self.bow_temperature or torch.nan)).sigmoid()
        return reversed_where(boxes, bow_logits < 0), quality, bow_scores

    def loss(
        self, images: Tensor, features: Tensor, peaks: Tensor, peak_scores: Tensor, labels: Labels
    ) -> dict[str, Tensor]:
        if self.peak_pool > self.num_peaks:
            picks = torch.multinomial(peak_scores.nan_to_num().clamp(min=1e-6), self.num_peaks)
            peaks = peaks.gather(1, picks[..., None].expand(-1, -1, 5))
        ships = _per_image(labels, images)
        boxes = torch.cat([peaks, self._jittered(ships, peaks)], dim=1)
        boxes = reversed_where(boxes, torch.rand_like(boxes[..., 0]) < 0.5)
        closeness, nearest = (similarity(boxes[:, :, None], ships[:, None]) * ships[:, None, :, 6].abs()).max(-1)
        truth = ships.gather(1, nearest[..., None].expand(-1, -1, 7))
        turn = truth[..., 4] - boxes[..., 4]
        near = closeness > MATCH_SIMILARITY
        matched = near & (truth[..., 6] > 0) & (turn.cos().abs() > 0.7)

        refined, forward_logits, quality_logits = self(windows_of(images, features, boxes, self.grid), boxes)
        may_be_unlabelled = ~near & (boxes[..., 2] < labels.unlabelled_below_px[:, None])
        slenderness = (truth[..., 2] / truth[..., 3]).clamp(2, 10)
        skew = (refined[..., 4] - truth[..., 4]).sin().abs() * slenderness / 2
        error = box_error(refined[..., :2], refined[..., 2:4].log(), truth) + skew
        quality = ((similarity(refined.detach(), truth) - 0.45) / 0.45).clamp(0, 1) * (truth[..., 6] > 0)
        bow_error = F.binary_cross_entropy_with_logits(forward_logits, (turn.cos() > 0).float(), reduction="none")
        quality_error = F.binary_cross_entropy_with_logits(quality_logits, quality, reduction="none")
        return {
            "refined_box": weighted_mean(error, matched),
            "refined_bow": weighted_mean(bow_error, matched * truth[..., 5]),
            "refined_score": weighted_mean(quality_error, ~(near & (truth[..., 6] < 0) | may_be_unlabelled)),
        }

    def _jittered(self, ships: Tensor, peaks: Tensor) -> Tensor:
        is_ship = ships[..., 6] > 0
        picks = torch.multinomial(is_ship + 1e-9, self.num_jittered, replacement=True)
        boxes = ships[..., :5].gather(1, picks[..., None].expand(-1, -1, 5))
        boxes = torch.where(is_ship.any(1)[:, None, None], boxes, peaks[:, :1])  # open sea has only false alarms
        strength = 0.2 + 1.3 * torch.rand_like(boxes[..., :1])
        steps = torch.randn_like(boxes) * boxes.new_tensor(JITTER) * strength
        steps[..., 4] *= (5 * boxes[..., 3] / boxes[..., 2]).clamp(0.7, 3)  # a stubby box's axis is less sure
        return moved(boxes, steps)


def _per_image(labels: Labels, images: Tensor) -> Tensor:
    """(B, M, 7): a directed box, then 1 for a ship, -1 for one to ignore and 0 for padding."""
    ships, ignored = labels.ships[inside(labels.ships.boxes[:, :2], *images.shape[2:])], labels.ignored
    rows = torch.cat([F.pad(ships.boxes, (0, 1), value=1), F.pad(ignored.boxes, (0, 1), value=-1)])
    owners = torch.cat([ships.images, ignored.images])
    grouped = rows[owners.argsort()].split(owners.bincount(minlength=len(images)).tolist())
    padded = F.pad(nn.utils.rnn.pad_sequence(list(grouped), batch_first=True), (0, 0, 0, 1))
    padded[..., 2:4].clamp_(min=1e-3)
    return padded
