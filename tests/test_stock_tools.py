"""MMDetection's and MMRotate's own tools on our configs, with a model that release 0.1.0 trained."""

import json
import os
import pickle
import re
import runpy
import shutil
import sys
from pathlib import Path

import mmcv
import mmrotate
import numpy as np
import pytest
import torch
from helpers import CONFIGS, needs_ops, read_table
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmrotate.apis import inference_detector_by_patches
from mmrotate.registry import MODELS, RUNNERS
from PIL import Image

from chpdet_plugin import Detector, geometry
from chpdet_plugin.cli import main
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.visualization import BowVisualizer
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import bundled_file
from chpdet_plugin.inference.ships import Ship, boxes_of

FORMAT_1 = Path(__file__).parent / "format_1"
CHECKPOINT, IMAGE = str(FORMAT_1 / "tiny.pth"), "data/demo/test/synthetic_test_0000.png"
TINY = f"""
_base_ = "{CONFIGS}/chpdet_demo.py"
channels = [8, 16, 24, 32]
model = dict(
    backbone=dict(timm_args=dict(channels=channels)),
    neck=[dict(type="TopDownNeck", in_channels=channels, channels=[16, 16, 24, 32])],
    bbox_head=dict(feat_channels=32),
    roi_head=dict(channels=16),
)
"""
SHORT = ["train_dataloader.sampler.crops_per_epoch=8", "train_dataloader.batch_size=2", "train_cfg.max_epochs=1"]


@pytest.fixture(scope="module")
def lossless_data(harbours, tmp_path_factory):
    """The harbours as PNG. Builds of GDAL shrink a JPEG a little differently, and the tiny model feels that."""
    copy = shutil.copytree(harbours, tmp_path_factory.mktemp("lossless") / "demo")
    for image in list(copy.rglob("*.jpg")):
        Image.open(image).save(image.with_suffix(".png"))
        image.unlink()
    return copy.parent


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch, lossless_data):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CHPDET_DATA", raising=False)
    os.symlink(lossless_data, "data")
    Path("tiny.py").write_text(TINY)


@pytest.fixture
def run_tool(monkeypatch):
    def run(name, *arguments):
        BowVisualizer._instance_dict.clear()  # each script would have a process of its own
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(mmrotate.__file__).parent / ".mim/tools" / name), run_name="__main__")

    return run


def runner_for(*options, config="tiny.py", **sections):
    cfg = load_config(config, ["work_dir=work", "log_level=ERROR", f"load_from={CHECKPOINT}", *options])
    cfg.merge_from_dict(sections)
    return RUNNERS.build(cfg)


def released_ships():
    """Release 0.1.0 wrote the table, with the exported model."""
    rows = [row for row in read_table(FORMAT_1 / "tiny_detections.csv") if row["image"] == IMAGE]
    return [Ship("", *map(float, list(row.values())[2:10])) for row in rows]


def assert_same(ships, boxes, scores):
    expected, sure = boxes_of(ships), np.asarray(boxes, float)[np.asarray(scores) >= 0.3]
    assert len(sure) == len(expected) > 3 and geometry.paired_iou(sure, expected).min() > 0.95
    assert geometry.angle_between_deg(sure[:, 4], expected[:, 4]).max() < 1


@pytest.mark.parametrize("name", ["tiny.onnx", "tiny.pth"])
def test_format_1_models_find_what_they_found(name):
    ships = Detector(FORMAT_1 / name).detect(IMAGE)
    assert_same(released_ships(), boxes_of(ships), [ship.score for ship in ships])


def test_a_format_1_run_scores_as_it_did_and_resumes():
    config = shutil.copy(FORMAT_1 / "tiny_config.txt", "released.py")
    figures = runner_for(config=config).test()
    assert (figures["ships/mAP50"], figures["ships/mAP50_95"]) == pytest.approx((100, 89.47), abs=0.3)
    runner = runner_for(*SHORT, "train_cfg.max_epochs=3", "resume=True", config=config)
    runner.train()
    assert (
        runner.epoch == 3 and max(int(state["step"]) for state in runner.optim_wrapper.optimizer.state.values()) == 204
    )


