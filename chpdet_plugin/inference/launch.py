"""This process's place in a `torchrun` or Slurm launch."""

import os
from dataclasses import dataclass

from chpdet_plugin.errors import ChpdetError

SPECIAL_STEPS = 0xFFFFFFF0  # from here on, Slurm numbers its batch and interactive shells


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1  # ranks that share this one's cores

    @classmethod
    def from_environment(cls) -> Launch:
        env = os.environ
        # Batch scripts, interactive shells and cluster notebooks also see ranks, but no other rank runs with them.
        is_step = "SLURM_JOB_ID" not in env or int(env.get("SLURM_STEP_ID", SPECIAL_STEPS)) < SPECIAL_STEPS
        if {"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"} <= env.keys():
            values = [env["RANK"], env["WORLD_SIZE"], env.get("LOCAL_RANK", "0"), env.get("LOCAL_WORLD_SIZE", "1")]
        elif "SLURM_PROCID" in env and is_step and "SLURM_PTY_PORT" not in env:
            size = env.get("SLURM_STEP_NUM_TASKS") or env.get("SLURM_NTASKS", "1")
            values = [env["SLURM_PROCID"], size, env.get("SLURM_LOCALID", "0"), "1"]  # srun binds cores itself
        else:
            return cls()
        if not (all(value.isdecimal() for value in values) and int(values[0]) < int(values[1])):
            raise ChpdetError(f"the environment says rank {values[0]} of {values[1]}; unset RANK and WORLD_SIZE")
        return cls(*map(int, values))
