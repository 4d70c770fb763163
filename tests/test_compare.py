"""`chpdet compare`."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import CONFIGS, read_table
from mmrotate.registry import RUNNERS
from PIL import Image

from chpdet_plugin.cli import main
from chpdet_plugin.commands.compare.rows import pooled_curves
from chpdet_plugin.engine import runs
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.learning_curve import COLUMNS, read_curve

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
    assert (later["steps trained"], earlier["steps trained"]) == ("80", "40")
    markdown = (tmp_path / "table/compare.md").read_text()
    assert re.findall(r"\*\*(.*)\*\*", markdown) == [
        "chpdet_demo (2) is unfinished: its checkpoint is of step 40 of 80."
    ]
    assert "not known" not in markdown
    assert float(later["latency ms"]) > 0 and float(later["scene ms"]) > 0

    monkeypatch.setattr(runs.Run, "scene_ms", lambda run: 1)
    monkeypatch.setattr(runs, "find_candidates", None)
    assert main(["compare", str(trained), "--out", "table", "--length-tolerances", "0.4", "0.001"]) == 0
    same, strict = read_table("table/compare.csv")
    assert same["mAP50"] == later["mAP50"] and float(strict["mAP50"]) < float(same["mAP50"])
    assert [point["model"] for point in read_table("table/learning_curves.csv")] == ["chpdet_demo"]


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


@pytest.fixture
def train(trained, harbours, monkeypatch):
    """Fine-tunes the trained demo in a work folder, for two epochs of four steps."""
    monkeypatch.setenv("CHPDET_DATA", str(harbours.parent))
    monkeypatch.setattr(runs, "median_ms", lambda *args, **kwargs: 1.0)
    monkeypatch.setattr("chpdet_plugin.commands.compare.tables.RESAMPLES", 20)

    def train(folder, *options):
        short = ["train_dataloader.sampler.crops_per_epoch=8", "train_dataloader.batch_size=2", "log_level=ERROR"]
        short += ["train_cfg.max_epochs=2", "train_cfg.val_interval=1", f"load_from={trained / 'epoch_2.pth'}"]
        RUNNERS.build(load_config(DEMO, [*short, f"work_dir={folder}", *options])).train()
        return read_table(f"{folder}/learning_curve.csv")

    return train


def test_runs_that_differ_only_in_their_seed_share_a_row(train, capsys):
    curves = [
        train("a"),
        train(
            "b", "randomness.seed=1", "default_hooks.logger.interval=1", "train_dataloader.collate_fn.type=join_crops"
        ),
    ]
    train("faster", "randomness.seed=2", "optim_wrapper.optimizer.lr=0.01")
    assert main(["compare", "a", "faster", "b", "a", "--out", "table"]) == 0
    table, each = read_table("table/compare.csv"), read_table("table/runs.csv")
    assert [(row["model"], row["seeds"]) for row in table] == [("a", "2"), ("faster", "1"), ("a (4)", "1")]
    assert [(row["model"], row["run"], row["seed"]) for row in each[:2]] == [("a", "a", "0"), ("a", "b", "1")]

    # Training validated on the same images, so the ends of its curves are a second source for these figures.
    for column, key in (("mAP50 VOC12", "mAP50_voc12"), ("mAP50:95 VOC12", "mAP50_95_voc12")):
        ends = [float(curve[-1][key]) for curve in curves]
        assert [float(row[column]) for row in each[:2]] == pytest.approx(ends, abs=0.01)
        assert float(table[0][column]) == pytest.approx(np.mean(ends), abs=0.01)
    assert ends[0] != ends[1]
    assert [table[0][f"seed range {end}"] for end in ("low", "high")] == sorted(
        (row["mAP50 VOC12"] for row in each[:2]), key=float
    )
    assert (table[1]["seed range low"], float(table[0]["crops trained"])) == ("", 16)
    assert "a and faster are not pooled, as they differ in optim_wrapper.optimizer.lr." in capsys.readouterr().out
    points = [(row["seed"], float(row["crops"])) for row in read_table("table/learning_curves.csv")]
    assert points[:4] == [("0", 8), ("0", 16), ("1", 8), ("1", 16)]
    assert Image.open("table/learning_curves.png").size == (1440, 960)


def test_seeds_from_machines_with_other_data_folders_share_a_row(train, harbours, tmp_path, monkeypatch, capsys):
    for seed, machine in enumerate(("gpu box", "laptop")):
        shutil.copytree(harbours, tmp_path / machine / harbours.name)
        monkeypatch.setenv("CHPDET_DATA", str(tmp_path / machine))
        train(f"seed{seed}", f"randomness.seed={seed}")
    shutil.rmtree(tmp_path / "gpu box")
    assert main(["compare", "seed0", "seed1", "--cfg-options", "test_dataloader.dataset.split=train"]) == 0
    assert [row["seeds"] for row in read_table("work_dirs/compare/compare.csv")] == ["2"]
    assert "seed0 trains on 4 of these images" in capsys.readouterr().out

    shutil.rmtree(tmp_path / "laptop" / harbours.name / "train")
    assert main(["compare", "seed0"]) == 0
    assert "The training images of seed0 were not found" in capsys.readouterr().out


def test_a_copied_work_folder_never_borrows_the_originals_checkpoint(trained, capsys):
    shutil.copytree(trained, "copy", ignore=shutil.ignore_patterns("*.pth"))
    assert main(["compare", "copy"]) == 2
    assert "copy/epoch_2.pth: no such checkpoint" in capsys.readouterr().err


def test_a_learning_curve_goes_on_when_a_run_resumes_and_starts_over_when_it_does(train):
    first = train("run")
    longer = train("run", "resume=True", "train_cfg.max_epochs=3")
    assert longer[:2] == first and [float(point["steps"]) for point in longer] == [4, 8, 12]
    assert 0 < float(longer[0]["minutes"]) < float(longer[1]["minutes"]) < float(longer[2]["minutes"])
    assert [float(point["crops"]) for point in train("run", "train_cfg.max_epochs=1")] == [8]
    assert train("run", "train_cfg.max_epochs=1", "val_cfg=None", "val_dataloader=None", "val_evaluator=None") == []


def test_seeds_are_drawn_only_at_the_steps_that_all_reached():
    def seed(*steps):
        return SimpleNamespace(curve=[dict.fromkeys(COLUMNS, step) for step in steps])

    assert pooled_curves([seed(2, 4, 6), seed(), seed(4, 6)])["crops"].tolist() == [[4, 6], [4, 6]]


def test_a_learning_curve_reads_the_same_after_a_spreadsheet_sorted_and_saved_it(tmp_path):
    rows = [";".join(COLUMNS), "20;320;1,5;60,25;9;20;", "10;160;0,75;40;2;9;88,5", "10;160;0,75;40;2;9;88,5", ";;;"]
    (tmp_path / "learning_curve.csv").write_text("\r\n".join(rows))
    points = [list(point.values()) for point in read_curve(tmp_path, 20)]
    np.testing.assert_equal(points, [[10, 160, 0.75, 40, 2, 9, 88.5], [20, 320, 1.5, 60.25, 9, 20, np.nan]])