def test_inference_detector_takes_paths_and_arrays():
    model = init_detector("tiny.py", CHECKPOINT, device="cpu")
    for image in (IMAGE, mmcv.imread(IMAGE)):
        ships = inference_detector(model, image).pred_instances
        assert ships.bboxes.shape[1] == 5 and ships.bow_known.all()
        assert_same(released_ships(), ships.bboxes, ships.scores)


def test_the_bundled_model_through_inference_detector():
    model = init_detector(
        CONFIGS / "chpdet_vessels.py",
        str(bundled_file("bundled", ".pth")),
        device="cpu",
        cfg_options={},
        palette="random",
    )
    scores = inference_detector(model, IMAGE).pred_instances.scores
    assert scores[:2].tolist() == pytest.approx(
        [ship.score for ship in Detector().detect(IMAGE, score_thr=0.05)[:2]], abs=0.03
    )


def test_det_inferencer_predicts_and_draws():
    result = DetInferencer("tiny.py", CHECKPOINT, "cpu", "mmrotate", show_progress=False)(IMAGE, return_vis=True)
    assert_same(released_ships(), result["predictions"][0]["bboxes"], result["predictions"][0]["scores"])
    x, y = geometry.bows(np.array(result["predictions"][0]["bboxes"]))[0].astype(int)
    assert (result["visualization"][0][y - 2 : y + 3, x - 2 : x + 3] == (240, 228, 66)).all(axis=2).any()


@needs_ops
def test_inference_by_patches():
    model, nms = init_detector("tiny.py", CHECKPOINT, device="cpu"), dict(type="nms_rotated", iou_threshold=0.3)
    ships = inference_detector_by_patches(model, IMAGE, [1024], [800], [1.0], nms).pred_instances
    assert_same(released_ships(), ships.bboxes, ships.scores)


def test_the_scripts_browse_count_train_analyse_and_dump(run_tool, capsys):
    run_tool("analysis_tools/browse_dataset.py", "tiny.py", "--output-dir", "seen", "--not-show")
    assert [Image.open(path).height for path in Path("seen").iterdir()] == [160] * 4
    for config in ("tiny.py", CONFIGS / "chpdet_vessels.py"):
        run_tool("analysis_tools/get_flops.py", config, "--shape", 256)
    small, large = map(float, re.findall(r"Flops: ([\d.]+) G", capsys.readouterr().out))
    assert 0 < small < large
    run_tool("train.py", "tiny.py", "--cfg-options", *SHORT, "default_hooks.logger.interval=1")
    (log,) = Path("work_dirs").rglob("scalars.json")
    run_tool("analysis_tools/analyze_logs.py", "plot_curve", log, "--keys", "loss", "--out", "loss.png")
    assert Image.open("loss.png").width > 100 and "ships/mAP50" in json.loads(log.read_text().splitlines()[-1])
    run_tool("test.py", "tiny.py", CHECKPOINT, "--out", "results.pkl")
    first = pickle.loads(Path("results.pkl").read_bytes())[0]["pred_instances"]
    assert_same(released_ships(), first["bboxes"], first["scores"])


def test_init_cfg_reaches_the_model_and_each_part():
    constant = dict(type="Constant", layer="Conv2d", val=0.25)
    cfg = load_config("tiny.py").model
    for part in (cfg.backbone, cfg.neck[0], cfg.bbox_head, cfg.roi_head):
        part.init_cfg = constant
    (model := MODELS.build(cfg)).init_weights()
    assert all((layer.weight == 0.25).all() for layer in model.modules() if isinstance(layer, torch.nn.Conv2d))
    cfg = load_config("tiny.py", ["model.init_cfg.type=Pretrained", f"model.init_cfg.checkpoint={CHECKPOINT}"]).model
    (model := MODELS.build(cfg)).init_weights()
    stored = torch.load(CHECKPOINT, weights_only=True)["state_dict"]["bbox_head.refiner.size_embedding.weight"]
    assert torch.equal(model.roi_head.size_embedding.weight, stored)


