"""A short run of a config on three quarters of `train`, scored on the fourth, to choose settings without `val`."""

import argparse
import tempfile

from mmrotate.registry import DATASETS, RUNNERS

from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.learning_curve import SCORES, read_curve


def held_out_scores(config: str, crops: int, options: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        length = [f"train_dataloader.sampler.crops_per_epoch={crops}", "train_cfg.max_epochs=1"]
        cfg = load_config(config, [*options, *length, f"work_dir={folder}", "log_level=ERROR"])
        images = range(len(DATASETS.build(cfg.train_dataloader.dataset)))
        cfg.train_dataloader.dataset.indices = [index for index in images if index % 4]
        cfg.val_dataloader.dataset.update(split=cfg.train_dataloader.dataset.split, indices=list(images[::4]))
        runner = RUNNERS.build(cfg)
        runner.train()
        return read_curve(folder, runner.iter)[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("crops", type=int, help="the length of the run")
    parser.add_argument("options", nargs="*", help="as for --cfg-options, such as optim_wrapper.optimizer.lr=0.01")
    args = parser.parse_args()
    scores = held_out_scores(args.config, args.crops, args.options)
    print(", ".join(f"{name} {scores[name]:.1f}" for name in SCORES))
