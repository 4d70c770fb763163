"""Latency of CHPDet and MMRotate's detectors on one real 512 px tile, all through PyTorch.

Nano has its trained weights and pays for the ships it finds. The others are untrained and find none.
"""

import statistics

import numpy as np
import torch
from common import mosaic, val_images
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmrotate.registry import MODELS

from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.memory import keep_freed_memory
from chpdet_plugin.engine.runs import median_latency_ms
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.files import CONFIGS
from chpdet_plugin.imagery.scene import ArrayScene
from chpdet_plugin.inference.search import TileModel
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models.tile_model import tile_model

DETECTORS = {
    "S2A-Net R50": "baselines/s2anet_fgsd.py",
    "RTMDet-R-tiny": "baselines/rtmdet_fgsd.py",
    "CHPDet DLA-34": "chpdet_fgsd.py",
    "CHPDet nano": "chpdet_nano_hrsc.py",
}


def build(config: str) -> TileModel:
    cfg = load_config(CONFIGS / config)
    detector = revert_sync_batchnorm(MODELS.build(cfg.model))
    if "nano" in config:
        detector.load_state_dict(read_checkpoint("bundled:hrsc")["state_dict"])
    elif cfg.model.type != "CHPDet":
        detector.backbone.pretrained, detector.backbone.init_cfg = False, None
        detector.init_weights()
    return tile_model(detector.eval(), [], SceneSettings.from_dict(cfg.scene))


def main() -> None:
    MMLogger.get_current_instance().setLevel("ERROR")
    keep_freed_memory()
    tile = ArrayScene(np.ascontiguousarray(mosaic(val_images()[:4], columns=2)[0][:1280, :1280])).read((512, 512))
    models = {name: build(config) for name, config in DETECTORS.items()}
    rounds = [
        {name: median_latency_ms(model, tile, model.settings.score_thr) for name, model in models.items()}
        for _ in range(3)
    ]
    ms = {name: statistics.median(times[name] for times in rounds) for name in models}
    rows = [
        [name, time, f"{ms['S2A-Net R50'] / time:.2f}", f"{ms['RTMDet-R-tiny'] / time:.2f}"]
        for name, time in ms.items()
    ]
    print(markdown_table([f"{torch.get_num_threads()} threads", "ms", "speed / S2A-Net", "speed / RTMDet-R"], rows))


if __name__ == "__main__":
    main()
