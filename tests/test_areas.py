"""Mosaics, areas of interest, least lengths and cut ships."""

import json
from itertools import pairwise, product

import numpy as np
import pytest
import shapely
from helpers import box, paint_ships, placed, read_table, write_tiff
from pyproj import Transformer

from chpdet_plugin import ChpdetError, Detector
from chpdet_plugin.cli import main
from chpdet_plugin.imagery.gdal_file import GdalFile

SHIPS = [box(200, 150, 60, 14, 30), box(80, 235, 50, 12, 180), box(330, 60, 30, 10, 90)]
HARBOUR = paint_ships((400, 300), SHIPS)
TO_LONLAT = Transformer.from_crs(32631, 4326, always_xy=True)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch, painted_model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiles").mkdir()


def detect(*arguments, out="out", status=0):
    assert main(["detect", *map(str, arguments), "--out", out]) == status
    return sorted(read_table(f"{out}/detections.csv"), key=lambda row: row["lon"]) if status != 2 else None


def columns(rows, *names):
    return [[row[name] for name in names] for row in rows]


@pytest.mark.parametrize(("count", "overlap"), [(2, 0), (5, 0), (2, 60)])
def test_tiles_give_the_whole_files_ships_each_in_its_own_tile(count, overlap):
    xs, ys = (np.linspace(0, side, count + 1).astype(int) for side in (400, 300))
    for (left, right), (top, bottom) in product(pairwise(xs), pairwise(ys)):
        part = HARBOUR[top : bottom + overlap, left : right + overlap]
        write_tiff(f"tiles/{left}_{top}.tif", part, **placed(left, top))
    whole, rows = detect(write_tiff("whole.tif", HARBOUR, **placed()), out="whole"), detect("tiles", "--mosaic")
    ground = "lon", "lat", "length_m", "true_heading_deg", "at_edge"
    assert columns(rows, *ground) == columns(whole, *ground) and len(rows) == 3
    for row, expected in zip(rows, whole, strict=True):
        left, top = map(int, row["image"][6:-4].split("_"))
        assert 0 <= float(row["cx_px"]) <= 400 / count + overlap
        assert float(row["cx_px"]) + left == pytest.approx(float(expected["cx_px"]))
        assert float(row["bow_y_px"]) + top == pytest.approx(float(expected["bow_y_px"]), abs=0.02)
    assert len(read_table("out/scenes.csv")) == count**2


def test_a_mosaic_takes_other_resolutions_and_leaves_strangers_alone(tmp_path, capsys):
    write_tiff("tiles/west.tif", HARBOUR[:, :200], **placed())
    write_tiff("tiles/east.tif", HARBOUR[::2, 200::2], **placed(200, gsd_m=2))
    write_tiff("tiles/far.tif", HARBOUR, **placed(900_000 - 500_000))
    (tmp_path / "tiles/broken.tif").write_text("no image")
    rows = detect("tiles", "--mosaic", status=1)
    assert len(rows) == 6 and "far.tif: touches no other input" in capsys.readouterr().err
    (east,) = (row for row in rows if "east" in row["image"] and float(row["length_m"]) < 40)
    assert [float(east[name]) for name in ("cx_px", "length_px", "length_m")] == pytest.approx([65, 15, 30], abs=1)


def test_neither_a_collar_nor_another_day_nor_a_cut_tile_hides_ships(tmp_path):
    west = np.pad(HARBOUR[:, :150], ((0, 0), (0, 100), (0, 0)), constant_values=255)
    for day in ("mon", "tue"):
        write_tiff(f"tiles/{day}_a.tif", west, **placed())
        write_tiff(f"tiles/{day}_b.tif", HARBOUR[:, 150:], **placed(150))
    cut = write_tiff(tmp_path / "tiles/south.tif", HARBOUR, **placed(0, 300))
    cut.write_bytes(cut.read_bytes()[:-50_000])
    assert sorted(row["image"][6:9] for row in detect("tiles", "--mosaic", status=1)) == ["mon"] * 3 + ["tue"] * 3


def test_a_later_area_loses_no_earlier_ships(tmp_path):
    detect(write_tiff("a.tif", HARBOUR, **placed()))
    assert len(detect("a.tif", "--aoi", area(tmp_path / "far.geojson", (9000, 0, 9100, 99)))) == 3
    assert len(detect("a.tif", "--aoi", area(tmp_path / "near.geojson", (0, 0, 100, 300)))) == 1
    assert len(read_table("out/detections.kept-1.csv")) == 3


