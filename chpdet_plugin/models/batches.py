"""A batch's labels as a few tensors, however many crops it has."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import FUNCTIONS
from mmengine.structures import InstanceData

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.models.assigner import Labels, ShipBatch


class JoinedSample(DetDataSample):
    """Stands for all of a batch's samples. Its instances say which of the `images` each is on."""


@FUNCTIONS.register_module()
def join_crops(crops: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A `collate_fn`. MMEngine's own passes on five tensors a crop, and moving those one by one starves a GPU."""
    samples = [crop["data_samples"] for crop in crops]
    if len({crop["inputs"].shape for crop in crops}) > 1:
        raise ChpdetError("join_crops takes crops of one size; remove train_dataloader.collate_fn")
    return dict(inputs=torch.stack([crop["inputs"] for crop in crops]), data_samples=[_joined(samples)])


def labels_of(samples: SampleList) -> Labels:
    batch = samples[0] if isinstance(samples[0], JoinedSample) else _joined(samples)
    ships, ignored = (ShipBatch(s.bboxes, s.labels, s.images) for s in (batch.gt_instances, batch.ignored_instances))
    return Labels(ships, ignored, ships.boxes.new_tensor(batch.unlabelled_below_px))


def _joined(samples: SampleList) -> JoinedSample:
    return JoinedSample(
        gt_instances=_joined_instances([sample.gt_instances for sample in samples]),
        ignored_instances=_joined_instances([sample.ignored_instances for sample in samples]),
        metainfo=dict(unlabelled_below_px=[sample.get("unlabelled_below_px", 0) for sample in samples]),
    )


def _joined_instances(per_image: Sequence[InstanceData]) -> InstanceData:
    return InstanceData(
        bboxes=torch.cat([get_box_tensor(ships.bboxes) for ships in per_image]),
        labels=torch.cat([ships.labels for ships in per_image]),
        images=torch.cat([torch.full_like(ships.labels, index) for index, ships in enumerate(per_image)]),
    )
