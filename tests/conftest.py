import os
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CONFIGS, painted_card, painted_predict, run_mim

from chpdet_plugin import api
from chpdet_plugin.datasets.synthetic import write_harbours
from chpdet_plugin.engine.config import register_everything


@pytest.fixture(autouse=True)
def _seeded_and_registered():
    register_everything()
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    """A function from a dataset's name to its folder, which skips the test if that is absent."""

    def folder(name):
        path = Path(os.environ.get("CHPDET_DATA", "data"), name).absolute()
        if not path.exists():
            pytest.skip(f"needs real imagery: put {name} in the folder that CHPDET_DATA names")
        return path

    return folder


@pytest.fixture(scope="session")
def harbours(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "demo"
    write_harbours(root, train=4, test=2, size_px=1024)
    return root


@pytest.fixture(scope="session")
def trained(harbours, tmp_path_factory):
    """The work folder of a very short `mim train` of the demo config, started away from the checkout."""
    folder = tmp_path_factory.mktemp("elsewhere")
    options = ["train_cfg.max_epochs=2", "train_dataloader.sampler.crops_per_epoch=320"]
    run_mim("train", CONFIGS / "chpdet_demo.py", "--cfg-options", *options, cwd=folder, data=harbours.parent)
    return folder / "work_dirs" / "chpdet_demo"


@pytest.fixture
def painted_model(monkeypatch):
    """Makes the default model one that finds `paint_ships` exactly. Returns the tiles it was shown."""
    shown = []

    def predict(pixels, min_score):
        shown.append(pixels.shape)
        return painted_predict(pixels, min_score)

    monkeypatch.setattr(api, "load_onnx", lambda *_: (predict, painted_card()))
    return shown
