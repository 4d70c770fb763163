"""Tries a config of the measured comparison with three optimiser settings, scoring on a held-out quarter of `train`."""

import argparse
import tempfile

from mmrotate.registry import DATASETS, RUNNERS

from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.learning_curve import read_curve

ADAMW_RATE = 2e-3


def held_out_score(config: str, crops: int, optimiser: str, rate: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        options = [f"optim_wrapper.optimizer.type={optimiser}", f"optim_wrapper.optimizer.lr={rate}"]
        options += [f"train_dataloader.sampler.crops_per_epoch={crops}", "train_cfg.max_epochs=1"]
        cfg = load_config(config, [*options, f"work_dir={folder}", "log_level=ERROR"])
        images = range(len(DATASETS.build(cfg.train_dataloader.dataset)))
        cfg.train_dataloader.dataset.indices = [index for index in images if index % 4]
        cfg.val_dataloader.dataset.update(split=cfg.train_dataloader.dataset.split, indices=list(images[::4]))
        runner = RUNNERS.build(cfg)
        runner.train()
        return read_curve(folder, runner.iter)[-1]["mAP50_voc12"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("crops", type=int, help="the length of each run")
    parser.add_argument("rates", type=float, nargs="+", help=f"for Muon; AdamW is also tried, at {ADAMW_RATE}")
    args = parser.parse_args()
    for name, rate in [*(("MuonAdamW", rate) for rate in args.rates), ("AdamW", ADAMW_RATE)]:
        print(f"{name} at {rate:g}: {held_out_score(args.config, args.crops, name, rate):.1f} mAP50, VOC12", flush=True)
