"""The paper's detector learns, through `mim` and from its shipped configs."""

import pytest
from helpers import CONFIGS, figure, run_mim
from mmrotate.registry import MODELS

from chpdet_plugin.datasets.synthetic import write_harbours
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.inference.settings import SceneSettings

DEMO = CONFIGS / "chpdet_demo_paper.py"


def test_the_demo_has_the_papers_targets_losses_and_decoding():
    demo, paper = (load_config(path) for path in (DEMO, CONFIGS / "chpdet_fgsd.py"))
    ours, theirs = (MODELS.build(cfg.model) for cfg in (demo, paper))
    assert vars(ours.bbox_head.assigner) == vars(theirs.bbox_head.assigner)
    assert (ours.loss_weights, ours.test_cfg, ours.roi_head) == (theirs.loss_weights, theirs.test_cfg, None)
    assert ours.loss_weights == dict(centre_heatmap=1, offset=1, size=0.1, head=1, head_heatmap=1, head_offset=1)
    assert SceneSettings.from_dict(demo.scene).nms_iou == SceneSettings.from_dict(paper.scene).nms_iou
    assert demo.model.neck[-1].type == "OIMNeck" and demo.scene.length_tolerance == paper.scene.length_tolerance == 0.4


def test_a_short_run_of_the_demo_finds_ships_and_their_bows(tmp_path):
    write_harbours(tmp_path / "demo", train=20, test=8)
    log = run_mim("train", DEMO, "--cfg-options", "train_cfg.max_epochs=4", cwd=tmp_path, data=tmp_path)
    assert figure(log, "mAP50") > 40 and figure(log, "bow_accuracy") > 60


@pytest.mark.slow
def test_the_demo_reaches_85_map_and_85_per_cent_of_bows(tmp_path):
    write_harbours(tmp_path / "demo")
    log = run_mim("train", DEMO, cwd=tmp_path, data=tmp_path)
    assert figure(log, "mAP50") >= 85 and figure(log, "bow_accuracy") >= 85


@pytest.mark.slow
def test_the_fgsd_config_learns_harbours_in_that_format_with_only_its_backbone_size_and_length_changed(tmp_path):
    write_harbours(tmp_path / "FGSD2021")
    config, crop = CONFIGS / "chpdet_fgsd_resnet18.py", "train_dataloader.dataset.pipeline.1"
    size = ["scene.scale=0.125", f"{crop}.scale=0.125", f"{crop}.size_px=96", "train_dataloader.batch_size=8"]
    length = ["train_cfg.max_epochs=6", "train_dataloader.sampler.crops_per_epoch=640"]
    options = ["--cfg-options", *size, *length]
    run_mim("train", config, "--work-dir", "run", *options, cwd=tmp_path, data=tmp_path)
    log = run_mim("test", config, "--checkpoint", "run/epoch_6.pth", *options, cwd=tmp_path, data=tmp_path)
    assert figure(log, "mAP50") > 50 and figure(log, "bow_accuracy") > 70
