"""The Python API with the libraries that analysts use, and the recipes as the manual prints them."""

import io
import pickle
import re
import weakref
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from helpers import HULL, box, paint_ships, placed, write_tiff
from PIL import Image
from rasterio.vrt import WarpedVRT

from chpdet_plugin import ChpdetError, Detector
from chpdet_plugin.cli import main

PIXELS = paint_ships((300, 200), [box(100, 60, 80, 20, 180), box(200, 140, 50, 16, 60)])


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch, painted_model):
    monkeypatch.chdir(tmp_path)
    write_tiff("a.tif", PIXELS, **placed())


def test_an_open_dataset_gives_the_ships_of_its_file_and_stays_open():
    expected = Detector().detect("a.tif")
    with rasterio.open("a.tif") as file, rasterio.MemoryFile(Path("a.tif").read_bytes()) as memory:
        assert Detector().detect(file) == Detector().detect(memory.open()) == expected and not file.closed
        warped = Detector().detect(WarpedVRT(file, crs="EPSG:3857"))
    assert [ship.length_m for ship in warped] == pytest.approx([50, 80], abs=1)
    assert [ship.lat for ship in warped] == pytest.approx([ship.lat for ship in expected], abs=1e-5)
    with pytest.raises(ChpdetError, match="not open for reading"):
        Detector().detect(file)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK", "P"])
def test_a_pil_image_gives_the_ships_of_its_pixels(mode):
    image = Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert Detector().detect(image) == Detector().detect(PIXELS)


def test_what_is_transparent_in_a_pil_image_is_not_searched():
    alpha = np.broadcast_to(255 * (np.arange(300) < 160), (200, 300)).astype(np.uint8)
    assert [ship.cx_px for ship in Detector().detect(Image.fromarray(np.dstack([PIXELS, alpha])))] == [100]


def test_ships_go_straight_into_frames():
    ships = Detector().detect("a.tif")
    frame = gpd.GeoDataFrame.from_features(ships, crs=4326).to_crs(32631)
    assert list(frame.area) == pytest.approx([800, 1600], rel=0.02)
    assert (frame.centroid.x[1], frame.centroid.y[1]) == pytest.approx((500_100, 5_999_940), abs=0.1)
    assert list(pd.DataFrame(ships)["heading_deg"]) == list(frame["heading_deg"]) == pytest.approx([150, 270], abs=0.3)
    unplaced = gpd.GeoDataFrame.from_features(Detector().detect(PIXELS)[1:])
    assert list(unplaced["cx_px"]) == [100] and unplaced.geometry.isna().all()


def test_a_notebook_shows_the_ships_on_their_image_without_holding_it():
    buffer = PIXELS.copy()
    with rasterio.open("a.tif") as file:
        results = [Detector().detect(source) for source in ("a.tif", file, buffer)]
    held, buffer = weakref.ref(buffer), None
    assert held() is None
    for ships in results:
        shown = np.asarray(Image.open(io.BytesIO(ships._repr_png_())), float)
        assert shown[54, 108] == pytest.approx(HULL, abs=25) and shown[49:52, 110, 0].max() == 240
        assert pickle.loads(pickle.dumps(ships)) == ships
    Path("a.tif").unlink()
    assert results[0].picture().getpixel((108, 54)) == (0, 0, 0)


def test_the_recipes_run_as_printed():
    stays, leaves, arrives = box(100, 60, 80, 20, 0), box(100, 160, 80, 20, 0), box(600, 60, 40, 12, 0)
    write_tiff("monday.tif", paint_ships((700, 200), [stays, leaves]), **placed())
    write_tiff("friday.tif", paint_ships((700, 200), [box(104, 61, 78, 20, 0), arrives]), **placed())
    assert main(["detect", "monday.tif", "friday.tif", "--out", "ships"]) == 0
    quays = [shapely.box(500_000 + left, 5_999_800, 500_200 + left, 6_000_000) for left in (0, 200)]
    gpd.GeoDataFrame(dict(name=["west", "idle"]), geometry=quays, crs=32631).to_crs(4326).to_file("berths.geojson")
    lon, lat = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform([500_090, 500_600], [5_999_930] * 2)
    pd.DataFrame(dict(time=["2026-05-08T12:30:10+02:00", "2026-05-08T09:00:00Z"], lon=lon, lat=lat)).to_csv("ais.csv")

    made = {}
    for block in re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/recipes.md").read_text(), re.S):
        exec(block, made)
    assert made["per_berth"].to_dict("index") == dict(
        west={"monday.tif": 2, "friday.tif": 1}, idle={"monday.tif": 0, "friday.tif": 0}
    )
    centres = [made[name][["cx_px", "cy_px"]].round().values.tolist() for name in ("left", "arrived", "unreported")]
    assert centres == [[[100, 160]], [[600, 60]], [[600, 60]]]
