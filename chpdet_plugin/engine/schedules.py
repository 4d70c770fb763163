"""A step schedule that follows the length of a run."""

from collections.abc import Sequence
from typing import Any

from mmengine.optim import MultiStepLR
from mmrotate.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class SharesStepLR(MultiStepLR):
    """`MultiStepLR` with its milestones as shares of the run, whose length the runner gives as `end`."""

    def __init__(self, *args: Any, shares: Sequence[float], end: int, **kwargs: Any) -> None:
        length = end - kwargs.get("begin", 0)
        super().__init__(*args, milestones=[max(round(share * length), 1) for share in shares], end=end, **kwargs)
