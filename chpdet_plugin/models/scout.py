"""A heatmap of vessels too small for a network to outline, which tells a finer level where to look."""

import torch
import torch.nn.functional as F
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor

from chpdet_plugin.models.assigner import Labels, draw_gaussians, inside
from chpdet_plugin.models.head import STRIDE, Branch
from chpdet_plugin.models.losses import HeatmapFocalLoss, heatmap_loss

CELL_PX = 8  # of the map that it predicts
NEGLIGIBLE_PX = 10  # an image that may leave longer vessels unlabelled cannot teach where there are none


@MODELS.register_module()
class ScoutHead(BaseModule):
    """Marks the centres of vessels shorter than `max_length_px`, of any class."""

    def __init__(
        self,
        in_channels: int,
        max_length_px: float = 40,
        channels: int = 16,
        loss_weight: float = 0.5,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        self.max_length_px, self.loss_weights = max_length_px, {"scout": loss_weight}
        self.heatmap = Branch(in_channels, channels, 1, bias=-4.6)

    def forward(self, features: Tensor) -> Tensor:
        """(B, H / CELL_PX, W / CELL_PX) scores."""
        return F.max_pool2d(self.heatmap(features), CELL_PX // STRIDE)[:, 0].float().sigmoid()

    def loss(self, features: Tensor, labels: Labels) -> dict[str, Tensor]:
        batch, _, height, width = features.shape
        boxes = torch.cat([labels.ships.boxes, labels.ignored.boxes])
        images = torch.cat([labels.ships.images, labels.ignored.images])
        centres = boxes[:, :2] / STRIDE
        small = (boxes[:, 2] < self.max_length_px) & inside(centres, height, width)
        centres, images = centres[small], images[small]
        target = draw_gaussians(centres, torch.ones_like(centres), 0 * centres[:, 0], images, (batch, 1, height, width))
        complete = (labels.unlabelled_below_px <= NEGLIGIBLE_PX).view(-1, 1, 1, 1)
        # A lone boat is the one that could be missed, so a marina weighs little more than it does.
        weights = images.bincount(minlength=batch).clamp(min=1).view(-1, 1, 1, 1) ** -0.7
        return {"scout": heatmap_loss(HeatmapFocalLoss(), self.heatmap(features), target, complete, weights)}
