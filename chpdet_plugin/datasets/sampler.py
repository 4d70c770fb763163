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


@FUNCTIONS.register_module()
def seed_crop_worker(worker_id: int) -> None:
    """From torch's seed for this worker and epoch. MMEngine's own would repeat the first epoch's crops."""
    np.random.seed([torch.initial_seed() % 2**32, get_dist_info()[0]])


def crop_weights(record: dict[str, Any]) -> list[float]:
    return [found.get("crop_weight", 0) for found in record["instances"]]


@DATA_SAMPLERS.register_module()
class CropSampler(Sampler):
    """Draws scenes by the ships they hold, rare classes counting for more.

    An epoch is `crops_per_epoch` crops over all ranks; by default, as many as there are ships.
    """

    def __init__(self, dataset: Any, crops_per_epoch: int | None = None, seed: int | None = None) -> None:
        weights = [crop_weights(dataset.get_data_info(index)) for index in range(len(dataset))]
        shares = np.array([sum(scene) + 0.5 for scene in weights])  # empty scenes teach what is not a ship
        self.shares = shares / shares.sum()
        self.rank, world_size = get_dist_info()
        self.count = math.ceil((crops_per_epoch or sum(map(len, weights))) / world_size)
        self.seed = sync_random_seed() if seed is None else seed
        self.epoch = 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch, self.rank])
        return iter(random.choice(len(self.shares), self.count, p=self.shares).tolist())

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
