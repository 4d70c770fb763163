"""The detector: backbone, neck and head, behind MMDetection's interface."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from torch import Tensor

from chpdet_plugin.models.assigner import Ships


def gather_ships(instances: Sequence[InstanceData]) -> Ships:
    """One batch's labels. The data preprocessor has already made their boxes (N, 6) tensors."""
    images = [torch.full_like(found.labels, index) for index, found in enumerate(instances)]
    boxes = torch.cat([found.bboxes for found in instances])
    return Ships(boxes, torch.cat([found.labels for found in instances]), torch.cat(images))


@MODELS.register_module()
class CHPDet(BaseDetector):
    """Finds each ship as a centre, a size and a bow.

    `neck` may be a list, applied in order. Predicted `bboxes` are (N, 6) tensors, laid out as `DirectedBoxes`.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        bbox_head: dict[str, Any],
        neck: dict[str, Any] | list[dict[str, Any]] | None = None,
        train_cfg: dict[str, Any] | None = None,
        test_cfg: dict[str, Any] | None = None,
        data_preprocessor: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck) if neck else None
        self.bbox_head = MODELS.build(bbox_head, default_args=dict(train_cfg=train_cfg, test_cfg=test_cfg))
        self.test_cfg = self.bbox_head.test_cfg
        self.to(memory_format=torch.channels_last)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        maps = self.backbone(batch_inputs.contiguous(memory_format=torch.channels_last))
        return self.neck(maps) if self.neck else maps

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        ships = gather_ships([sample.gt_instances for sample in batch_data_samples])
        ignored = gather_ships([sample.ignored_instances for sample in batch_data_samples])
        return self.bbox_head.loss_by_feat(batch_inputs, self.extract_feat(batch_inputs), ships, ignored)

    def predict(self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True) -> SampleList:
        maps = self.extract_feat(batch_inputs)[-1]
        for image, features, sample in zip(batch_inputs, maps, batch_data_samples, strict=True):
            min_score = image.new_tensor(sample.get("min_score", 0))
            boxes, scores, labels = self.detect_one(image[None], features[None], min_score)
            if rescale and "scale_factor" in sample:  # a stock Resize came before
                boxes[:, :4] /= boxes.new_tensor(sample.scale_factor).repeat(2)
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        return batch_data_samples

    def detect_one(self, image: Tensor, features: Tensor, min_score: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(N, 6) boxes, scores and labels for a batch of one image. This is what gets exported."""
        boxes, scores, labels = self.bbox_head.predict_by_feat(image, features, min_score)
        rows = (scores > min_score.clamp(min=self.test_cfg["score_thr"])).nonzero()[:, 0]
        return (F.pad(boxes, (0, 1), value=float(self.bbox_head.coding.directed))[rows], scores[rows], labels[rows])

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList | None = None) -> list[dict[str, Tensor]]:
        return self.bbox_head(self.extract_feat(batch_inputs))
