"""How many cores this process may use, and work shared among them."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath
from threading import RLock
from typing import Any

from tqdm import tqdm

MAX_WORKERS = 4  # each holds a scene's strips, and perhaps a network's activations
SCENES_PER_WORKER = 8  # with fewer, one large scene would leave cores idle


class ProgressBar(tqdm):
    """Shown only on a terminal, and cleared at its end."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, disable=None, leave=False, **kwargs)


ProgressBar.set_lock(RLock())  # tqdm's own lock is for processes, and starts a second Python to watch over it


def workers_for(scenes: int, cores: int) -> int:
    """Small images keep one network from filling the cores, so several are searched at once."""
    return max(min(cores, MAX_WORKERS, scenes // SCENES_PER_WORKER), 1)


def map_on_cores[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], unit: str, workers: int = 0
) -> list[Result]:
    """In order, with a progress bar on a terminal. An error or an interrupt cancels what has not started."""
    pool = ThreadPoolExecutor(workers or min(usable_cores(), MAX_WORKERS))
    try:
        return list(ProgressBar(pool.map(work, items), total=len(items), unit=f" {unit}"))
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores(root: Path = Path("/")) -> int:
    """By its CPU affinity and its container's quota."""
    cores = os.process_cpu_count() or 1
    return max(min(cores, *map(math.ceil, _quotas(root)), cores), 1)


def _quotas(root: Path) -> list[float]:
    """In cores, of this process's control groups and all above them."""
    groups, quotas = {PurePosixPath("/")}, []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            own = PurePosixPath(line.split(":", 2)[-1])
            groups |= {own, *own.parents}
    for group in groups:
        version_2, version_1 = (Path(f"{root}/sys/fs/cgroup{mount}{group}") for mount in ("", "/cpu"))
        for files in ([version_2 / "cpu.max"], [version_1 / "cpu.cfs_quota_us", version_1 / "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # absent, or "max"
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                quotas += [quota / period] if quota > 0 else []
    return quotas
