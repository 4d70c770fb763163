"""Where a run starts, and how a resumed one finds its place in a schedule that may have changed."""

import sys
from itertools import product
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop

from chpdet_plugin.engine.checkpoint import latest_checkpoint, read_checkpoint
from chpdet_plugin.engine.fitting import prepare_backbones, read_for_model
from chpdet_plugin.engine.idle_settings import as_in_file
from chpdet_plugin.errors import ChpdetError


def asks_to_resume(cfg: Config) -> bool:
    """MMRotate's script, which always sets `launcher`, overwrites `resume` with whether its own flag was given."""
    if cfg.get("resume") or "launcher" not in cfg:
        return bool(cfg.get("resume"))
    options = [word.lower() for word in sys.argv if word.startswith("resume=")]
    if options:
        return options[-1] == "resume=true"
    written = as_in_file(cfg)
    return bool(written.get("resume")) and "launcher" not in written  # a work folder's copy only records the flag


class ResumeHook(Hook):
    """Lets `--resume` work for fine-tuning too, and skips a download that would only be overwritten."""

    priority = "VERY_HIGH"

    def before_run(self, runner: Any) -> None:
        runner._resume = runner._resume and runner.is_training
        if not runner.is_training:
            return
        given, latest = runner._load_from, latest_checkpoint(runner.work_dir)
        if (
            runner._resume
            and latest
            and not (given and Path(given).resolve().parent == Path(runner.work_dir).resolve())
        ):
            _require_one_run(given, latest)
            runner._load_from = latest
        start = read_for_model(runner._load_from, runner.detector) if runner._load_from else {}
        if runner._resume and latest and "optimizer" not in start:
            raise ChpdetError(
                f"{runner._load_from}: has no optimiser state, so it cannot be resumed; to go on from its weights, "
                "give it as load_from with a new --work-dir"
            )
        runner._resume = runner._resume and "optimizer" in start
        if runner._resume and not latest and _step_of(runner, start["meta"]) >= runner.max_iters:
            raise ChpdetError(
                f"{given}: is already at this run's end, so resuming it would train nothing; "
                "to fine-tune it, start without --resume, or else train for longer"
            )
        if start:
            prepare_backbones(runner.detector, start["state_dict"], str(runner._load_from))

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        """The config's schedule is replayed, since the stored one is for the old rate, length, batch and ranks."""
        if not (runner._resume and runner.is_training and isinstance(runner.param_schedulers, list)):
            return
        if any(getattr(scheduler, "need_val_args", False) for scheduler in runner.param_schedulers):
            return  # it followed scores that are gone
        step = _step_of(runner, checkpoint["meta"])
        for done, scheduler in product(range(1, step + 1), runner.param_schedulers):
            if not scheduler.by_epoch or done % len(runner.train_dataloader) == 0:
                scheduler.step()
        rates = {key: value for key, value in runner.optim_wrapper.state_dict().items() if "param" in key}
        checkpoint["optimizer"] |= rates
        checkpoint["meta"]["iter"] = step
        checkpoint.pop("param_schedulers", None)


def _step_of(runner: Any, progress: dict[str, Any]) -> int:
    """This run's step at the point that a checkpoint had reached."""
    by_epoch = isinstance(runner.train_loop, EpochBasedTrainLoop)
    return progress["epoch"] * len(runner.train_dataloader) if by_epoch else progress["iter"]


def _require_one_run(given: str | None, latest: str) -> None:
    """The folder's own checkpoint is the one to resume, unless `given` is another run that could be resumed too."""
    if not given or repr(given) in read_checkpoint(latest)["meta"].get("cfg", ""):
        return
    if "optimizer" in read_checkpoint(given):
        raise ChpdetError(
            f"both {given} and the work folder's own {latest} could be resumed. For the first, give a new --work-dir; "
            "for the second, set load_from=None"
        )
