"""Chooses the scene for each training crop."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from mmengine.dist import get_dist_info, sync_random_seed
from mmengine.registry import FUNCTIONS
from mmrotate.registry import DATA_SAMPLERS
from torch.utils.data import Sampler

from chpdet_plugin.datasets.hard_negatives import hard_negative_weight
from chpdet_plugin.datasets.wrappers import leaf_datasets, leaf_of, records_of
from chpdet_plugin.errors import ChpdetError

GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@FUNCTIONS.register_module()
def seed_crop_worker(worker_id: int) -> None:
    """From torch's seed for this worker and epoch. MMEngine's own would repeat the first epoch's crops."""
    np.random.seed([torch.initial_seed() % 2**32, get_dist_info()[0]])


def crop_weights(record: dict[str, Any]) -> list[float]:
    return [found.get("crop_weight", 0) for found in record["instances"]]


@DATA_SAMPLERS.register_module()
class CropSampler(Sampler):
    """Draws scenes by the ships they hold, rare classes counting for more, and datasets by their `share`.

    Args:
        crops_per_epoch: Over all ranks; by default, as many as there are ships.
        crowd_power: A scene with k times the ships is drawn k ** power times as often.
        batch_growth: The batch over all ranks, and the configured one, where rounding up has made it larger.
    """

    def __init__(
        self,
        dataset: Any,
        crops_per_epoch: int | None = None,
        seed: int | None = None,
        crowd_power: float = 1,
        batch_growth: tuple[int, int] = (1, 1),
    ) -> None:
        weights, ships = np.array(
            [(sum(crop_weights(one)) + hard_negative_weight(one), len(one["instances"])) for one in records_of(dataset)]
        ).T
        self.shares = (weights + 0.5) ** crowd_power  # empty scenes teach too
        leaves = [leaf_of(dataset, index) for index in range(len(dataset))]
        stated = {leaf: getattr(leaf, "share", None) for leaf in leaf_datasets(dataset)}
        self.is_mixed = any(share is not None for share in stated.values()) and len(stated) > 1
        if self.is_mixed:
            if None in stated.values() or not any(stated.values()):
                raise ChpdetError("give every training dataset a `share`, not all of them 0, or give none")
            for leaf, share in stated.items():
                rows = np.array([other is leaf for other in leaves])
                self.shares[rows] *= share / self.shares[rows].sum()
        self.shares /= self.shares.sum()
        self.rank, world_size = get_dist_info()
        self.count = math.ceil((crops_per_epoch or ships.sum()) * batch_growth[0] / (batch_growth[1] * world_size))
        self.seed = sync_random_seed() if seed is None else seed
        self.epoch = 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch, self.rank])
        if not self.is_mixed:
            return iter(random.choice(len(self.shares), self.count, p=self.shares).tolist())
        # Steps of the golden ratio spread evenly, so every batch holds each dataset's share to about two crops.
        draws = (random.random() + np.arange(self.count) * GOLDEN_RATIO) % 1
        return iter(np.searchsorted(self.shares.cumsum()[:-1], draws, side="right").tolist())

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
