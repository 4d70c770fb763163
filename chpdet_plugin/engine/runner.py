"""MMEngine's runner, with safe checkpoints, CPU ranks and users' mistakes shown without a traceback."""

import sys
from functools import cache
from itertools import product
from pathlib import Path
from types import TracebackType
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import is_distributed
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import EpochBasedTrainLoop, Runner, load_state_dict

from chpdet_plugin.datasets.wrappers import classes_with_bows
from chpdet_plugin.engine import preflight
from chpdet_plugin.engine.checkpoint import (
    PlainCheckpointHook,
    directed_classes,
    latest_checkpoint,
    load_all_weights,
    warn_of_another_scale,
)
from chpdet_plugin.engine.distributed import start_gloo_group
from chpdet_plugin.engine.fitting import prepare_backbones, read_for_model
from chpdet_plugin.engine.memory import keep_freed_memory
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.settings import SceneSettings


@cache  # once is enough
def _show_mistakes_plainly() -> None:
    """MMRotate's scripts own `main`, so a hook is the only place to catch what they let through."""
    show_bug = sys.excepthook  # not always Python's own: Ubuntu and the exceptiongroup backport replace it

    def show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, ChpdetError):
            print(f"\nerror: {error}\n", file=sys.stderr)
        else:
            show_bug(kind, error, trace)

    sys.excepthook = show


@RUNNERS.register_module()
class CHPDetRunner(Runner):
    _is_training = False
    _has_dumped_config = False
    directed: list[bool] | None = None  # for each class, whether the weights learned its bows
    _resume: bool
    _load_from: str | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Choosing a start, resuming and loading each look into the same file. Loading empties the cache.
        self._read_checkpoint = cache(lambda path: read_for_model(path, self._detector))
        super().__init__(*args, **kwargs)

    @classmethod
    def from_cfg(cls, cfg: Any) -> "CHPDetRunner":
        _show_mistakes_plainly()
        preflight.require_runnable(cfg)
        preflight.take_classes_from_datasets(cfg)
        runner = super().from_cfg(cfg)
        runner.register_hook(PlainCheckpointHook())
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
        """`chpdet compare` pairs the work folder's config with its latest checkpoint, so they change together."""
        if self._is_training and not self._has_dumped_config:
            super().dump_config()
            self._has_dumped_config = True

    def save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        super().save_checkpoint(*args, **kwargs)
        self.dump_config()

    def train(self) -> torch.nn.Module:
        self._is_training = True
        preflight.require_trainable(self.cfg)
        preflight.require_consistent(self.cfg, self.train_dataloader.dataset, training=True)
        self.directed = classes_with_bows(self.train_dataloader.dataset)
        if not latest_checkpoint(self.work_dir):
            self.dump_config()
        self._choose_start()
        return super().train()

    def test(self) -> dict[str, Any]:
        if not (self._is_training or self._has_loaded or self._load_from):
            raise ChpdetError("there are no weights to test; pass --checkpoint")
        preflight.require_consistent(self.cfg, self.test_dataloader.dataset, training=False)
        return super().test()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Unlike MMEngine's, this never falls back to an unsafe load. Only fine-tuning may skip weights."""
        checkpoint = self._read_checkpoint(filename)
        self._read_checkpoint.cache_clear()
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        if self._is_training and not self._resume:
            load_state_dict(self._detector, checkpoint["state_dict"], logger=self.logger)
        else:
            loader = self.train_dataloader if self._is_training else self.test_dataloader
            load_all_weights(self._detector, checkpoint, filename, loader.dataset.metainfo.get("classes"))
            warn_of_another_scale(checkpoint, filename, SceneSettings.from_dict(self.cfg.get("scene")))
            self.directed = directed_classes(checkpoint)
        self._has_loaded = True
        self.logger.info(f"Load checkpoint from {filename}")
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        """A run resumed with another length replays its schedule, which would otherwise keep its old end."""
        planned = self._read_checkpoint(filename).get("message_hub", {}).get("runtime_info", {}).get("max_iters")
        schedulers = self.param_schedulers
        if planned == self.max_iters or not (self._is_training and isinstance(schedulers, list)):
            return super().resume(filename, *args, **kwargs)
        rates = [group["lr"] for group in self.optim_wrapper.param_groups]
        super().resume(filename, resume_param_scheduler=False)
        for group, rate in zip(self.optim_wrapper.param_groups, rates, strict=True):
            group["lr"] = rate
        for step, scheduler in product(range(1, self.iter + 1), schedulers):
            if not scheduler.by_epoch or step % len(self.train_dataloader) == 0:
                scheduler.step()

    @property
    def _detector(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def _choose_start(self) -> None:
        """Lets `--resume` work for fine-tuning too, and skips a download that would only be overwritten."""
        chosen_here = self._load_from and Path(self._load_from).resolve().parent == Path(self.work_dir).resolve()
        latest = latest_checkpoint(self.work_dir)
        if self._resume and latest and not chosen_here:
            self._load_from = latest
        start = self._read_checkpoint(self._load_from) if self._load_from else {}
        self._resume = self._resume and "optimizer" in start
        if self._resume and not latest and self._is_finished(start["meta"]):
            raise ChpdetError(
                f"{self._load_from}: is already at this run's end, so resuming it would train nothing; "
                "to fine-tune it, start without --resume, or else train for longer"
            )
        if start:
            prepare_backbones(self._detector, start["state_dict"], str(self._load_from))

    def _is_finished(self, progress: dict[str, Any]) -> bool:
        if isinstance(self.train_loop, EpochBasedTrainLoop):
            return progress["epoch"] >= self.max_epochs
        return progress["iter"] >= self.max_iters
