"""check, heatmaps, configs, synth, demo, and wrong calls of every command."""

import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
from helpers import CONFIGS, run_script, write_image, write_labelled
from PIL import Image

from chpdet_plugin.bridge import built_ops_path
from chpdet_plugin.cli import main
from chpdet_plugin.engine import runs
from chpdet_plugin.engine.config import load_config

DEMO = str(CONFIGS / "chpdet_demo.py")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(config, root, *settings):
    options = [
        f"{role}_dataloader.dataset.{one}"
        for role in ("train", "val", "test")
        for one in (f"data_root={root}", *settings)
    ]
    return main(["check", config, "--out", "pictures", "--cfg-options", *options])


def test_check_passes_clean_data_and_draws_it(harbours, tmp_path, capsys):
    assert check(DEMO, harbours) == 0
    assert "train ('train'): 4 image(s)" in capsys.readouterr().out
    assert sorted(path.name for path in (tmp_path / "pictures").iterdir()) == [
        "classes.png",
        "crops.jpg",
        "headings.png",
    ]


def test_check_counts_known_bows_and_names_objects_larger_than_a_crop(tmp_path, capsys):
    for split in ("train", "val"):
        image = write_image(tmp_path / "own" / split / "a.png", (600, 200))
        image.with_suffix(".txt").write_text("550 50 550 150 50 150 50 50 aircraft")
    config = str(CONFIGS / "chpdet_nano_finetune.py")
    assert check(config, tmp_path / "own", "type=DOTATextDataset") == 0
    report = capsys.readouterr().out
    assert "0 of 1 training objects have a known bow. If each label's first edge" in report
    assert "250 px long, more than a crop" in report
    assert check(config, tmp_path / "own", "type=DOTATextDataset", "first_edge_is_front=True") == 0
    assert "1 of 1 training objects have a known bow.\n" in capsys.readouterr().out


def test_check_lists_every_fault_at_once(tmp_path, capsys):
    train, test = tmp_path / "set" / "train", tmp_path / "set" / "test"
    write_labelled(train / "good.jpg", [("Per", 100, 80, 20, 135, 0)])
    write_labelled(
        train / "bad.jpg", [("tug", 100, 80, 20, 60, 0), ("Per", 100, 80, 20, 60, 45), ("Per", 9, 9, 0, 9, 0)]
    )
    write_labelled(test / "empty.jpg").write_bytes(b"")
    shutil.copy(train / "good.jpg", write_labelled(test / "renamed.jpg", []))
    write_labelled(test / "lost.jpg").unlink()
    assert check(DEMO, tmp_path / "set") == 1
    report = capsys.readouterr().out
    for cause in (
        "bad.xml: object 1: class 'tug'",
        "bad.xml: object 2: <angle> is 45, which looks like degrees",
        "bad.xml: object 3: is 9 by 0 px",
        "empty.jpg: is not a whole",
        "renamed.jpg (test): the same image is in two splits",
        "lost.xml: has no image",
        "set scene.gsd_m=1.00",
    ):
        assert cause in report


def test_heatmaps_put_the_target_on_the_ships_centre(trained, harbours, tmp_path):
    arguments = [str(trained / "chpdet_demo.py"), str(trained / "epoch_2.pth")]
    assert main(["heatmaps", str(trained), "--out", "heat", "--images", "1"]) == 0
    (path,) = (tmp_path / "heat").iterdir()
    x, y = (runs.Run(*arguments).samples[0].gt_instances.bboxes.centers[0] / 4).long().tolist()
    red, _, blue = Image.open(path).getpixel((x, y))
    assert Image.open(path).size == (516, 516) and red > 200 > 100 > blue


def test_copied_configs_load_and_a_users_edits_are_kept(tmp_path):
    assert main(["configs", "mine"]) == 0
    assert load_config("mine/ablations/oim.py").model.neck[1].type == "OIMNeck"
    (tmp_path / "mine" / "chpdet_demo.py").write_text("edited")
    assert main(["configs", "mine"]) == 0
    assert (tmp_path / "mine" / "chpdet_demo.py").read_text() == "edited"


