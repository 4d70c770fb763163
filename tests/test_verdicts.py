"""`chpdet review --apply`, and the other outputs that verdicts reach."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import BOW, HULL, WATER, box, paint_ships, painted_card, painted_predict, placed, read_table, write_tiff
from PIL import Image

from chpdet_plugin import api
from chpdet_plugin.cli import main
from chpdet_plugin.imagery import scene as scene_module
from chpdet_plugin.imagery.chips import cut_chips
from chpdet_plugin.imagery.scene import ArrayScene
from chpdet_plugin.labels import dota, voc, yolo
from chpdet_plugin.labels.base import LabelledObject

SHIPS = [box(60, 40, 50, 14, 0), box(150, 90, 70, 18, 90), box(70, 170, 90, 20, 210)]  # in order of score
READERS = {
    "labelimg2/a.xml": voc.read,
    "dota/a.txt": lambda path: dota.read(path, True),
    "yolo/a.txt": lambda path: yolo.read(path, yolo.ClassList({0: "ship"}), (220, 230), True),
}
EVERYTHING = ["--chips", "--labels", "labelimg2", "dota", "yolo"]


@pytest.fixture(autouse=True)
def ids(tmp_path, monkeypatch, painted_model):
    monkeypatch.chdir(tmp_path)
    write_tiff("a.tif", paint_ships((220, 230), SHIPS), **placed())
    assert detect(*EVERYTHING) == 0
    return column("id")


def detect(*options):
    return main(["detect", "a.tif", "--out", "out", *options])


def apply(text, out="out"):
    Path("v.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return main(["review", out, "--apply", "v.csv"])


def column(name, table="out/detections.csv"):
    return [row[name] for row in read_table(table)]


def snapshot():
    return {
        path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file() and ".chpdet" not in path.parts
    }


def label_headings(name):
    return [round(np.degrees(found.box[4])) % 360 for found in READERS[name](Path("out", name)).objects]


def bow_end(ship_id):
    red = np.asarray(Image.open(f"out/chips/a/{ship_id}.jpg"))[..., 0] > 170
    return "top" if np.argwhere(red)[:, 0].mean() < len(red) / 2 else "bottom"


def test_verdicts_reach_every_output_and_can_be_taken_back(ids):
    before = snapshot()
    assert [bow_end(key) for key in ids] == ["top"] * 3
    assert apply(f"id,verdict\n{ids[0]},reject\n{ids[1]},flip\n{ids[2]},keep\n") == 0
    flipped, kept = read_table("out/detections.csv")
    assert (flipped["id"], kept["id"], flipped["heading_deg"]) == (ids[1], ids[2], "0.0")
    assert float(flipped["bow_y_px"]) == pytest.approx(55, abs=0.1)
    assert min(float(flipped["true_heading_deg"]), 360 - float(flipped["true_heading_deg"])) < 0.1
    assert float(flipped["bow_lat"]) - float(flipped["lat"]) == pytest.approx(35 / 111_300, rel=0.01)
    features = json.loads(Path("out/detections.geojson").read_text())["features"]
    assert [(one["properties"]["id"], str(one["properties"]["bow_lat"])) for one in features] == [
        (row["id"], row["bow_lat"]) for row in (flipped, kept)
    ]
    assert [label_headings(name) for name in READERS] == [[270, 210]] * 3
    assert sorted(os.listdir("out/chips/a")) == sorted(f"{key}.jpg" for key in ids[1:]) and bow_end(ids[1]) == "bottom"
    outline = np.s_[31:35, 45:70, 0]  # the rejected ship's port side
    assert np.asarray(Image.open("out/a.ships.jpg"))[outline].max() < 100
    assert column("ships", "out/scenes.csv") == ["2"]
    assert column("notes", "out/scenes.csv") == ["reviewed: 1 kept, 1 flipped, 1 rejected"]

    after = snapshot()
    assert main(["review", "out", "--apply", "v.csv"]) == 0 and snapshot() == after
    assert apply("id,verdict\n" + "".join(f"{key},clear\n" for key in ids)) == 0 and snapshot() == before
    assert np.asarray(Image.open("out/a.ships.jpg"))[outline].max() > 150


def test_verdicts_add_up_and_survive_new_searches_and_a_damaged_record(ids, painted_model):
    apply(f"id,verdict\n{ids[0]},reject\n")
    apply(f"id,verdict\n{ids[1]},flip\n{ids[0]},\n")
    after = snapshot()
    os.utime("a.tif", (1, 1))
    assert detect() == 0 and len(painted_model) == 2 and snapshot() == after
    next(Path("out/.chpdet").glob(f"{'?' * 40}.json")).write_text("")
    assert apply("id,verdict\n") == 2
    assert detect() == 0 and column("id") == ids[1:] and column("heading_deg")[0] == "0.0"


def test_verdicts_do_not_pass_to_another_model_but_return_with_their_own(ids, capsys):
    apply(f"id,verdict\n{ids[0]},reject\n")
    Path("other.onnx").write_text("other weights")
    detect("--model", "other.onnx")
    assert len(column("id")) == 3 and not set(column("id")) & set(ids)
    assert "1 verdict(s) are on ships that this model" in capsys.readouterr().err
    detect()
    assert column("id") == ids[1:]


@pytest.mark.parametrize(
    "template",
    [
        "\ufeffid,verdict\r\nA,reject\r\n\r\n,\r\n",
        "sep=;\nHafen Süd;;\nNote;ID;Verdict\nkein Schiff, Kai;A; Reject \n",
        '"verdict"\t"id"\r"REJECT"\t"A"\r',
        "id, verdict\nA, reject\nid, verdict\nA, reject",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_csv_that_has_been_through_a_spreadsheet(ids, template, encoding):
    assert apply(template.replace("A", ids[0].upper()).encode(encoding, "ignore")) == 0 and column("id") == ids[1:]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,verdict\nA,reject\nA,keep", "line 3: ship-"),
        ("id,verdict\nA,reject\nA,maybe", "line 3: the verdict is 'maybe'"),
        ("id,verdict\nA,reject\n,keep", "line 3: has a verdict but no id"),
        ("A,reject", "has no header"),
        ("", "has no header"),
    ],
)
def test_a_bad_file_changes_nothing(ids, capsys, text, cause):
    before = snapshot()
    assert apply(text.replace("A", ids[0])) == 2 and cause in capsys.readouterr().err and snapshot() == before


def test_an_unknown_id_is_named_and_the_rest_applied(ids, capsys):
    assert apply(f"id,verdict\nship-typo,reject\n{ids[0]},reject\n") == 1
    assert "ship-typo" in capsys.readouterr().err and column("id") == ids[1:]


def test_damaged_verdicts_are_never_taken_for_none(ids, capsys):
    apply(f"id,verdict\n{ids[0]},reject\n")
    Path("out/.chpdet/verdicts.json").write_text("")
    assert detect() == 2 and "is damaged" in capsys.readouterr().err and column("id") == ids[1:]


def test_an_edited_label_file_takes_in_verdicts_and_keeps_its_edits(ids):
    path = Path("out/labelimg2/a.xml")
    added = LabelledObject("ship", (190, 200, 30, 10, np.radians(45)), True, False)
    voc.write(path, "a.tif", (220, 230), [*voc.read(path).objects, added])
    edited = path.read_text()
    for _ in range(2):
        apply(f"id,verdict\n{ids[0]},reject\n{ids[1]},flip\n")
        assert label_headings("labelimg2/a.xml") == [270, 210, 45]
    assert [copy.read_text() for copy in path.parent.glob("*.kept-*")] == [edited]
    apply(f"id,verdict\n{ids[0]},keep\n{ids[1]},keep\n")
    detect("--score-thr", "0.1")
    assert label_headings("labelimg2/a.xml") == [90, 210, 45, 0]


def test_an_emptied_label_file_stays_so_and_a_rejected_ship_at_the_edge_leaves_an_edited_one(ids):
    write_tiff("sea.tif", paint_ships((60, 60), []))
    write_tiff("edge.tif", paint_ships((200, 100), [box(12, 50, 90, 30, 40), box(150, 50, 40, 10, 0)]))
    main(["detect", "sea.tif", "edge.tif", "--out", "out", "--labels", "yolo"])
    Path("out/yolo/a.txt").write_text("")
    kept, _ = (edited := Path("out/yolo/edge.txt")).read_text().splitlines()
    edited.write_text(edited.read_text() + "0 0.5 0.5 0.1 0.1\n")
    apply(f"id,verdict\n{ids[0]},flip\n{column('id')[-1]},reject\n")
    assert Path("out/yolo/a.txt").read_text() == "" and edited.read_text().splitlines() == [kept, "0 0.5 0.5 0.1 0.1"]


def test_without_its_image_the_tables_are_still_corrected_and_the_pictures_catch_up(ids, capsys):
    os.rename("a.tif", "away.tif")
    assert apply(f"id,verdict\n{ids[0]},reject\n") == 1 and column("id") == ids[1:]
    assert "a.tif: is no longer there" in capsys.readouterr().err and len(os.listdir("out/chips/a")) == 3
    apply(f"id,verdict\n{ids[0]},clear\n{ids[1]},reject\n")
    assert label_headings("dota/a.txt") == [0, 210]
    os.rename("away.tif", "a.tif")
    assert main(["review", "out", "--apply", "v.csv"]) == 0 and len(os.listdir("out/chips/a")) == 2


def test_another_image_under_the_same_name_is_not_shown_as_the_searched_one(capsys):
    Path("a.tif.aux.xml").write_text("<PAMDataset/>")  # as QGIS leaves it
    assert main(["review", "out"]) == 0 and capsys.readouterr().err == ""
    shutil.rmtree("out/review_files")
    write_tiff("a.tif", paint_ships((300, 230), []))
    assert main(["review", "out"]) == 1 and "has changed since it was searched" in capsys.readouterr().err


def test_a_format_1_folder_can_be_reviewed():
    shutil.copytree(Path(__file__).parent / "format_1/out", "old")
    assert apply("id,verdict\n", "old") == 0
    old_ids = column("id", "old/detections.csv")
    apply(f"id,verdict\n{old_ids[0]},reject\n", "old")
    assert len(old_ids) == 7 and column("id", "old/detections.csv") == old_ids[1:]


def test_chips_and_the_pages_pictures_are_not_searched():
    main(["review", "out"])
    assert main(["detect", ".", "--out", "again"]) == 0 and len(column("id", "again/detections.csv")) == 3


def test_yolo_indices_stay_when_another_model_joins_the_folder(monkeypatch):
    monkeypatch.setattr(api, "load_onnx", lambda *_: (painted_predict, replace(painted_card(), classes=["tug"])))
    write_tiff("b.tif", paint_ships((220, 230), [box(20, 40, 60, 14, 0)]))
    main(["detect", "b.tif", "--out", "out", "--labels", "yolo"])
    assert yolo.class_list([Path("out/yolo/data.yaml")]).names == {0: "ship", 1: "tug"}
    index, *shares = map(float, Path("out/yolo/b.txt").read_text().split())
    assert index == 1 and 0 <= min(shares) < 0.001


def test_a_users_qgis_style_is_left_alone():
    assert "bow_lon" in Path("out/detections.qml").read_text()
    Path("out/detections.qml").write_text("mine")
    detect()
    assert [path.read_text() for path in Path("out").glob("*.qml")] == ["mine"]


def test_chips_are_bow_up_at_full_size_wherever_the_strips_fall(monkeypatch):
    monkeypatch.setattr(scene_module, "STRIP_PIXELS", 400 * 17)
    monkeypatch.setattr("chpdet_plugin.imagery.chips.STRIP_PIXELS", 400 * 40)
    random = np.random.default_rng(0)
    ships = np.array([box(x, y, 60, 20, random.uniform(0, 360)) for y in (500, 60, 150) for x in (60, 200, 340)])
    chips = dict(cut_chips(ArrayScene(paint_ships((400, 600), ships)), ships + (0, 0, 10, 10, 0, 0)))
    assert sorted(chips) == list(range(9))
    for pixels in map(np.asarray, chips.values()):
        assert pixels.shape == (70, 30, 3)
        assert [tuple(pixels[y, x]) for y, x in ((10, 15), (60, 15), (1, 15), (35, 1))] == [BOW, HULL, WATER, WATER]
