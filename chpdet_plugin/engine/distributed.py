"""Several ranks: their process group on CPUs, and their shares of a batch."""

import math
import os
import subprocess
from typing import Any

import torch.distributed


def start_gloo_group(launcher: str, dist_cfg: dict[str, Any]) -> None:
    """MMEngine's launchers assume a GPU for each rank."""
    if launcher == "slurm":
        os.environ.update(
            RANK=os.environ["SLURM_PROCID"],
            WORLD_SIZE=os.environ["SLURM_NTASKS"],
            LOCAL_RANK=os.environ.get("SLURM_LOCALID", "0"),
        )
        os.environ["MASTER_PORT"] = str(dist_cfg.get("port") or os.environ.get("MASTER_PORT", 29500))
        if "MASTER_ADDR" not in os.environ:
            command = ["scontrol", "show", "hostname", os.environ["SLURM_NODELIST"]]
            os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    torch.distributed.init_process_group("gloo")


def share_batch(loader: Any, ranks: int) -> None:
    """Divide a loader's batch among the ranks, so that any number of them take the same steps at the same rate."""
    if isinstance(loader, dict) and ranks > 1:  # it is not built yet
        whole = loader.get("batch_size", 1)
        loader["batch_size"] = math.ceil(whole / ranks)
        if loader["sampler"]["type"] == "CropSampler":
            loader["sampler"]["batch_growth"] = (loader["batch_size"] * ranks, whole)
