import json

import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import box, paint_ships, write_tiff
from PIL import Image
from pyproj import CRS, Geod, Transformer
from rasterio.control import GroundControlPoint
from rasterio.warp import Resampling, reproject

from chpdet_plugin import ChpdetError, ChpdetWarning, Detector
from chpdet_plugin.cli import main

GEOD = Geod(ellps="WGS84")


def harbour(path, lon, lat, crs, turn_deg=0, mirror=1):
    """A 120 by 20 m ship heading 60 degrees from true north, 40 m east of (lon, lat), warped by GDAL into `crs`."""
    ground = paint_ships((1200, 1200), [box(600 + 160, 600, 480, 80, -30)]).transpose(2, 0, 1)
    local = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +ellps=WGS84"
    to_crs = Transformer.from_crs(local, crs, always_xy=True)
    centre, east, north = (np.array(to_crs.transform(*point)) for point in ((0, 0), (-0.5, 0), (0, 0.5)))
    # In degrees the pixels are square on the map, and so twice as tall as wide on the ground at 60 north.
    step = np.linalg.norm(north - centre) if lat < 65 else np.linalg.norm(east - centre) * 0.9
    grid = (
        Affine.translation(*centre)
        @ Affine.rotation(turn_deg)
        @ Affine.scale(step, -mirror * step)
        @ Affine.translation(-450, -300)
    )
    warped = np.zeros((3, 600, 900), np.uint8)
    source = dict(src_transform=Affine(0.25, 0, -150, 0, -0.25, 150), src_crs=local)
    reproject(
        np.ascontiguousarray(ground), warped, dst_transform=grid, dst_crs=crs, resampling=Resampling.bilinear, **source
    )
    return write_tiff(path, warped.transpose(1, 2, 0), crs=crs, transform=grid)


@pytest.mark.parametrize(
    ("lon", "lat", "crs", "turn_deg", "mirror"),
    [
        (5.3, 60.4, "EPSG:32632", 0, 1),  # 3.7 degrees off the central meridian
        (5.3, 60.4, "EPSG:4326", 0, 1),
        (5.3, 60.4, "EPSG:3857", 0, 1),
        (5.3, 60.4, "EPSG:32632", 25, 1),
        (5.3, 60.4, "EPSG:32632", 0, -1),
        (9.5, 79, "EPSG:32633", 0, 1),
        (9.5, 79, "EPSG:3413", 0, 1),
        (-122.2, 48, "EPSG:2285", 0, 1),  # in feet
        (151.2, -33.9, "EPSG:32756", 0, 1),
    ],
)
def test_every_projection_gives_the_same_ship(tmp_path, painted_model, lon, lat, crs, turn_deg, mirror):
    (ship,) = Detector().detect(harbour(tmp_path / "a.tif", lon, lat, crs, turn_deg, mirror))
    assert GEOD.inv(*GEOD.fwd(lon, lat, 90, 40)[:2], ship.lon, ship.lat)[2] < 0.5
    assert ship.true_heading_deg == pytest.approx(60, abs=0.5)
    assert (ship.length_m, ship.beam_m) == pytest.approx((120, 20), abs=1.5)


def test_world_files_and_control_points_georeference_too(tmp_path, painted_model):
    pixels = paint_ships((200, 200), [box(100, 50, 80, 16, 0)])
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("1\n0\n0\n-1\n499900.5\n6000049.5\n")
    with pytest.warns(ChpdetWarning, match="no CRS"):
        assert Detector().detect(tmp_path / "a.png")[0].lon is None
    for suffix in (".png", ".pgw"):
        (tmp_path / f"esri{suffix}").write_bytes((tmp_path / f"a{suffix}").read_bytes())
    (tmp_path / "esri.prj").write_text(CRS(32631).to_wkt("WKT1_ESRI"))
    (tmp_path / "a.png.aux.xml").write_text(f"<PAMDataset><SRS>{CRS(32631).to_wkt()}</SRS></PAMDataset>")
    points = [
        GroundControlPoint(row, column, 499900 + column, 6000050 - row) for row in (0, 200) for column in (0, 200)
    ]
    expected = Transformer.from_crs(32631, 4326, always_xy=True).transform(500000, 6000000)
    for path in (
        tmp_path / "a.png",
        tmp_path / "esri.png",
        write_tiff(tmp_path / "b.tif", pixels, gcps=points, crs="EPSG:32631"),
    ):
        (ship,) = Detector().detect(path)
        assert (ship.lon, ship.lat) == pytest.approx(expected, abs=2e-6)


def test_coarse_imagery_and_impossible_coordinates_are_refused(tmp_path, painted_model):
    pixels = paint_ships((64, 64), [])
    with pytest.raises(ChpdetError, match="at 10 m per pixel it is too coarse"):
        Detector().detect(
            write_tiff(tmp_path / "a.tif", pixels, crs="EPSG:32631", transform=Affine(10, 0, 5e5, 0, -10, 6e6))
        )
    with pytest.raises(ChpdetError, match="off the Earth"):
        Detector().detect(
            write_tiff(tmp_path / "b.tif", pixels, crs="EPSG:4326", transform=Affine(1, 0, 5e5, 0, -1, 6e6))
        )


@pytest.mark.parametrize(("lon", "kind"), [(177, "Polygon"), (179.9996, "MultiPolygon")])
def test_geojson_follows_rfc_7946(tmp_path, painted_model, lon, kind):
    assert (
        main(["detect", str(harbour(tmp_path / "a.tif", lon, -17, "EPSG:32760")), "--out", str(tmp_path / "out")]) == 0
    )
    (feature,) = json.loads((tmp_path / "out" / "detections.geojson").read_text())["features"]
    outline = shapely.geometry.shape(feature["geometry"])
    assert outline.geom_type == kind and np.abs(shapely.get_coordinates(outline)[:, 0]).max() <= 180
    assert GEOD.geometry_area_perimeter(outline)[0] == pytest.approx(2400, rel=0.05)  # positive when anticlockwise
    assert feature["properties"]["true_heading_deg"] == pytest.approx(60, abs=0.5)
