"""What a CHPDet asks of its `roi_head`."""

from abc import ABC, abstractmethod

from mmengine.model import BaseModule
from torch import Tensor

from chpdet_plugin.models.assigner import Labels


class SecondStage(BaseModule, ABC):
    """It is built with `in_channels`, the width of the stride-4 `features`. Boxes are in the pixels of `images`."""

    peak_pool: int  # how many of the first stage's best boxes it wants of each training image
    loss_weights: dict[str, float]  # by the names that `loss` gives

    @abstractmethod
    def loss(
        self, images: Tensor, features: Tensor, peaks: Tensor, peak_scores: Tensor, labels: Labels
    ) -> dict[str, Tensor]:
        """Each term, unweighted. `peaks` are (B, peak_pool, 5) boxes, and `peak_scores` (B, peak_pool)."""

    @abstractmethod
    def refine(self, images: Tensor, features: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For (R, 5) boxes of one image: final boxes, their quality from 0 to 1, and each bow's chance, or NaN."""