def test_a_test_pipeline_changes_the_tested_pixels_and_not_the_labels():
    def map50(*steps, **scene):
        pipeline = load_config("tiny.py").test_pipeline
        sections = dict(test_dataloader=dict(dataset=dict(pipeline=[pipeline[0], *steps, *pipeline[1:]])), scene=scene)
        return runner_for(**sections).test()["ships/mAP50"]

    halved = dict(type="mmdet.Resize", scale_factor=0.5, keep_ratio=True)
    assert map50(halved) < 20 and map50(dict(type="mmdet.RandomFlip", prob=1.0)) > 75
    with pytest.warns(UserWarning, match="was trained for"):
        assert map50(halved, scale=0.5) > 75
    with pytest.raises(ChpdetError, match="crops its scenes"):
        map50(dict(type="mmdet.RandomCrop", crop_size=(0.8, 0.8), crop_type="relative"))


def test_a_stock_loop_and_a_lost_test_mode_score_the_same():
    figures = runner_for("test_cfg.type=TestLoop", "test_dataloader.dataset.test_mode=False").test()
    assert figures["ships/mAP50_95"] == pytest.approx(89.47, abs=0.3)


def test_the_second_stage_of_a_released_config_is_overridden_by_its_new_name():
    config = shutil.copy(FORMAT_1 / "tiny_config.txt", "released.py")
    assert MODELS.build(load_config(config, ["model.roi_head=None"]).model).roi_head is None
    assert MODELS.build(load_config(config, ["model.roi_head.num_peaks=2"]).model).roi_head.num_peaks == 2


def test_views_a_confusion_matrix_and_a_submission_by_config():
    evaluator = dict(confusion_csv="confusion.csv", submission_dir="task")
    figures = runner_for(test_evaluator=evaluator, scene=dict(views=["flip_x", "turn_90"])).test()
    assert figures["ships/mAP50"] > 85 and figures["ships/bow_accuracy"] == 100
    rows = {row.pop("labelled as"): row for row in read_table("confusion.csv")}
    assert list(rows) == ["Ave", "Per", "Kai", "Was", "background"] and rows["Kai"]["Kai"] == "3"
    runner_for("test_dataloader.dataset.without_labels=True", test_evaluator=evaluator).test()
    name, score, *corners = Path("task/Task1_Kai.txt").read_text().splitlines()[0].split()
    assert (name, float(score)) == ("synthetic_test_0000", pytest.approx(0.698, abs=0.01))
    assert np.reshape(corners, (4, 2)).astype(float)[:2].mean(axis=0) == pytest.approx((846.23, 751.52), abs=1)


def test_the_compare_cache_follows_the_models_code(monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("own_helper.py").write_text("A = 1")
    options = ["--cfg-options", "custom_imports.imports=[chpdet_plugin.register,own_helper]"]
    __import__("own_helper")
    for text in ("A = 1", "A = 1", "A = 2"):
        Path("own_helper.py").write_text(text)
        monkeypatch.setattr("chpdet_plugin.engine.runs.median_ms", lambda *args, **kwargs: 1.0)
        monkeypatch.setattr("chpdet_plugin.commands.compare.tables.RESAMPLES", 5)
        assert main(["compare", "tiny.py", CHECKPOINT, "--out", "table", *options]) == 0
    assert len(os.listdir("table/predictions")) == 2


def test_the_guide_to_extending_trains_and_exports(monkeypatch):
    guide = (CONFIGS.parent / "docs/extending.md").read_text()
    parts, config = re.findall(r"```python\n(.*?)```", guide, re.S)
    Path("my_parts.py").write_text(parts)
    Path("mine.py").write_text(config.replace("chpdet_demo.py", str(CONFIGS / "chpdet_demo.py")))
    monkeypatch.syspath_prepend(".")
    runner = runner_for(*SHORT, "load_from=None", config="mine.py")
    model = runner.train()
    assert all(runner.message_hub.get_scalar(f"train/loss_{name}").current() > 0 for name in ("bbox", "slenderness"))
    assert model.neck[1].gate.weight in runner.optim_wrapper.optimizer.state
    assert main(["export", "mine.py", "work/epoch_1.pth", "mine.onnx"]) == 0
    assert Detector("mine.onnx").card.classes == ["Ave", "Per", "Kai", "Was"]
    with pytest.raises(ChpdetError, match="not built on a file's word"):
        Detector("work/epoch_1.pth")
