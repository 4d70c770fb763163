"""The output folder is a growing record, and nothing that a user wrote in it is lost."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import box, paint_ships, placed, read_table, write_tiff

from chpdet_plugin.cli import main
from chpdet_plugin.commands.detect import searching


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch, painted_model):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def scene(name, x=100, **profile):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write_tiff(name, paint_ships((200, 120), [box(x, 60, 80, 20, 180)]), **profile)


def detect(*arguments, out="out"):
    return main(["detect", *arguments, "--out", out])


def column(name, table="out/detections.csv"):
    return [row[name] for row in read_table(table)]


def test_runs_add_to_the_tables_and_ids_stay():
    detect(scene("mon.tif", **placed()))
    ids = column("id")
    detect(scene("tue.tif"))
    assert column("image") == ["mon.tif", "tue.tif"]
    assert len(json.loads(Path("out/detections.geojson").read_text())["features"]) == 1
    detect("mon.tif", "--score-thr", "0.1")
    assert column("id")[:1] == ids and len(set(column("id"))) == 2


def test_scenes_csv_tells_no_ships_from_not_searched():
    write_tiff("sea.tif", paint_ships((64, 64), []), **placed(gsd_m=2))
    write_tiff("void.tif", 0 * paint_ships((64, 64), []))
    Path("bad.tif").write_text("no image")
    assert detect("sea.tif", "void.tif", "bad.tif") == 1
    assert Path("out/scenes.csv").read_text().splitlines()[:2] == [
        "image,status,ships,gsd_m,gsd_source,bands,min_length_m,time,notes",
        "sea.tif,searched,0,2.001,georeferencing,1 2 3 (colour interpretation),20.0,,",
    ]
    assert column("status", "out/scenes.csv") == ["searched", "not searched", "failed"]
    assert column("ships", "out/scenes.csv") == ["0", "", ""]


def test_a_users_files_are_moved_aside_or_left(capsys):
    detect(scene("a.tif"))
    for name in ("detections.csv", "detections.geojson", "a.ships.jpg"):
        Path("out", name).write_text(f"my {name}")
    detect("a.tif", "--score-thr", "0.1")
    assert Path("out/detections.geojson").read_text() == "my detections.geojson"
    Path("out/detections.csv").write_text("my second")
    detect(scene("b.tif", **placed()))
    assert {path.name: path.read_text() for path in Path("out").glob("*.kept-*")} == {
        "a.ships.kept-1.jpg": "my a.ships.jpg",
        "detections.kept-1.csv": "my detections.csv",
        "detections.kept-2.csv": "my second",
        "detections.kept-1.geojson": "my detections.geojson",
    }
    assert "is kept as detections.kept-2.csv" in capsys.readouterr().err and len(column("image")) == 2
    assert detect(".") == 0 and len(column("image")) == 2


def test_label_files_follow_a_new_search_that_did_not_ask_for_them():
    detect(scene("a.tif"), "--labels", "labelimg2")
    detect(scene("a.tif", x=70))
    assert "<cx>70.0</cx>" in Path("out/labelimg2/a.xml").read_text()


@pytest.mark.parametrize("with_images", [True, False])
def test_a_moved_folder_resumes(tmp_path, monkeypatch, painted_model, with_images):
    detect(scene("in/a.tif"), "--labels", "dota")
    Path("out/dota/a.txt").write_text("corrected")
    ids = column("id")
    if with_images:
        (tmp_path / "project").rename(tmp_path / "moved")
        monkeypatch.chdir(tmp_path / "moved")
    out = "out" if with_images else shutil.move("out", str(tmp_path / "elsewhere"))
    assert detect("in", "--labels", "dota", out=out) == 0 and len(painted_model) == 1
    assert column("id", f"{out}/detections.csv") == ids and sorted(os.listdir(f"{out}/dota")) == ["a.tif", "a.txt"]
    assert Path(out, "dota/a.txt").read_text() == "corrected" and Path(out, "dota/a.tif").samefile("in/a.tif")


def test_moved_images_keep_their_records_and_namesakes_are_told_apart(monkeypatch, painted_model):
    detect(scene("inbox/a.tif"))
    os.rename("inbox", "archive")
    assert detect("archive") == 0 and column("image") == ["archive/a.tif"] and len(painted_model) == 1
    scene("other/archive/a.tif")
    monkeypatch.chdir("other")
    detect("archive", out="../out")
    assert len(set(column("image", "../out/detections.csv"))) == 2


def test_a_damaged_record_of_an_absent_image_is_named_and_its_rows_kept():
    detect(scene("a.tif"))
    next(Path("out/.chpdet").glob(f"{'?' * 40}.json")).write_text("")
    os.remove("a.tif")
    assert detect(scene("b.tif")) == 1 and column("status", "out/scenes.csv") == ["failed", "searched"]
    assert column("image", "out/detections.kept-1.csv") == ["a.tif"]


def test_no_link_makes_a_ship_count_twice_and_a_users_dota_folder_is_searched():
    scene("in/2024/a.tif")
    scene("in/dota/b.tif")
    Path("in/latest").symlink_to("2024")
    for out in ("in/o1", "in/o2", "in", "in"):
        assert detect("in", "--labels", "dota", out=out) == 0
        assert column("image", f"{out}/detections.csv") == ["in/2024/a.tif", "in/dota/b.tif"]


@pytest.mark.parametrize("damage", ["", "[]", '{"findings": 1}'])
def test_any_damaged_file_of_state_costs_one_search_at_most(painted_model, damage):
    detect(scene("a.tif"), scene("b.tif"))
    for path in Path("out/.chpdet").glob("*.json"):
        searches = len(painted_model)
        path.write_text(damage)
        assert detect("b.tif") == 0 and sorted(column("image")) == ["a.tif", "b.tif"]
        assert len(painted_model) - searches == (path.name != "places.json")


def test_a_contradicted_scale_is_named_and_still_there_after_resuming(capsys):
    scene("a.tif", **placed(gsd_m=0.5))
    detect("a.tif", "--gsd", "0.53")
    assert "warning" not in capsys.readouterr().err
    for _ in range(2):
        detect("a.tif", "--gsd", "0.7")
    assert "says 0.5 m per pixel, but the given 0.7 m" in capsys.readouterr().err
    assert "says 0.5 m per pixel" in column("notes", "out/scenes.csv")[0]


def test_rows_of_other_options_are_announced(capsys):
    detect(scene("a.tif"), "--score-thr", "0.2")
    detect(scene("b.tif"))
    assert "1 earlier scene(s) were searched with another model or other options" in capsys.readouterr().err
    assert ["score_thr=0.2" in note for note in column("notes", "out/scenes.csv")] == [True, False]


def test_a_scene_that_has_gone_bad_keeps_its_ships():
    detect(scene("a.tif"))
    Path("a.tif").write_text("cut")
    assert detect("a.tif") == 1 and column("image") == ["a.tif"]
    assert "those of an earlier search" in column("notes", "out/scenes.csv")[0]


def test_a_full_disk_names_the_output_and_keeps_the_old_table(monkeypatch, capsys):
    detect(scene("a.tif"))

    def fail(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("csv.writer", fail)
    assert detect(scene("b.tif")) == 1 and column("image") == ["a.tif"]
    assert "cannot write out/detections.csv: No space left on device" in capsys.readouterr().err
    monkeypatch.setattr(Path, "write_text", lambda *args, **kwargs: fail())
    assert detect("b.tif") == 1 and "out/.chpdet/places.json: No space" in capsys.readouterr().err


def test_an_unforeseen_fault_ends_no_batch_unless_debugging(monkeypatch, capsys):
    opener = searching.RasterScene
    monkeypatch.setattr(searching, "RasterScene", lambda path, *a, **k: 1 / 0 if "a" in path else opener(path, *a, **k))
    assert detect(scene("a.tif"), scene("b.tif")) == 1 and column("image") == ["b.tif"]
    assert "a.tif: could not be searched (ZeroDivisionError" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        detect("a.tif", "--debug")


def test_a_format_1_folder_opens_whole_with_its_edited_labels():
    """Release 0.1.0 wrote it, from two synthetic scenes in two runs. Its table holds only the second."""
    shutil.copytree(Path(__file__).parent / "format_1/out", "out")
    old, old_labels = read_table("out/detections.csv"), Path("out/dota/mon.txt").read_text()
    Path("out/dota/tue.txt").write_text("corrected")
    assert detect(scene("wed.tif")) == 0
    assert sorted(column("image")) == ["mon"] * 3 + ["tue.jpg"] * 4 + ["wed.tif"]
    rows = [row for row in read_table("out/detections.csv") if row["image"] == "tue.jpg"]
    assert [{name: row[name] for name in old[0]} for row in rows] == old and rows[0]["bow_score"] == ""

    assert detect(scene("mon.jpg"), scene("tue.jpg"), "--labels", "dota") == 0
    assert sorted(column("image")) == ["mon.jpg", "tue.jpg", "wed.tif"]
    assert Path("out/dota/tue.txt").read_text() == "corrected" and Path("out/dota/mon.txt").read_text() != old_labels
