"""The hooks that keep a run from going wrong in silence."""

from typing import Any

from mmengine.dist import all_reduce
from mmengine.hooks import Hook
from mmengine.runner import Runner

from chpdet_plugin.datasets.wrappers import classes_with_bows
from chpdet_plugin.engine import preflight
from chpdet_plugin.engine.checkpoint import latest_checkpoint
from chpdet_plugin.errors import ChpdetError


class ChecksHook(Hook):
    """Checks the config against its datasets, once those are read."""

    priority = "HIGHEST"

    def before_run(self, runner: Any) -> None:
        if runner.is_training:
            preflight.require_consistent(runner.cfg, runner.train_dataloader.dataset, training=True)
            if runner.val_loop:
                preflight.require_same_classes(runner.train_dataloader.dataset, runner.val_dataloader.dataset)
            runner.directed = classes_with_bows(runner.train_dataloader.dataset)
        elif runner.directed is None and not (runner._has_loaded or runner._load_from):
            raise ChpdetError("there are no weights to test; pass --checkpoint")

    def before_val(self, runner: Any) -> None:
        if not runner.is_training:
            preflight.require_consistent(runner.cfg, runner.val_dataloader.dataset, training=False)

    def before_test(self, runner: Any) -> None:
        preflight.require_consistent(runner.cfg, runner.test_dataloader.dataset, training=False)


class DivergenceHook(Hook):
    """Stops at a loss that is not finite, and before such weights replace a checkpoint."""

    priority = "HIGHEST"

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        faults = (~outputs["loss"].detach().isfinite()).sum().float()
        all_reduce(faults)  # all ranks stop together, or the others would wait for ever
        if faults:
            self._stop(runner, "the loss is")

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if not all(weights.isfinite().all() for weights in checkpoint["state_dict"].values()):
            self._stop(runner, "the weights are")

    def _stop(self, runner: Any, subject: str) -> None:
        latest = latest_checkpoint(runner.work_dir)
        kept = f"{latest} is the last good checkpoint" if latest else "No checkpoint was saved"
        raise ChpdetError(
            f"{subject} not finite at step {runner.iter + 1}, so training has stopped. {kept}. "
            "Lower optim_wrapper.optimizer.lr, or set optim_wrapper.clip_grad"
        )


class SavedConfigHook(Hook):
    """`chpdet compare` pairs a work folder's config with its latest checkpoint, so they change together."""

    priority = "LOWEST"
    is_saved = False  # formatting a config takes seconds, so it is done once

    def before_train(self, runner: Any) -> None:
        if not latest_checkpoint(runner.work_dir):
            self._save(runner)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._save(runner)

    def _save(self, runner: Any) -> None:
        if not self.is_saved:
            Runner.dump_config(runner)
        self.is_saved = True