def test_the_overlap_of_two_parts_is_inside_the_area(tmp_path):
    parts = shapely.MultiPolygon([shapely.box(2, 50, 4, 60), shapely.box(2.5, 51, 5, 59)])
    (tmp_path / "a.geojson").write_text(shapely.to_geojson(parts))
    assert len(Detector().detect(write_tiff("a.tif", HARBOUR, **placed()), aoi="a.geojson")) == 3


def area(path, bounds_px, crs=None):
    left, top, right, bottom = bounds_px
    outline = shapely.box(500_000 + left, 6_000_000 - bottom, 500_000 + right, 6_000_000 - top)
    if not crs:
        outline = shapely.transform(outline, lambda points: np.column_stack(TO_LONLAT.transform(*points.T)))
    features = [dict(type="Feature", geometry=outline.__geo_interface__), dict(type="Feature", geometry=None)]
    named = dict(crs=dict(type="name", properties=dict(name=crs))) if crs else {}
    path.write_text(json.dumps(dict(type="FeatureCollection", features=features) | named), encoding="utf-8-sig")
    return path


@pytest.mark.parametrize("crs", [None, "urn:ogc:def:crs:EPSG::32631"])
def test_an_area_keeps_whole_ships_by_their_centre_and_reads_only_its_window(tmp_path, monkeypatch, crs):
    write_tiff("a.tif", np.tile(HARBOUR, (8, 8, 1)), tiled=True, **placed())
    windows, read = [], GdalFile.read
    monkeypatch.setattr(GdalFile, "read", lambda *args: windows.append(args[2]) or read(*args))
    (ship,) = Detector().detect("a.tif", aoi=area(tmp_path / "port.geojson", (1790, 1340, 1920, 1400), crs))
    assert ship.box[:4] == pytest.approx((1800, 1350, 60, 14), abs=0.5)
    assert np.min(windows, axis=0)[:2].tolist() == [1440, 960] and np.max(windows, axis=0)[2] <= 2400


def test_a_scene_outside_the_area_is_not_searched_and_one_without_ground_fails(tmp_path):
    write_tiff("a.tif", HARBOUR, **placed())
    write_tiff("plain.tif", HARBOUR)
    assert detect("a.tif", "plain.tif", "--aoi", area(tmp_path / "far.geojson", (9000, 0, 9100, 99)), status=1) == []
    assert columns(read_table("out/scenes.csv"), "status", "ships") == [["not searched", ""], ["failed", ""]]


def test_an_area_across_the_antimeridian(tmp_path):
    x, y = Transformer.from_crs(4326, 32760, always_xy=True).transform(180, -17)
    write_tiff("a.tif", HARBOUR, **placed(x - 500_150, 6_000_000 - y) | dict(crs="EPSG:32760"))
    for west, east, expected in ((179.9, 180.1, 3), (-180, -179.9, 2), (179.9, 180, 1)):
        (tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.box(west, -18, east, -16)))
        assert len(Detector().detect("a.tif", aoi="a.geojson")) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not usable GeoJSON"),
        ("[1]", "not usable GeoJSON"),
        ('{"type": "Point", "coordinates": [1, 2]}', "holds no polygon"),
        (shapely.to_geojson(shapely.box(5e5, 6e6, 6e5, 7e6)), "not in longitude and latitude"),
    ],
)
def test_a_wrong_area_is_a_wrong_call(tmp_path, capsys, text, cause):
    (tmp_path / "a.geojson").write_text(text)
    detect("a.tif", "--aoi", "a.geojson", status=2)
    assert cause in capsys.readouterr().err


def test_a_least_length_needs_a_scale_and_raises_the_stated_limit():
    ships = Detector().detect(HARBOUR, gsd=1, min_length=40)
    assert (sorted(round(ship.length_m) for ship in ships), ships.min_length_m) == ([50, 60], 40)
    with pytest.raises(ChpdetError, match="give --gsd"):
        Detector().detect(HARBOUR, min_length=40)


def test_ships_cut_by_the_edge_or_a_collar_are_marked():
    pixels = HARBOUR[:, 70:].copy()
    pixels[:55] = 0
    ships = sorted(Detector().detect(pixels), key=lambda ship: ship.cx_px)
    assert [ship.at_edge for ship in ships] == [True, False, True]
