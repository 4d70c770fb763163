"""Bundles the mean of one run's checkpoints as the package's model: bundle_model.py CONFIG CHECKPOINT..."""

import sys

import torch

from chpdet_plugin.commands.export import export
from chpdet_plugin.engine.checkpoint import FORMAT_VERSION, plain, read_checkpoint
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.files import BUNDLED_CHECKPOINT, BUNDLED_ONNX


def main(config: str, *checkpoints: str) -> None:
    cfg, runs = load_config(config), [read_checkpoint(path) for path in checkpoints]
    trained = runs[-1]
    for name, value in trained["state_dict"].items():
        if value.is_floating_point():
            value.copy_(torch.stack([run["state_dict"][name] for run in runs]).mean(0))
    # Half precision keeps the two files under 25 MB. Norm statistics need their range, and are small.
    weights = {name: value.half() if value.dim() > 1 else value for name, value in trained["state_dict"].items()}
    # The run's own config text is left out: it holds the paths of the machine that trained it.
    meta = {key: trained["meta"][key] for key in ("dataset_meta", "epoch", "iter", "seed")}
    meta["chpdet"] = plain(dict(format_version=FORMAT_VERSION, model=cfg.model, scene=cfg.scene))
    torch.save(dict(meta=meta, state_dict=weights), BUNDLED_CHECKPOINT)
    export(config, str(BUNDLED_CHECKPOINT), BUNDLED_ONNX)


if __name__ == "__main__":
    main(*sys.argv[1:])
