"""Exported files, checkpoints and the bundled pair."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import CONFIGS
from PIL import Image

from chpdet_plugin import ChpdetError, Detector, geometry
from chpdet_plugin.cli import main
from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.engine.runs import Run
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.files import BUNDLED_CHECKPOINT, BUNDLED_ONNX
from chpdet_plugin.labels import labelimg2


def assert_same_ships(first, second):
    assert len(first) == len(second) > 3
    for ours, theirs in zip(*(sorted(ships, key=lambda ship: ship.cx_px) for ships in (first, second)), strict=True):
        assert ours.label == theirs.label
        assert (*ours.box, ours.score) == pytest.approx((*theirs.box, theirs.score), abs=0.03)


def test_an_export_gives_the_checkpoints_ships(trained, harbours, tmp_path):
    checkpoint, exported = trained / "epoch_2.pth", tmp_path / "demo.onnx"
    assert main(["export", str(CONFIGS / "chpdet_demo.py"), str(checkpoint), str(exported)]) == 0
    image = harbours / "test" / "synthetic_test_0000.jpg"
    assert_same_ships(*(Detector(model).detect(image, score_thr=0.1) for model in (exported, checkpoint)))
    assert Detector(exported).card == Detector(checkpoint).card
    assert Detector(exported).card.scene.class_lengths_m["Per"] == 135


def test_the_bundled_files_agree_and_fit_in_25_mb(harbours):
    image = harbours / "test" / "synthetic_test_0000.jpg"
    assert_same_ships(*(Detector(model).detect(image, score_thr=0.2) for model in (None, BUNDLED_CHECKPOINT)))
    assert Detector().card == Detector(BUNDLED_CHECKPOINT).card
    assert BUNDLED_ONNX.stat().st_size + BUNDLED_CHECKPOINT.stat().st_size < 25e6


def test_onnxruntime_alone_runs_the_bundled_model(harbours):
    session = onnxruntime.InferenceSession(BUNDLED_ONNX)
    card = json.loads(session.get_modelmeta().custom_metadata_map["chpdet"])
    assert (card["format_version"], card["classes"], [port.name for port in session.get_inputs()]) == (
        1,
        ["ship"],
        ["image"],
    )
    pixels = np.asarray(Image.open(harbours / "test" / "synthetic_test_0000.jpg").resize((416, 416)))
    boxes, scores, _ = session.run(None, {"image": pixels[None]})
    best = Detector().detect(pixels, gsd=card["model_gsd_m"], score_thr=0.1)[0]
    assert boxes[scores.argmax(), :4] == pytest.approx(best.box[:4], abs=0.01)
    nothing = {"image": np.zeros((1, 32, 32, 3), np.uint8), "min_score": np.array(0.5, np.float32)}
    assert session.run(None, nothing)[0].shape == (0, 6)


def test_files_from_a_newer_release_are_refused(tmp_path):
    checkpoint, graph = read_checkpoint("bundled"), onnx.load(BUNDLED_ONNX)
    checkpoint["meta"]["chpdet"]["format_version"] = 2
    torch.save(checkpoint, tmp_path / "new.pth")
    onnx.helper.set_model_props(graph, {"chpdet": '{"format_version": 2}'})
    onnx.save(graph, tmp_path / "new.onnx")
    for name in ("new.pth", "new.onnx"):
        with pytest.raises(ChpdetError, match="newer chpdet_plugin"):
            Detector(tmp_path / name)


def test_the_bundled_model_finds_the_three_real_frigates(real_data):
    (image,) = real_data("FGSD2021/scene").glob("*.jpg")
    frigates = np.array([found.box for found in labelimg2.read(image.with_suffix(".xml")).objects])
    found = np.array([ship.box for ship in Detector().detect(image, gsd=0.5)])
    ious = geometry.iou_matrix(frigates, found)
    assert len(frigates) == 3 and ious.max(axis=1).min() > 0.6
    assert geometry.angle_between_deg(frigates[:, 4], found[ious.argmax(axis=1), 4]).max() < 10


def test_the_bundled_checkpoint_keeps_its_accuracy_on_real_val(real_data, tmp_path):
    run = Run(
        CONFIGS / "chpdet_nano_hrsc.py", "bundled", [f"test_dataloader.dataset.data_root={real_data('HRSC2016')}"]
    )
    figures = Scores(run.results(run.candidates(tmp_path), run.settings), 1).summary()
    assert figures["mAP50"] >= 90 and figures["mAP50_voc12"] >= 96
    assert figures["mAP75"] >= 75 and figures["bow_accuracy"] >= 98
