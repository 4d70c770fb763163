"""The CHPDet head: heatmaps for centres and bows, and branches that are read at single cells."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
from mmrotate.registry import MODELS, TASK_UTILS
from torch import Tensor, nn

from chpdet_plugin.errors import ChpdetError, require_known_keys
from chpdet_plugin.models.assigner import DENSE_REACH, Labels, ShipBatch, Targets
from chpdet_plugin.models.codings import CODINGS, Coding, Values
from chpdet_plugin.models.decoding import peaks_above, snap_to_heads, top_peaks
from chpdet_plugin.models.frames import scaled, to_bow
from chpdet_plugin.models.losses import heatmap_loss, l1, weighted_mean

STRIDE = 4
SEEN_SCORE = 0.1  # under this, the focal loss on a cell is next to nothing
TEST_DEFAULTS: dict[str, Any] = dict(
    max_per_img=1000, score_thr=0.05, head_thr=0.1, snap_limit=(0.3, 0.5), hull_votes=None
)


class Branch(nn.Module):
    """A 3x3 convolution, ReLU and a 1x1 convolution."""

    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int, bias: float = 0) -> None:
        super().__init__()
        self.hidden = nn.Conv2d(in_channels, hidden_channels, 3, padding=1)
        self.output = nn.Conv2d(hidden_channels, out_channels, 1)
        for name, parameter in self.output.named_parameters():
            if name == "bias":
                nn.init.constant_(parameter, bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(features).relu_())

    def at(self, patches: Tensor) -> Tensor:
        """The same outputs for `patches_at` some cells, without computing the rest of the map."""
        hidden = F.linear(patches, self.hidden.weight.permute(0, 2, 3, 1).flatten(1), self.hidden.bias)
        return F.linear(hidden.relu(), self.output.weight.flatten(1), self.output.bias).float()


def patches_at(features: Tensor, cells: Tensor) -> Tensor:
    """The 3x3 neighbourhoods of (P, 3) cells given as image, x, y; (P, 9 * C)."""
    height, width = features.shape[2:]
    taps = torch.arange(9, device=cells.device)
    x, y = cells[:, 1:2] + taps % 3 - 1, cells[:, 2:3] + taps // 3 - 1
    on_map = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    rows = ((cells[:, :1] * height + y) * width + x) * on_map
    patches = features.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, rows.flatten())
    return (patches * on_map.reshape(-1, 1)).reshape(-1, 9 * features.shape[1])


@MODELS.register_module()
class CHPDetHead(BaseModule):
    """Predicts ships from one stride-4 map per stack. The defaults are the paper's.

    Args:
        num_classes: Channels of the centre heatmap.
        in_channels: Of each map.
        feat_channels: Hidden width of the branches read at cells.
        heatmap_channels: Hidden width of the two heatmaps, if not `feat_channels`.
        num_stacks: Each stack has its own branches. Losses are averaged, and the last stack predicts.
        coding: "head_point", "axis_first", "angle" or "dense", or the name or config of a registered `Coding`.
        head_heatmap: False leaves it out of the "dense" coding, where it only aids training.
        heatmap_bias: The starting logit of both heatmaps.
        loss_heatmap: A registered loss of both heatmaps' logits.
        loss_bbox: A registered loss of the decoded (P, 5) boxes, in map cells, on top of the coding's own.
        assigner: The detector passes that of its `train_cfg`.
        test_cfg: `max_per_img` peaks per tile; their `score_thr`; `head_thr` for head peaks;
            `snap_limit`, how far a bow may move to one, as shares of length and beam, or None; and `hull_votes`,
            the places ahead of the centre, as shares of length, whose mean reading replaces the peak's own.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int = 64,
        feat_channels: int = 256,
        heatmap_channels: int | None = None,
        num_stacks: int = 1,
        coding: str | dict[str, Any] = "head_point",
        head_heatmap: bool = True,
        heatmap_bias: float = -2.19,
        loss_heatmap: dict[str, Any] | None = None,
        loss_bbox: dict[str, Any] | None = None,
        assigner: dict[str, Any] | None = None,
        test_cfg: dict[str, Any] | None = None,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        if isinstance(coding, str) and not (coding in CODINGS or TASK_UTILS.get(coding)):
            raise ChpdetError(f"model.bbox_head.coding is {coding!r}; name a registered one, or one of {list(CODINGS)}")
        self.num_classes = num_classes
        self.coding: Coding = TASK_UTILS.build(
            dict(type=CODINGS.get(coding, coding)) if isinstance(coding, str) else coding
        )
        self.loss_heatmap = MODELS.build(loss_heatmap or dict(type="HeatmapFocalLoss"))
        self.loss_bbox = MODELS.build(loss_bbox) if loss_bbox else None
        self.assigner = TASK_UTILS.build(assigner or dict(type="RotatedGaussianAssigner"))
        require_known_keys(test_cfg, TEST_DEFAULTS, "model.test_cfg")
        self.test_cfg = TEST_DEFAULTS | (test_cfg or {})

        if self.test_cfg["hull_votes"]:
            self._check_votes(self.test_cfg["hull_votes"])

        snaps = self.coding.snaps_to_heads
        terms = ["centre_heatmap", "head_heatmap", *["head_offset"] * snaps, *["bbox"] * bool(loss_bbox)]
        self.loss_weights = dict.fromkeys(terms, 1.0) | self.coding.loss_weights
        has_head_heatmap = snaps or (head_heatmap and self.coding.directed)
        heatmaps = {"centre_heatmap": num_classes} | ({"head_heatmap": 1} if has_head_heatmap else {})
        at_cells = self.coding.branches | ({"head_offset": 2} if snaps else {})
        self.stacks: Any = nn.ModuleList(
            nn.ModuleDict(
                {
                    name: Branch(in_channels, heatmap_channels or feat_channels, channels, heatmap_bias)
                    for name, channels in heatmaps.items()
                }
                | {name: Branch(in_channels, feat_channels, channels) for name, channels in at_cells.items()}
            )
            for _ in range(num_stacks)
        )

    def _check_votes(self, shares: Sequence[float]) -> None:
        if not self.coding.directed:
            raise ChpdetError(
                "model.test_cfg.hull_votes cannot average angles that wrap at 180 degrees; set it to None"
            )
        if not hasattr(self.assigner, "dense_ratios"):  # the user's own
            return
        trained = DENSE_REACH * (self.assigner.dense_ratios or (0, 0))[0]
        if max(map(abs, shares)) > trained:
            raise ChpdetError(
                f"model.test_cfg.hull_votes reads past {trained:g} of a ship's length, at cells that only the "
                "assigner's dense_ratios trains; raise those, or vote nearer the centre"
            )

    def forward(self, maps: Sequence[Tensor]) -> list[Values]:
        """Every branch's whole map, per stack. Training and prediction compute only the cells they read."""
        return [
            {name: branch(features) for name, branch in branches.items()}
            for branches, features in zip(self.stacks, maps, strict=True)
        ]

    def get_targets(self, ships: ShipBatch, ignored: ShipBatch, features: Tensor) -> Targets:
        """Targets for labels in input pixels."""
        batch, _, height, width = features.shape
        ships, ignored = (ShipBatch(scaled(s.boxes, 1 / STRIDE), s.labels, s.images) for s in (ships, ignored))
        with torch.autocast(features.device.type, enabled=False):
            return self.assigner.assign(ships, ignored, (batch, self.num_classes, height, width))

    def loss_by_feat(self, maps: Sequence[Tensor], labels: Labels) -> tuple[Values, Tensor]:
        """The losses, unweighted, and the last stack's centre logits, from which a second stage takes its proposals."""
        targets = self.get_targets(labels.ships, labels.ignored, maps[0])
        losses: dict[str, Any] = defaultdict(float)
        for branches, features in zip(self.stacks, maps, strict=True):
            centre_logits = branches["centre_heatmap"](features)
            mask = targets.centre_mask & ~self._may_be_unlabelled(features, centre_logits, labels.unlabelled_below_px)
            centre_loss = heatmap_loss(
                self.loss_heatmap, centre_logits, targets.centre_heatmap, mask, targets.image_weights
            )
            for name, loss in ({"centre_heatmap": centre_loss} | self._box_losses(branches, features, targets)).items():
                losses[name] += loss / len(maps)
        return dict(losses), centre_logits

    @torch.no_grad()
    def _may_be_unlabelled(self, features: Tensor, centre_logits: Tensor, below_px: Tensor) -> Tensor:
        """(B, 1, H, W): cells that see a ship too short for their image to have labelled. They are no background."""
        seen = (centre_logits.amax(1, keepdim=True).sigmoid() > SEEN_SCORE) & (below_px > 0).view(-1, 1, 1, 1)
        images, _, y, x = seen.nonzero(as_tuple=True)
        if len(images):
            lengths_px = STRIDE * self._boxes_at(features, torch.stack([images, x, y], dim=1))[:, 2]
            seen[images, 0, y, x] = lengths_px < below_px[images]
        return seen

    def _box_losses(self, branches: Any, features: Tensor, targets: Targets) -> Values:
        values = self._values_at(branches, features, targets.cells)
        box_errors = self.coding.errors(values, targets.cells[:, 1:].float(), targets.boxes)
        losses = {name: weighted_mean(errors, targets.weights) for name, errors in box_errors.items()}
        if self.loss_bbox:
            decoded, total = (
                self.coding.decode(values, targets.cells[:, 1:].float()),
                targets.weights.sum().clamp(min=1),
            )
            weight = targets.weights[:, None].expand(-1, 5)
            losses["bbox"] = self.loss_bbox(decoded, targets.boxes[:, :5], weight=weight, avg_factor=total)
        if "head_heatmap" in branches:
            head_logits = branches["head_heatmap"](features)
            losses["head_heatmap"] = heatmap_loss(
                self.loss_heatmap, head_logits, targets.head_heatmap, targets.head_mask
            )
        if "head_offset" in branches:
            errors = l1(branches["head_offset"].at(patches_at(features, targets.head_cells)), targets.head_offsets)
            losses["head_offset"] = weighted_mean(errors, torch.ones_like(errors))
        return losses

    def predict_by_feat(self, features: Tensor, floor: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (N, 5) in pixels, scores and labels of one image's best peak and all others above `floor`."""
        branches, settings = self.stacks[-1], self.test_cfg
        centre_logits = branches["centre_heatmap"](features)
        scores, labels, cells = peaks_above(centre_logits, settings["max_per_img"], floor)
        boxes = self._boxes_at(features, cells)
        if settings["hull_votes"]:
            boxes = self._voted_boxes(features, boxes, boxes.new_tensor(settings["hull_votes"]))
        if "head_offset" in branches and settings["snap_limit"]:
            head_logits = branches["head_heatmap"](features)
            head_scores, _, head_cells = peaks_above(head_logits, settings["max_per_img"], settings["head_thr"])
            heads = head_cells[:, 1:] + branches["head_offset"].at(patches_at(features, head_cells))
            boxes = snap_to_heads(boxes, heads, head_scores > settings["head_thr"], settings["snap_limit"])
        return scaled(boxes, STRIDE), scores, labels

    def _voted_boxes(self, features: Tensor, boxes: Tensor, shares: Tensor) -> Tensor:
        """Each box again, from the mean of the branches at several cells along its keel."""
        points = boxes[:, None, :2] + 2 * shares[:, None] * to_bow(boxes)[:, None]
        last_x, last_y = (torch.ones_like(shares) * (features.shape[axis] - 1) for axis in (3, 2))
        cells = points.floor().clamp(min=0).minimum(torch.stack([last_x, last_y], dim=1))
        values = self._values_at(self.stacks[-1], features, F.pad(cells.flatten(0, 1), (1, 0)).long())
        means = {name: read.view(-1, len(shares), read.shape[1]).mean(dim=1) for name, read in values.items()}
        return self.coding.decode(means, cells.mean(dim=1))

    @torch.no_grad()
    def peak_boxes(self, features: Tensor, centre_logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """(B, count, 5) boxes in pixels at each image's highest peaks, and their (B, count) scores."""
        scores, _, cells = top_peaks(centre_logits, count)
        images = torch.arange(len(cells), device=cells.device).repeat_interleave(count)
        boxes = self._boxes_at(features, torch.cat([images[:, None], cells.flatten(0, 1)], dim=1))
        return scaled(boxes, STRIDE).view(-1, count, 5), scores

    def _values_at(self, branches: Any, features: Tensor, cells: Tensor) -> Values:
        patches = patches_at(features, cells)
        return {name: branches[name].at(patches) for name in self.coding.branches}

    def _boxes_at(self, features: Tensor, cells: Tensor) -> Tensor:
        return self.coding.decode(self._values_at(self.stacks[-1], features, cells), cells[:, 1:].float())
