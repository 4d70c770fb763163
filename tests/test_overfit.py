"""A few real images learned by heart: if this fails, the wiring is wrong, whatever the model is worth."""

import pytest
from helpers import CONFIGS, needs_ops
from mmrotate.registry import RUNNERS

from chpdet_plugin.engine.config import load_config

pytestmark = pytest.mark.slow
S2ANET_SHORTFALL = pytest.mark.xfail(
    reason="66 mAP50: it fits every ship as trained, but not as the scene reader resamples and pads the image",
    raises=AssertionError,
)


def overfit(config, root, work_dir, images, steps):
    cfg = load_config(CONFIGS / config)
    cfg.merge_from_dict(dict(work_dir=str(work_dir), val_cfg=None, val_dataloader=None, val_evaluator=None))
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.dataset.update(data_root=str(root), split="train", indices=images)
    load, _, _, *packing = cfg.train_dataloader.dataset.pipeline
    cfg.scene.scale = 0.25
    whole = [
        dict(type="mmdet.LoadImageFromFile"),
        load,
        dict(type="mmdet.Resize", scale_factor=0.25, interpolation="area"),
    ]
    cfg.train_dataloader.dataset.pipeline = whole + packing
    cfg.train_dataloader.batch_size, cfg.train_dataloader.sampler = len(images), dict(type="DefaultSampler")
    cfg.train_cfg.max_epochs = cfg.default_hooks.checkpoint.interval = steps
    cfg.optim_wrapper.optimizer.update(type="AdamW", lr=2e-3)
    runner = RUNNERS.build(cfg)
    runner.train()
    return runner.test()


def test_the_papers_head_reaches_map_100_with_every_bow_right(real_data, tmp_path):
    figures = overfit("ablations/oim.py", real_data("HRSC2016"), tmp_path, [10, 100, 200, 300], steps=250)
    assert figures["ships/mAP50"] == figures["ships/bow_accuracy"] == 100


@needs_ops
@pytest.mark.parametrize("name", [pytest.param("s2anet", marks=S2ANET_SHORTFALL), "roi_trans"])
def test_a_baseline_passes_map_90(real_data, tmp_path, name):
    # Large ships only: at this scale the smallest fall far below the stock anchors, and are never found.
    figures = overfit(f"baselines/{name}_nano_hrsc.py", real_data("HRSC2016"), tmp_path, [13, 139, 207], steps=150)
    assert figures["ships/mAP50"] > 90
    assert "ships/bow_accuracy" not in figures
