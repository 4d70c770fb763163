import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import box, free_port, paint_ships, painted_card, painted_predict, read_table, run_script
from mmrotate.registry import DATASETS
from PIL import Image

from chpdet_plugin import ChpdetError, Detector, api
from chpdet_plugin.cli import main
from chpdet_plugin.inference.launch import Launch

SHIP = box(100, 60, 80, 20, 180)
HEADER = (
    "image,label,score,cx_px,cy_px,length_px,beam_px,bow_x_px,bow_y_px,"
    "heading_deg,length_m,beam_m,lon,lat,true_heading_deg,id,bow_score,at_edge,bow_lon,bow_lat,time"
)


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """Writes a painted image below the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, ship=SHIP):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(paint_ships((200, 120), [ship])).save(name)
        return name

    return write


def detect(*arguments):
    return main(["detect", "--out", "out", *arguments])


def test_the_table_has_the_documented_columns(scene, painted_model, tmp_path):
    assert detect(scene("a.png"), "--gsd", "0.5") == 0
    assert (tmp_path / "out/detections.csv").read_text().splitlines()[0] == HEADER
    (row,) = read_table("out/detections.csv")
    assert (row["image"], row["label"], row["lon"], row["true_heading_deg"]) == ("a.png", "ship", "", "")
    numbers = [float(row[column]) for column in HEADER.split(",")[3:12]]
    assert numbers == pytest.approx([100, 60, 80, 20, 60, 60, 270, 40, 10], abs=0.2)
    assert Image.open("out/a.ships.jpg").size == (200, 120)
    assert not (tmp_path / "out/detections.geojson").exists()


def test_a_path_and_an_array_give_the_same_ships(scene, painted_model):
    ships = Detector().detect(scene("a.png", box(100, 60, 80, 20, 30)))
    assert ships == Detector().detect(np.asarray(Image.open("a.png")))
    assert ships[0].heading_deg == pytest.approx(120, abs=0.3) and ships[0].length_m is None
    assert Detector().detect("a.png", score_thr=0.99) == []
    for wrong in (np.zeros((3, 50, 60)), np.zeros(5), np.zeros((0, 0, 3)), b"a.png"):
        with pytest.raises(ChpdetError):
            Detector().detect(wrong)


def test_a_class_without_bows_gives_its_axis(scene, monkeypatch):
    monkeypatch.setattr(api, "load_onnx", lambda *_: (painted_predict, replace(painted_card(), directed=[False])))
    detect(scene("a.png"))
    (row,) = read_table("out/detections.csv")
    assert (row["heading_deg"], row["bow_x_px"], row["bow_y_px"]) == ("90.0", "", "")


def test_awkward_names_are_all_handled_and_none_overwritten(scene, painted_model, tmp_path):
    names = [
        "in/a__b.png",
        "in/0.5-x.y.jpg",
        "in/军 港/a.png",
        "in/other/a.png",
        "in/other/A.bmp",
        "in/" + "长" * 83 + ".png",
    ]
    for name in names:
        scene(name)
    assert detect("in", names[0]) == 0
    assert sorted(row["image"] for row in read_table("out/detections.csv")) == sorted(names)
    assert len({path.name.lower() for path in (tmp_path / "out").glob("*.jpg")}) == 6


def test_names_stay_text_in_a_spreadsheet(scene, monkeypatch):
    monkeypatch.setattr(api, "load_onnx", lambda *_: (painted_predict, replace(painted_card(), classes=["@SUM(1)"])))
    detect("--", *(scene(f"{sign}1.png") for sign in "=+-@"))
    rows = read_table("out/detections.csv")
    assert [(row["image"], row["label"]) for row in rows] == [(f"'{sign}1.png", "'@SUM(1)") for sign in "=+-@"]


def test_one_bad_file_does_not_cost_the_others(scene, painted_model, tmp_path, capsys):
    (tmp_path / "bad.jpg").write_text("not an image")
    (tmp_path / "empty").mkdir()
    assert detect("bad.jpg", "gone.png", "empty", scene("a.png")) == 1
    messages = capsys.readouterr().err
    assert all(cause in messages for cause in ("bad.jpg: is not a whole", "gone.png: is not a file", "empty: holds no"))
    assert [row["image"] for row in read_table("out/detections.csv")] == ["a.png"]


def test_an_interrupted_run_resumes_and_only_changes_are_redone(scene, monkeypatch, tmp_path):
    searched = []

    def predict(pixels, min_score):
        searched.append(pixels)
        if len(searched) == 3:
            raise KeyboardInterrupt
        return painted_predict(pixels, min_score)

    monkeypatch.setattr(api, "load_onnx", lambda *_: (predict, painted_card()))
    names = [scene(f"{name}.png") for name in "abc"]
    assert detect(*names) == 130
    assert sorted(os.listdir("out")) == [".chpdet", "a.ships.jpg", "b.ships.jpg"]
    assert (detect(*names), len(searched)) == (0, 4)
    scene("b.png", box(70, 60, 80, 20, 0))
    assert (detect(*names), len(searched)) == (0, 5)
    assert [row["cx_px"] for row in read_table("out/detections.csv")] == ["100.0", "70.0", "100.0"]
    assert (detect(*names, "--score-thr", "0.1"), len(searched)) == (0, 8)
    assert json.loads((tmp_path / "out/detections.settings.json").read_text())["format_version"] == 2


def test_a_later_batch_never_takes_an_earlier_images_names(scene, painted_model, tmp_path):
    for name in (scene("a/s.png"), scene("b/s.png", box(70, 60, 80, 20, 0))):
        detect(name, "--labels", "labelimg2")
    dataset = DATASETS.build(dict(type="LabelImg2Dataset", data_root="out/labelimg2", classes="ship"))
    records = map(dataset.get_data_info, range(len(dataset)))
    centres = {os.path.realpath(record["img_path"]): record["instances"][0]["bbox"][0] for record in records}
    assert centres == {str(tmp_path / "a/s.png"): 100, str(tmp_path / "b/s.png"): 70}


def test_a_typo_keeps_the_table_and_a_new_search_removes_the_old_picture(scene, painted_model):
    detect(scene("a.png"))
    assert (detect("typo.png"), detect("a.png", "--bands", "1", "2")) == (1, 2)
    assert len(read_table("out/detections.csv")) == 1
    detect("a.png", "--score-thr", "0.99", "--no-draw")
    assert read_table("out/detections.csv") == [] and not os.path.exists("out/a.ships.jpg")


def test_an_output_that_cannot_be_written_is_named_and_costs_no_ship(scene, painted_model, capsys):
    os.makedirs("out/a.ships.jpg")
    assert detect(scene("a.png"), scene("b.png")) == 1
    assert [row["image"] for row in read_table("out/detections.csv")] == ["a.png", "b.png"]
    assert "failed: cannot write out/a.ships.jpg" in capsys.readouterr().err


def test_linked_folders_are_searched_once_and_other_imagery_is_named(scene, painted_model, tmp_path, capsys):
    scene("elsewhere/a.png")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/b.ecw").write_text("ECW")
    (tmp_path / "in/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "in")
    assert detect("in") == 1 and "b.ecw" in capsys.readouterr().err
    assert [row["image"] for row in read_table("out/detections.csv")] == ["in/link/a.png"]


def test_its_own_outputs_are_not_searched_again(scene, painted_model):
    scene("a.png")
    for _ in range(2):
        assert main(["detect", ".", "--out", ".", "--labels", "dota"]) == 0
    assert len(read_table("detections.csv")) == 1


@pytest.mark.parametrize(
    ("label_format", "dataset"),
    [("labelimg2", dict(type="LabelImg2Dataset")), ("dota", dict(type="DOTATextDataset", first_edge_is_front=True))],
)
def test_written_labels_can_be_trained_on_and_corrections_survive(
    scene, painted_model, tmp_path, label_format, dataset
):
    detect(scene("a.png"), "--labels", label_format)
    record = DATASETS.build(dict(dataset, data_root=f"out/{label_format}", classes="ship")).get_data_info(0)
    assert record["instances"][0]["bbox"] == pytest.approx(SHIP, abs=0.05)
    (labels,) = (path for path in (tmp_path / "out" / label_format).iterdir() if path.suffix != ".png")
    labels.write_text("corrected")
    for threshold in ("0.1", "0.2"):
        detect("a.png", "--labels", label_format, "--score-thr", threshold)
    assert labels.read_text() == "corrected"


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (dict(RANK="3", WORLD_SIZE="4", TORCHELASTIC_RUN_ID="none"), (3, 4)),
        (dict(RANK="1", WORLD_SIZE="4"), (0, 1)),  # left over, with no launcher
        (dict(SLURM_JOB_ID="7", SLURM_STEP_ID="0", SLURM_PROCID="0", SLURM_NTASKS="4", SLURM_PTY_PORT="1"), (0, 1)),
        (dict(SLURM_JOB_ID="7", SLURM_STEP_ID="4294967290", SLURM_PROCID="0", SLURM_NTASKS="4"), (0, 1)),  # salloc
        (dict(SLURM_JOB_ID="7", SLURM_STEP_ID="0", SLURM_PROCID="1", SLURM_NTASKS="2"), (1, 2)),
        (dict(SLURM_JOB_ID="7", SLURM_PROCID="0", SLURM_NTASKS="8"), (0, 1)),  # a batch script without srun
    ],
)
def test_ranks_come_from_the_launcher(monkeypatch, env, expected):
    monkeypatch.setattr(os, "environ", env)
    launch = Launch.from_environment()
    assert (launch.rank, launch.size) == expected


def test_ranks_together_give_the_files_of_one_process(harbours, tmp_path):
    arguments = ["detect", harbours, "--threads", "1", "--score-thr", "0.1", "--out"]
    run_script("chpdet", *arguments, tmp_path / "one")
    ranks = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    run_script("torchrun", *ranks, "-m", "chpdet_plugin", *arguments, tmp_path / "torchrun")
    for rank in "10":
        assert not (tmp_path / "slurm/detections.csv").exists()
        run_script("chpdet", *arguments, tmp_path / "slurm", SLURM_PROCID=rank, SLURM_NTASKS="2")
    one, *others = (
        {p.name: p.read_bytes() for p in (tmp_path / name).glob("[!.]*")} for name in ("one", "torchrun", "slurm")
    )
    assert len(one) == 9 and len(read_table(tmp_path / "one/detections.csv")) > 10
    assert others == [one, one]


def test_detect_imports_no_torch_and_other_commands_say_how_to_get_it(harbours, tmp_path):
    script = (
        "import sys;"
        "sys.modules.update(dict.fromkeys(['torch', 'mmengine', 'mmcv', 'mmdet', 'mmrotate', 'cv2', 'onnx']));"
        "from chpdet_plugin.cli import main; print(main(['detect', sys.argv[1], '--out', 'out']), main(['demo']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, harbours / "test"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("0 2\n"), done.stderr
    assert 'pip install ".[train]"' in done.stderr
