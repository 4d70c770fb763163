"""`chpdet compare`."""

import numpy as np
import pytest
from helpers import CONFIGS, read_table

from chpdet_plugin.cli import main
from chpdet_plugin.engine import runs

DEMO = str(CONFIGS / "chpdet_demo.py")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_compare_tabulates_and_sweeps_the_prior_from_cached_predictions(trained, harbours, tmp_path, monkeypatch):
    monkeypatch.setenv("CHPDET_DATA", str(harbours.parent))
    assert main(["compare", str(trained), DEMO, str(trained / "epoch_1.pth"), "--out", "table"]) == 0
    later, earlier = read_table("table/compare.csv")
    assert float(later["mAP50 interval low"]) <= float(later["mAP50"]) <= float(later["mAP50 interval high"])
    assert float(later["mAP50"]) == pytest.approx(
        np.mean([float(v) for k, v in later.items() if k.startswith("AP50") and v]), abs=0.01
    )
    gain = float(earlier["mAP50"]) - float(later["mAP50"])
    assert float(earlier["gain over first low"]) - 0.02 <= gain <= float(earlier["gain over first high"]) + 0.02
    assert later["gain over first low"] == later["gain over first high"] == "0.0"
    assert {"compare.md", "precision_recall.png", "heading_errors.png", "scenes.jpg"} < {
        p.name for p in (tmp_path / "table").iterdir()
    }
    assert (later["steps trained"], earlier["steps trained"]) == ("60", "30")
    assert "flatters" not in (tmp_path / "table/compare.md").read_text()
    assert float(later["latency ms"]) > 0 and float(later["scene ms"]) > 0

    monkeypatch.setattr(runs.Run, "scene_ms", lambda run: 1)
    monkeypatch.setattr(runs, "find_candidates", None)
    assert main(["compare", str(trained), "--out", "table", "--length-tolerances", "0.4", "0.001"]) == 0
    same, strict = read_table("table/compare.csv")
    assert same["mAP50"] == later["mAP50"] and float(strict["mAP50"]) < float(same["mAP50"])


def test_compare_says_when_a_model_is_scored_on_its_training_images_or_at_another_scale(trained, capsys):
    assert (
        main(["compare", str(trained), "--cfg-options", "test_dataloader.dataset.split=train", "scene.scale=0.2"]) == 0
    )
    printed = capsys.readouterr()
    assert "trains on 4 of these images" in printed.out
    assert "was trained for scene.scale=0.25, but the config has 0.2" in printed.err


def test_compare_refuses_different_test_sets(trained, harbours, tmp_path, capsys):
    (tmp_path / "other.py").write_text(
        f"_base_ = {DEMO!r}\ntest_dataloader = dict(dataset=dict(data_root={str(harbours)!r}, split='train'))"
    )
    assert main(["compare", str(trained), "other.py", str(trained / "epoch_2.pth")]) == 2
    assert "different images or classes" in capsys.readouterr().err
