"""Process groups on CPUs. MMEngine's launchers assume a GPU for each rank."""

import os
import subprocess
from typing import Any

import torch.distributed


def start_gloo_group(launcher: str, dist_cfg: dict[str, Any]) -> None:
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
