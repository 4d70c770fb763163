"""A few real images learned by heart: if this fails, the wiring is wrong, whatever the model is worth."""

import pytest
from helpers import CONFIGS, needs_ops
from mmrotate.registry import RUNNERS

from chpdet_plugin.engine.config import load_config

pytestmark = pytest.mark.slow


@pytest.fixture
def config_for(real_data, tmp_path):
    def config(name, images, scale):
        cfg = load_config(CONFIGS / name)
        cfg.merge_from_dict(dict(work_dir=str(tmp_path), val_cfg=None, val_dataloader=None, val_evaluator=None))
        for loader in (cfg.train_dataloader, cfg.test_dataloader):
            loader.dataset.update(data_root=str(real_data("HRSC2016")), split="train", indices=images)
        cfg.scene.scale, cfg.train_dataloader.batch_size = scale, 4
        return cfg

    return config


def trained_and_tested(cfg):
    runner = RUNNERS.build(cfg)
    runner.train()
    return runner.test()


def test_the_papers_head_reaches_map_100_with_every_bow_right(config_for):
    cfg = config_for("ablations/oim.py", [10, 100, 200, 300], scale=0.25)
    load, _, _, pack = cfg.train_dataloader.dataset.pipeline
    resize = dict(type="mmdet.Resize", scale_factor=cfg.scene.scale, interpolation="area")
    cfg.train_dataloader.dataset.pipeline = [dict(type="mmdet.LoadImageFromFile"), load, resize, pack]
    cfg.train_dataloader.sampler = dict(type="DefaultSampler")
    cfg.train_cfg.max_epochs = cfg.default_hooks.checkpoint.interval = 250
    cfg.optim_wrapper.optimizer.update(type="AdamW", lr=2e-3)
    figures = trained_and_tested(cfg)
    assert figures["ships/mAP50"] == figures["ships/bow_accuracy"] == 100


@needs_ops
@pytest.mark.parametrize("name", ["s2anet", "roi_trans"])
def test_a_baseline_passes_map_90(config_for, name):
    # Large ships only: at this scale the smallest fall far below the stock anchors, and are never found.
    cfg = config_for(f"baselines/{name}_nano_hrsc.py", [13, 139, 207], scale=0.16)
    # S2A-Net also learns its surroundings by heart. So crops shift, and are as large as the scenes it is tested on.
    load, crop, _, *packing = cfg.train_dataloader.dataset.pipeline
    crop.update(size_px=192, scale=cfg.scene.scale, zoom=(1, 1), max_turn_deg=0, mirror=False)
    cfg.train_dataloader.dataset.pipeline = [load, crop, *packing]
    cfg.train_dataloader.sampler.crops_per_epoch = 1200
    cfg.train_cfg.max_epochs, cfg.optim_wrapper.optimizer.lr = 1, 3e-3
    figures = trained_and_tested(cfg)
    assert figures["ships/mAP50"] > 90
    assert "ships/bow_accuracy" not in figures
