"""For configs: one training set from several, without writing its pipeline out for each."""

from collections.abc import Mapping
from typing import Any


def mixed_crops(
    sets: Mapping[str, Any], size_px: int, max_blur_px: float, hard_negatives: str | None = None, **uses: dict[str, Any]
) -> dict[str, Any]:
    """A `ConcatDataset` of the named sets' `train` splits.

    A use holds `share` and arguments of `SceneCrop`. It may hold `soften`, for `DeliveryJitter`.
    """
    datasets = []
    for name, use in uses.items():
        crop = dict(type="SceneCrop", size_px=size_px, fill=0.8, near_mistake=0.12) | use
        pipeline = [
            dict(type="mmdet.LoadAnnotations", box_type="dbox"),
            crop,
            dict(type="SensorJitter", strength=0.35, grey=0.1),
            dict(type="DeliveryJitter", max_blur_px=max_blur_px, soften=crop.pop("soften", 0.2)),
            dict(type="mmdet.PackDetInputs"),
        ]
        share = crop.pop("share")
        datasets.append(dict(sets[name], split="train", share=share, hard_negatives=hard_negatives, pipeline=pipeline))
    return dict(type="ConcatDataset", datasets=datasets)
