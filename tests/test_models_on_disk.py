"""Exported files, checkpoints and the bundled pair."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import CONFIGS
from mmrotate.registry import MODELS
from PIL import Image

from chpdet_plugin import ChpdetError, Detector, geometry
from chpdet_plugin.cli import main
from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.fitting import read_for_model
from chpdet_plugin.engine.runs import Run
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.files import bundled_file
from chpdet_plugin.labels import dota, voc

BUNDLED_CHECKPOINT, BUNDLED_ONNX = bundled_file("bundled", ".pth"), bundled_file("bundled", ".onnx")


def assert_same_ships(first, second):
    assert len(first) == len(second) > 3
    for ours, theirs in zip(*(sorted(ships, key=lambda ship: ship.cx_px) for ships in (first, second)), strict=True):
        assert ours.label == theirs.label
        assert (*ours.box, ours.score) == pytest.approx((*theirs.box, theirs.score), abs=0.2)
        assert ours.bow_score == pytest.approx(theirs.bow_score, abs=0.02)


def test_an_export_gives_the_checkpoints_ships(trained, harbours, tmp_path):
    checkpoint, exported = trained / "epoch_2.pth", tmp_path / "demo.onnx"
    assert main(["export", str(CONFIGS / "chpdet_demo.py"), str(checkpoint), str(exported)]) == 0
    image = harbours / "test" / "synthetic_test_0000.jpg"
    assert_same_ships(*(Detector(model).detect(image, score_thr=0.1) for model in (exported, checkpoint)))
    assert Detector(exported).card == Detector(checkpoint).card
    assert Detector(exported).card.scene.class_lengths_m["Per"] == 135


@pytest.mark.parametrize(("name", "has_bow_scores"), [("bundled", True), ("bundled:hrsc", False)])
def test_the_bundled_files_agree_and_format_1_has_no_bow_score(harbours, name, has_bow_scores):
    image = harbours / "test" / "synthetic_test_0000.jpg"
    exported, checkpoint = Detector(name), Detector(bundled_file(name, ".pth"))
    ships = exported.detect(image, score_thr=0.3)
    assert_same_ships(ships, checkpoint.detect(image, score_thr=0.3))
    assert exported.card == checkpoint.card
    assert all(0.5 <= ship.bow_score <= 1 if has_bow_scores else ship.bow_score is None for ship in ships)


def test_all_weights_fit_in_45_mb():
    assert sum(path.stat().st_size for path in BUNDLED_ONNX.parent.iterdir()) < 45e6


@pytest.mark.parametrize("network", [0, 1], ids=["coarse", "fine"])
def test_onnxruntime_alone_runs_the_bundled_model_and_refines_outside_boxes(harbours, network):
    session = onnxruntime.InferenceSession(BUNDLED_ONNX)
    card = json.loads(session.get_modelmeta().custom_metadata_map["chpdet"])
    assert (card["format_version"], card["classes"], card["networks"]) == (2, ["ship"], ["coarse", "fine"])
    assert [port.name for port in session.get_inputs()] == ["image"]
    image = harbours / "test" / "synthetic_test_0000.jpg"
    inputs = dict(image=np.asarray(Image.open(image).resize((256, 256)))[None], network=np.array(network))
    truth = np.array([found.box for found in voc.read(image.with_suffix(".xml")).objects]) * (*[0.25] * 4, 1)
    boxes, scores, scout_map = session.run(["boxes", "scores", "scout_map"], inputs)
    assert geometry.iou_matrix(boxes[[scores.argmax()]].astype(float), truth).max() > 0.6
    assert scout_map.shape == [(32, 32), (0, 0)][network]

    loose = truth * (1, 1, 1.1, 1.4, 1)
    (refined,) = session.run(["boxes"], inputs | dict(min_score=np.array(1, "f4"), proposals=loose.astype("f4")))
    assert geometry.paired_iou(refined.astype(float), truth).mean() > geometry.paired_iou(loose, truth).mean()
    nothing = dict(image=np.zeros((1, 32, 32, 3), np.uint8), min_score=np.array(0.5, np.float32))
    assert session.run(None, inputs | nothing)[0].shape == (0, 6)


@pytest.mark.parametrize(
    ("config", "source", "prefix"),
    [
        ("chpdet_nano_hrsc.py", "bundled:hrsc", ""),
        ("chpdet_vessels.py", "bundled:vessels", ""),
        ("vessels/fine.py", "bundled:vessels", "networks.fine."),
    ],
)
def test_bundled_means_the_weights_that_fit_the_config(config, source, prefix):
    model = MODELS.build(load_config(CONFIGS / config).model)
    weights, stored = read_for_model("bundled", model)["state_dict"], read_checkpoint(source)["state_dict"]
    assert weights.keys() == model.state_dict().keys()
    assert all(torch.equal(value, stored[prefix + name]) for name, value in weights.items())


def test_a_config_that_keeps_the_refiner_in_the_head_builds_the_same_model():
    released = read_checkpoint("bundled:hrsc")["meta"]["chpdet"]["model"]
    order = [name for name in torch.load(bundled_file("bundled:hrsc", ".pth"), weights_only=True)["state_dict"]]
    assert list(MODELS.build(released).state_dict()) == [
        name.replace("bbox_head.refiner", "roi_head") for name in order
    ]
    for override, width in (("model.bbox_head.refiner.channels=8", 16), ("model.bbox_head.refiner=None", None)):
        second_stage = MODELS.build(load_config(CONFIGS / "chpdet_demo.py", [override]).model).roi_head
        assert (second_stage and second_stage.size_embedding.out_features) == width


def test_files_from_a_newer_release_are_refused(tmp_path):
    checkpoint, graph = read_checkpoint("bundled"), onnx.load(BUNDLED_ONNX)
    checkpoint["meta"]["chpdet"]["format_version"] = 3
    torch.save(checkpoint, tmp_path / "new.pth")
    onnx.helper.set_model_props(graph, {"chpdet": '{"format_version": 3}'})
    onnx.save(graph, tmp_path / "new.onnx")
    for name in ("new.pth", "new.onnx"):
        with pytest.raises(ChpdetError, match="newer chpdet_plugin"):
            Detector(tmp_path / name)


def test_the_bundled_model_finds_the_three_real_frigates(real_data):
    (image,) = real_data("FGSD2021/scene").glob("*.jpg")
    frigates = np.array([found.box for found in voc.read(image.with_suffix(".xml")).objects])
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


def test_the_bundled_model_finds_the_boats_of_a_marina_that_it_never_saw(real_data):
    folder = real_data("DOTA")
    labels = dota.read(folder / "labelTxt/P0706.txt", False).objects
    boats = np.array([found.box for found in labels if found.name == "ship"])
    ious = geometry.iou_matrix(boats, np.array([ship.box for ship in Detector().detect(folder / "images/P0706.png")]))
    assert np.mean(ious.max(axis=1) > 0.5) > 0.9 and np.mean(ious.max(axis=0) > 0.5) > 0.9