def test_the_demo_runs_from_nothing(tmp_path, capsys):
    assert (
        main(["demo", "here", "--cfg-options", "train_cfg.max_epochs=1", "train_dataloader.sampler.crops_per_epoch=16"])
        == 0
    )
    assert "See here/pictures/test_synthetic_test_0000.jpg" in capsys.readouterr().out
    assert Image.open(tmp_path / "here/pictures/test_synthetic_test_0000.jpg").size == (1280, 1280)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("detect a.jpg --out out --gsd 0", "positive number"),
        ("detect a.jpg --out out --gsd nan", "positive number"),
        ("detect a.jpg --out out --score-thr 50", "from 0 to 1"),
        ("detect a.jpg --out junk.py", "junk.py"),
        ("detect a.jpg --out out --model none.onnx", "no such model"),
        ("detect a.jpg --out out --model junk.onnx", "not a usable ONNX model"),
        ("detect a.jpg --out out --model junk.py", "checkpoint"),
        ("detect a.jpg --out out --device abacus", "no device 'abacus', only cpu"),
        ("detect a.jpg --out out --min-length -1", "in metres"),
        ("detect a.jpg --out out --aoi none.geojson", "none.geojson"),
        ("detect a.jpg --out out --model none.onnx --debug", "Traceback"),
        ("export none.py bundled a.onnx", "no such config"),
        ("export junk.py bundled a.onnx", "SyntaxError"),
        ("export DEMO none.pth a.onnx", "no such checkpoint"),
        ("export DEMO bundled a.onnx", "does not fit"),
        ("export DEMO bundled a.pth", "must end in .onnx"),
        ("check DEMO --cfg-options oops", "key=value"),
        ("check DEMO --cfg-options train_dataloader.dataset.type=Typo", "Typo"),
        ("check DEMO --cfg-options train_dataloader.dataset.type=DOTADataset", "LabelledFolderDataset"),
        ("check DEMO --cfg-options scale=0.1", "has no effect"),
        ("check alone.py", "chpdet configs DIR"),
        ("compare junk.onnx", "put a checkpoint after its config"),
        ("compare .", "not the work folder"),
        ("compare DEMO", "no checkpoint after it"),
        ("configs junk.py", "junk.py"),
        ("synth junk.py", "junk.py"),
        ("demo --cfg-options model.backbone.model_name=typo", "typo"),
    ],
)
def test_a_wrong_call_is_a_message_and_status_2(tmp_path, capsys, call, cause):
    for name in ("junk.py", "junk.onnx"):
        (tmp_path / name).write_text("not (")
    shutil.copy(DEMO, tmp_path / "alone.py")
    assert main([DEMO if word == "DEMO" else word for word in call.split()]) == 2
    assert cause in capsys.readouterr().err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"chpdet {version('chpdet_plugin')}\n"


def test_the_bridge_is_light_and_stands_in_for_missing_ops(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    script = (
        "import sys; print(sorted(name for name in sys.modules if name.startswith(('chpdet', 'numpy', 'torch'))));"
        "from importlib.metadata import distribution; print(distribution('mmrotate').name);"
        "from mmcv.utils import collect_env; print(collect_env()['MMCV Compiler']);"
        "from mmcv import _ext; _ext.nms()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[]", "onedl-mmrotate", "not built"]
    assert "chpdet build-ops" in done.stderr


def test_a_clone_in_the_working_directory_is_not_shadowed(tmp_path):
    (tmp_path / "chpdet_plugin").mkdir()
    (tmp_path / "chpdet_plugin/__init__.py").write_text("print('the clone')")
    assert run_script("python", "-c", "import chpdet_plugin", cwd=tmp_path) == "the clone\n"


def test_ops_built_without_a_gpu_are_not_taken_for_one(monkeypatch):
    paths = set()
    for has_gpu in (False, True):
        monkeypatch.setattr("torch.cuda.is_available", lambda answer=has_gpu: answer)
        paths.add(built_ops_path())
    assert len(paths) == 2
