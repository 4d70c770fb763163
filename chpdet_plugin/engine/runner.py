"""MMEngine's runner, with safe checkpoints and CPU ranks. All else that we add to a run is a hook."""

import sys
from functools import cache
from types import TracebackType
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import is_distributed
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import Runner, load_state_dict

from chpdet_plugin.engine import preflight
from chpdet_plugin.engine.checkpoint import (
    PlainCheckpointHook,
    directed_classes,
    load_all_weights,
    warn_of_another_scale,
)
from chpdet_plugin.engine.completion import complete
from chpdet_plugin.engine.distributed import share_batch, start_gloo_group
from chpdet_plugin.engine.fitting import read_for_model
from chpdet_plugin.engine.hooks import ChecksHook, DivergenceHook, SavedConfigHook
from chpdet_plugin.engine.learning_curve import LearningCurveHook
from chpdet_plugin.engine.memory import keep_freed_memory
from chpdet_plugin.engine.resuming import ResumeHook, asks_to_resume
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.settings import SceneSettings


@cache  # once is enough
def _show_mistakes_plainly() -> None:
    """MMRotate's scripts own `main`, so a hook is the only place to catch what they let through."""
    show_bug = sys.excepthook  # not always Python's own: Ubuntu replaces it

    def show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, ChpdetError):
            print(f"\nerror: {error}\n", file=sys.stderr)
        else:
            show_bug(kind, error, trace)

    sys.excepthook = show


@RUNNERS.register_module()
class CHPDetRunner(Runner):
    is_training = False  # inside `train`
    directed: list[bool] | None = None  # for each class, whether the weights learned its bows
    _resume: bool

    @classmethod
    def from_cfg(cls, cfg: Any) -> CHPDetRunner:
        _show_mistakes_plainly()
        preflight.require_runnable(cfg)
        complete(cfg)
        runner = super().from_cfg(cfg)
        runner._resume = asks_to_resume(cfg)
        for hook in (ChecksHook, ResumeHook, DivergenceHook, LearningCurveHook, SavedConfigHook, PlainCheckpointHook):
            runner.register_hook(hook())
        return runner

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.launcher in ("pytorch", "slurm") and get_device() == "cpu" and not is_distributed():
            start_gloo_group(self.launcher, env_cfg.get("dist_cfg", {}))
        if env_cfg.get("keep_freed_memory") and get_device() == "cpu":
            keep_freed_memory()
        super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: Any, model: torch.nn.Module) -> torch.nn.Module:
        if self.distributed and get_device() == "cpu":
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(module=model, broadcast_buffers=False, find_unused_parameters=unused)
        return super().wrap_model(model_wrapper_cfg, model)

    def dump_config(self) -> None:
        """Left to `SavedConfigHook`."""

    def train(self) -> torch.nn.Module:
        preflight.require_trainable(self.cfg)
        if self.cfg.get("share_batch") and not (self.auto_scale_lr or {}).get("enable"):
            share_batch(self._train_dataloader, self.world_size)
        self.is_training = True
        try:
            return super().train()
        finally:
            self.is_training = False

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Unlike MMEngine's, this never falls back to an unsafe load. Only fine-tuning may skip weights."""
        checkpoint = read_for_model(filename, self.detector)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        if self.is_training and not self._resume:
            load_state_dict(self.detector, checkpoint["state_dict"], logger=self.logger)
        else:
            loader = self.train_dataloader if self.is_training else self.test_dataloader
            load_all_weights(self.detector, checkpoint, filename, loader.dataset.metainfo.get("classes"))
            warn_of_another_scale(checkpoint, filename, SceneSettings.from_dict(self.cfg.get("scene")))
            self.directed = directed_classes(checkpoint)
        self._has_loaded = True
        self.logger.info(f"Load checkpoint from {filename}")
        return checkpoint

    @property
    def detector(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model
