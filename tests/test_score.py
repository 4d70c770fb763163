"""`chpdet score`, on painted ships with labels that are wrong in known ways."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import CONFIGS, box, paint_ships, painted_card, painted_predict, read_table, run_mim
from PIL import Image

from chpdet_plugin import api
from chpdet_plugin.cli import main
from chpdet_plugin.labels import voc
from chpdet_plugin.labels.base import LabelledObject

# By score: one unlabelled, one right, one reversed, and one labelled as a pier. The fifth label has no ship.
PAINTED = [box(50, 40, 20, 8, 10), box(150, 40, 40, 12, 10), box(60, 130, 70, 16, 10), box(150, 200, 100, 16, 10)]
LABELS = [
    ("ship", PAINTED[1]),
    ("Tug", box(60, 130, 70, 16, 190)),
    ("pier", PAINTED[3]),
    ("ship", box(200, 120, 50, 12, 80)),
]


@pytest.fixture(autouse=True)
def _labelled_folder(tmp_path, monkeypatch, painted_model):
    monkeypatch.chdir(tmp_path)
    for split, labels in (("train", LABELS[:1]), ("valid", LABELS)):
        objects = [LabelledObject(name, tuple(row[:5]), True, False) for name, row in labels]
        voc.write(Path("set", split, "=a.xml"), "=a.png", (250, 240), objects)
        Image.fromarray(paint_ships((250, 240), PAINTED)).save(f"set/{split}/=a.png")


def score(*options, status=0):
    assert main(["score", "set", "--out", "out", *options]) == status
    return json.loads(Path("out/scores.json").read_text()) if status < 2 else None


def test_every_label_of_val_counts_by_default(capsys):
    figures = score()
    assert "Labels that count: ship (2), Tug (1), pier (1)." in capsys.readouterr().out
    assert [figures[key] for key in ("split", "ships", "found", "false_alarms")] == ["val", 4, 3, 1]
    assert (figures["mAP50_voc12"], figures["bow_accuracy"]) == pytest.approx((75 * 3 / 4, 200 / 3))
    assert (figures["best_score_thr"], figures["best_f1"]) == pytest.approx((0.75, 75), abs=0.001)
    assert {name: (band["precision"], band["recall"]) for name, band in figures["by_length_px"].items()} == {
        "16 to 32": (0, None),
        "32 to 64": (100, 50),
        "64 to 128": (100, 100),
    }
    mistakes = [(row["kind"], round(float(row["cx_px"]))) for row in read_table("out/mistakes.csv")]
    assert mistakes == [("miss", 200), ("false alarm", 50)]
    sheet = np.asarray(Image.open("out/mistakes.jpg"))
    assert sheet[26 + 112, 60, 1] < 60 < 180 < sheet[2 * 26 + 224 + 116, 90, 1]  # water, then a hull


def test_chosen_classes_and_short_ships():
    figures = score("--classes", "SHIP", "tug", "--ignore-under", "30")
    assert (figures["background_names"], figures["ships"], figures["false_alarms"]) == ({"pier": 1}, 3, 1)
    assert figures["mAP50_voc12"] == pytest.approx(200 / 3)
    assert score("--split", "")["ships"] == 5


def test_wrong_calls_say_what_there_is(capsys, monkeypatch):
    score("--classes", "boat", status=2)
    score("--split", "test", status=2)
    card = replace(painted_card(), classes=["ship", "tug"], directed=[True] * 2)
    monkeypatch.setattr(api, "load_onnx", lambda *_: (painted_predict, card))
    score(status=2)
    said = capsys.readouterr().err
    assert all(part in said for part in ("['ship', 'Tug', 'pier']", "holds train, valid", "labels name ['pier']"))
    assert score("--classes", "ship", "tug", "pier")["found"] == 3


def test_a_faulty_scene_is_left_out_and_named(capsys):
    Path("set/train/=a.xml").write_text("<annotation><obj")
    figures = score("--split", "", status=1)
    assert figures["images"] == 1 and "train/=a.xml" in figures["errors"][0]


def test_without_torch_it_agrees_with_mim_test(trained, harbours, tmp_path):
    checkpoint = str(trained / "epoch_2.pth")
    assert main(["export", str(CONFIGS / "chpdet_demo.py"), checkpoint, "demo.onnx"]) == 0
    logged = run_mim("test", CONFIGS / "chpdet_demo.py", "--checkpoint", checkpoint, cwd=tmp_path, data=harbours.parent)
    script = (
        "import sys;"
        "sys.modules.update(dict.fromkeys(['torch', 'mmengine', 'mmcv', 'mmdet', 'mmrotate', 'cv2', 'onnx']));"
        "from chpdet_plugin.cli import main; sys.exit(max(main(line.split()) for line in sys.argv[1:]))"
    )
    os.symlink(harbours, "demo")
    calls = ["score demo --model demo.onnx --out out", "check demo", "orient demo --out turned"]
    subprocess.run([sys.executable, "-c", script, *calls, "detect set --out found", "review found"], check=True)
    figures = json.loads(Path("out/scores.json").read_text())
    for key in ("mAP30_voc12", "mAP50", "mAP50_voc12"):
        assert figures[key] == pytest.approx(float(logged.split(f"ships/{key}: ")[1].split()[0]), abs=0.3)
    assert figures["mAP30_voc12"] > 1


def test_a_split_that_may_not_be_looked_at_is_not_passed_by(monkeypatch, capsys):
    Path("set/ImageSets").mkdir()
    Path("set/ImageSets/val.txt").write_text("=a")
    stat = os.stat

    def guarded(path, **options):  # as in a folder of mode 644, which does not stop root
        if Path(path).parent.name == "ImageSets":
            raise PermissionError(13, "Permission denied", str(path))
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", guarded)
    score(status=2)
    assert "Permission denied" in capsys.readouterr().err
