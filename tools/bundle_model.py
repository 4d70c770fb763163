"""Makes the package's default model: bundle_model.py CONFIG CHECKPOINT...

Give one checkpoint of the config, or one of each of its networks, trained apart.
"""

import sys

import torch
from mmrotate.registry import MODELS

from chpdet_plugin.commands.export import export
from chpdet_plugin.engine.checkpoint import FORMAT_VERSION, plain
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.fitting import read_for_model
from chpdet_plugin.files import BUNDLED_NAME, bundled_file


def main(config: str, *checkpoints: str) -> None:
    cfg = load_config(config)
    model = MODELS.build(cfg.model)
    runs = [read_for_model(path, model) for path in checkpoints]
    model.load_state_dict({name: value for run in runs for name, value in run["state_dict"].items()})
    # Half precision halves the package. Norm statistics need their range, and are small.
    weights = {name: value.half() if value.dim() > 1 else value for name, value in model.state_dict().items()}
    # The run's own config text is left out: it holds the paths of the machine that trained it.
    meta = {key: runs[0]["meta"][key] for key in ("dataset_meta", "epoch", "iter", "seed")}
    meta["chpdet"] = plain(dict(format_version=FORMAT_VERSION, model=cfg.model, scene=cfg.scene))
    checkpoint = bundled_file(BUNDLED_NAME, ".pth")
    torch.save(dict(meta=meta, state_dict=weights), checkpoint)
    export(config, str(checkpoint), checkpoint.with_suffix(".onnx"), half=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
