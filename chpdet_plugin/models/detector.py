"""The detector: backbone, neck, head and second stage, behind MMDetection's interface."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector
from mmdet.structures import SampleList
from mmdet.utils import OptMultiConfig
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from torch import Tensor

from chpdet_plugin.errors import ChpdetError, require_known_keys
from chpdet_plugin.models.batches import labels_of
from chpdet_plugin.models.head import STRIDE
from chpdet_plugin.models.tile_model import WholeImages

_NOT_GIVEN: Mapping[str, Any] = {}


def with_current_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 kept the second stage inside the head."""
    return {name.replace("bbox_head.refiner.", "roi_head."): value for name, value in weights.items()}


def _merged_stage(current: Mapping[str, Any] | None, former: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The second stage under its two names. The one with a type is the base's, and the other overrides it."""
    if current is None or former is None:
        return None
    return {**current, **former} if "type" in current else {**former, **current}


@MODELS.register_module()
class CHPDet(WholeImages, BaseDetector):
    """Finds each ship as a centre, a size and a bow. Predicted `bboxes` are (N, 6), laid out as `DirectedBoxes`.

    Args:
        neck: May be a list, applied in order.
        bbox_head: Its `loss_weights` override those of every stage, by the name after `loss_` in the log.
        roi_head: A `SecondStage`, such as `HullRefiner`.
        scout_head: A `ScoutHead`, if a finer level is to follow this network.
        train_cfg: Holds `assigner`, and may hold `lengths_px`: ships outside that range are left to other levels,
            and so are background here.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        bbox_head: dict[str, Any],
        neck: dict[str, Any] | list[dict[str, Any]] | None = None,
        roi_head: Mapping[str, Any] | None = _NOT_GIVEN,
        scout_head: dict[str, Any] | None = None,
        train_cfg: dict[str, Any] | None = None,
        test_cfg: dict[str, Any] | None = None,
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor, init_cfg=init_cfg)
        require_known_keys(train_cfg, ("assigner", "lengths_px"), "model.train_cfg")
        bbox_head, train_cfg = dict(bbox_head), train_cfg or {}
        loss_weights = bbox_head.pop("loss_weights", None) or {}
        if "refiner" in bbox_head:  # where format-1 checkpoints and their configs describe the second stage
            refiner = bbox_head.pop("refiner")
            roi_head = _merged_stage(roi_head, refiner)
        width = dict(in_channels=bbox_head.get("in_channels", 64))
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck) if neck else None
        # Before the head, as a stored optimiser state knows the parameters only by their order.
        self.roi_head = MODELS.build(dict(roi_head), default_args=width) if roi_head else None
        self.bbox_head = MODELS.build(
            bbox_head, default_args=dict(assigner=train_cfg.get("assigner"), test_cfg=test_cfg)
        )
        self.scout_head = MODELS.build(scout_head, default_args=width) if scout_head else None
        self.test_cfg = self.bbox_head.test_cfg
        self.lengths_px = train_cfg.get("lengths_px") or (0, math.inf)
        parts = filter(None, (self.bbox_head, self.roi_head, self.scout_head))
        defaults = {name: weight for part in parts for name, weight in part.loss_weights.items()}
        require_known_keys(loss_weights, defaults, "model.bbox_head.loss_weights")
        self.loss_weights = defaults | loss_weights
        self.to(memory_format=torch.channels_last)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> None:
        """MMEngine's tools load checkpoints without passing through our reader."""
        renamed = with_current_names(state_dict)
        state_dict.clear()
        state_dict.update(renamed)
        super()._load_from_state_dict(state_dict, *args, **kwargs)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        maps = self.backbone(batch_inputs.contiguous(memory_format=torch.channels_last))
        return self.neck(maps) if self.neck else maps

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        maps, stacks = self.extract_feat(batch_inputs), len(self.bbox_head.stacks)
        if maps[0].shape[-1] * STRIDE != batch_inputs.shape[-1] or len(maps) != stacks:
            strides = [batch_inputs.shape[-1] // features.shape[-1] for features in maps]
            raise ChpdetError(f"the head takes {stacks} map(s) of stride 4, not {strides}; check model.neck")
        labels = labels_of(batch_data_samples)
        lengths = labels.ships.boxes[:, 2]
        in_range = replace(labels, ships=labels.ships[(lengths >= self.lengths_px[0]) & (lengths < self.lengths_px[1])])
        losses, centre_logits = self.bbox_head.loss_by_feat(maps, in_range)
        if self.roi_head:
            peaks, scores = self.bbox_head.peak_boxes(maps[-1], centre_logits, self.roi_head.peak_pool)
            losses |= self.roi_head.loss(batch_inputs, maps[-1], peaks, scores, in_range)
        if self.scout_head:
            losses |= self.scout_head.loss(maps[-1], labels)
        return {f"loss_{name}": self.loss_weights[name] * loss for name, loss in losses.items()}

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        maps = self.extract_feat(batch_inputs)[-1]
        for image, features, sample in zip(batch_inputs, maps, batch_data_samples, strict=True):
            min_score = image.new_tensor(sample.get("min_score", 0))
            boxes, scores, labels, bow_scores, sample.is_full = self.detect_one(image[None], features[None], min_score)
            if rescale and "scale_factor" in sample:  # a stock Resize came before
                boxes[:, :4] /= boxes.new_tensor(sample.scale_factor).repeat(2)
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels, bow_scores=bow_scores)
            if self.scout_head:
                sample.scout_map = self.scout_head(features[None])[0]
        return batch_data_samples

    def detect_one(
        self, image: Tensor, features: Tensor, min_score: Tensor, proposals: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """(N, 6) boxes, scores, labels, bow scores, and whether the peaks reached their cap, for a batch of one.

        This is what gets exported. Outside `proposals`, (P, 5), go through the second stage too. They come last, in
        order, whatever they score.
        """
        least = self.test_cfg["score_thr"]
        # With a second stage, a score is the geometric mean of both stages', so a weaker peak may still pass.
        floor = (min_score.square() if self.roi_head else min_score).clamp(min=least)
        boxes, scores, labels = self.bbox_head.predict_by_feat(features, floor)
        is_full = (scores > floor).sum() >= self.test_cfg["max_per_img"]
        is_given, bow_scores = torch.zeros_like(scores), scores * torch.nan
        if self.roi_head:
            if proposals is not None:
                ones = torch.ones_like(proposals[:, 0])
                boxes, scores = torch.cat([boxes, proposals]), torch.cat([scores, ones])
                labels, is_given = torch.cat([labels, 0 * ones.long()]), torch.cat([is_given, ones])
            boxes, quality, bow_scores = self.roi_head.refine(image, features, boxes)
            scores = (scores * quality).sqrt() * (scores + is_given > floor)
        rows = ((scores > min_score.clamp(min=least)) | (is_given > 0)).nonzero()[:, 0]
        boxes = F.pad(boxes, (0, 1), value=float(self.bbox_head.coding.directed))
        return boxes[rows], scores[rows], labels[rows], bow_scores[rows], is_full

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None) -> list[dict[str, Tensor]]:
        return self.bbox_head(self.extract_feat(batch_inputs))
