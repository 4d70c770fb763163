"""Imagery as it is delivered gives the ships of the clean file."""

import contextlib
import io
import sqlite3
import struct
import zlib

import numpy as np
import pytest
import rasterio
from helpers import box, paint_ships, placed, read_table, run_script, write_tiff
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from chpdet_plugin import ChpdetError, ChpdetWarning, Detector
from chpdet_plugin.cli import main
from chpdet_plugin.cores import usable_cores
from chpdet_plugin.imagery import gdal_file, repairs
from chpdet_plugin.imagery import scene as scene_module
from chpdet_plugin.imagery.bands import choose_bands
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import ArrayScene

SHIPS = [box(80, 70, 90, 24, 30), box(220, 130, 60, 16, 200)]
GRAIN = np.random.default_rng(0).integers(-3, 4, (200, 300, 1))
CLEAN = (paint_ships((300, 200), SHIPS) + GRAIN).astype(np.uint8)
DEEP = CLEAN.astype("u2") * 8


def read(path, size=None):
    with RasterScene(path) as scene:
        return scene.read(size)


def assert_the_ships(image, **options):
    ships = sorted(Detector().detect(image, **options), key=lambda ship: ship.cx_px)
    assert [value for ship in ships for value in (*ship.box[:4], ship.heading_deg)] == pytest.approx(
        [80, 70, 90, 24, 120, 220, 130, 60, 16, 290], abs=2.5
    )
    return ships


def with_rows(values, fill, rows=40):
    return np.pad(values, ((0, rows), (0, 0), (0, 0)), constant_values=fill)


def changed(values, where, value):
    values = values.copy()
    values[where] = value
    return values


CLOUD = np.linspace(8000, 10_000, 300)[:, None] + GRAIN[:60] * 8
KINDS = {
    "one band ends early": (changed(with_rows(DEEP, 65535), np.s_[197:, :, 0], 65535), dict(nodata=65535)),
    "a thin undeclared edge": (with_rows(DEEP, 65535, 2), {}),
    "a thin negative edge": (with_rows(DEEP.astype("i2"), -9999, 2), {}),
    "saturated pixels": (changed(DEEP, np.s_[::13, ::17], 65535), {}),
    "reflectance with a collar": (with_rows(CLEAN / np.float32(255), -999), {}),
    "a cloud": (np.vstack([DEEP + 300, CLOUD.repeat(3, 2).astype("u2")]), {}),
    "two fills and a resampled edge": (
        np.vstack([DEEP, np.geomspace(-1, -999, 8)[:, None, None] + 0 * DEEP[:8], -9999.0 + 0 * DEEP[:30]]),
        {},
    ),
    "dark": (CLEAN // 8, {}),
    "dark with wild pixels and a white collar": (
        with_rows(changed(CLEAN // 8, np.s_[::13, ::17], 250), 255),
        dict(nodata=255),
    ),
    "haze": ((CLEAN * 0.35 + 150).astype("u1"), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_defeats_the_exposure(tmp_path, kind):
    values, profile = KINDS[kind]
    pixels = read(write_tiff(tmp_path / "a.tif", values, **profile))[:195].astype(int)
    assert np.percentile(np.abs(pixels - CLEAN[:195]), 98) < 40
    assert np.median(pixels[..., 1][CLEAN[:195, :, 1] > 200]) > 180 and np.median(pixels[..., 1]) < 60


@pytest.mark.parametrize("bright", [np.s_[5:9, 5:9], np.s_[:25]], ids=["a glint", "a cloud"])
def test_a_dim_harbour_is_brightened_whatever_else_is_bright(bright):
    harbour = changed(CLEAN, np.s_[160:], 190) // 8
    assert ArrayScene(changed(harbour, bright, 240)).read()[180, 150].tolist() == pytest.approx([190] * 3, abs=40)


def test_imagery_is_found_in_a_sparse_deep_scene_and_a_scene_of_fill_is_none():
    sparse = np.pad(DEEP, ((100, 8000), (0, 0), (0, 0)))
    assert np.abs(ArrayScene(sparse).read()[100:300] - CLEAN.astype(int)).max() < 40
    assert [ArrayScene(np.full((64, 64), fill)).read().max() for fill in (-9999, 65535)] == [0, 0]


def test_any_depth_gain_offset_band_order_collar_and_fill_give_the_same_ships(tmp_path, painted_model):
    random = np.random.default_rng(0)
    for index in range(25):
        kind, fills = [("u2", [0, 65535]), ("i2", [-9999, 32767]), ("f4", [np.nan, -999, 3e38]), ("u4", [0, 10**9])][
            index % 4
        ]
        gain = random.uniform(0.001, 3) if kind == "f4" else random.uniform(2, 60)
        order, fill = random.permutation(3), random.choice(fills)
        values = (CLEAN[..., order] * gain + random.uniform(0, 1000) * gain / 8).astype(kind)
        values = np.pad(
            values, [(0, random.integers(1, 150)), (0, random.integers(0, 150)), (0, 0)], constant_values=fill
        )
        with rasterio.open(
            write_tiff(tmp_path / "a.tif", values, nodata=[None, fill][random.integers(2)]), "r+"
        ) as file:
            file.descriptions = [("red", "green", "blue")[band] for band in order]
        assert_the_ships(tmp_path / "a.tif")


def test_clean_8_bit_files_and_open_sea_are_left_as_they_are():
    sea = (np.full((200, 300, 3), (35, 50, 60)) + GRAIN).astype(np.uint8)
    for pixels in (CLEAN, sea, changed(sea // 2, np.s_[190:194, 280:292], 220)):
        assert np.array_equal(ArrayScene(pixels).read(), pixels)


def test_white_decks_stay_though_white_is_the_nodata_value(tmp_path):
    white = changed(CLEAN, CLEAN[..., 1] > 200, 255)
    assert np.array_equal(read(write_tiff(tmp_path / "a.tif", with_rows(white, 255), nodata=255)), with_rows(white, 0))


def test_nodata_declared_in_a_sidecar_counts(tmp_path):
    band = '<PAMRasterBand band="{}"><NoDataValue>900</NoDataValue></PAMRasterBand>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{''.join(map(band.format, '123'))}</PAMDataset>")
    assert read(write_tiff(tmp_path / "a.tif", with_rows(DEEP, 900)))[200:].max() == 0


@pytest.mark.parametrize("extra_bands", [0, 1])
def test_alpha_hides_pixels_though_nodata_is_set_too(tmp_path, extra_bands):
    values = np.dstack([CLEAN, CLEAN[..., :extra_bands], changed(0 * CLEAN[..., 0], np.s_[:70], 255)])
    with rasterio.open(write_tiff(tmp_path / "a.tif", values, nodata=0, photometric="rgb"), "r+") as file:
        file.colorinterp = [*file.colorinterp[:-1], ColorInterp.alpha]
    assert np.array_equal(read(tmp_path / "a.tif"), changed(CLEAN, np.s_[70:], 0))


@pytest.mark.parametrize(
    ("colours", "descriptions", "is_8_bit", "expected"),
    [
        ("blue green red", [None] * 3, False, ([3, 2, 1], "colour interpretation")),
        ("red green blue", ["Blue", "Green", "Red"], True, ([3, 2, 1], "descriptions")),
        (
            "? ? ? ? ?",
            ["coastal_blue", "blue", "green", "red edge", "Red (665 nm)"],
            False,
            ([5, 3, 2], "descriptions"),
        ),
        ("? ? ? ?", ["B08", "B04", "B03", "B02"], False, ([2, 3, 4], "descriptions")),
        ("? ? ? ?", [None] * 4, False, ([3, 2, 1], "guessed")),
        ("gray alpha", [None] * 2, True, ([1], "grey")),
    ],
)
def test_bands_go_by_colour_then_description_then_a_guess(colours, descriptions, is_8_bit, expected):
    assert choose_bands(colours.split(), descriptions, is_8_bit) == expected


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.jp2", dict(driver="JP2OpenJPEG", quality=100, reversible=True)),
        ("a.ntf", dict(driver="NITF")),
        ("a.webp", dict(driver="WEBP", lossless=True)),
    ],
)
def test_other_formats_are_read_and_refused_if_cut_short(tmp_path, name, profile):
    path = write_tiff(tmp_path / name, CLEAN, **profile)
    assert np.array_equal(read(path), CLEAN)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ChpdetError, match="is not a whole"):
        read(path)


def test_a_vrt_is_refused_with_a_pointer_to_mosaic(tmp_path):
    (tmp_path / "a.vrt").write_text('<VRTDataset rasterXSize="9" rasterYSize="9"/>')
    with pytest.raises(ChpdetError, match="with --mosaic"):
        read(tmp_path / "a.vrt")


@pytest.mark.parametrize("tags", [{254: 1}, {}], ids=["marked as reduced", "unmarked"])
def test_a_thumbnail_page_is_passed_over_and_further_pages_are_named(tmp_path, tags):
    page = Image.fromarray(CLEAN)
    page.resize((60, 40)).save(tmp_path / "a.tif", save_all=True, append_images=[page], tiffinfo=tags)
    assert np.array_equal(read(tmp_path / "a.tif"), CLEAN)
    assert read(tmp_path / "a.tif", (30, 20))[7, 8, 1] > 200
    page.resize((60, 40)).save(tmp_path / "b.tif", save_all=True, append_images=[page, page], tiffinfo=tags)
    with pytest.warns(ChpdetWarning, match="only page 2 was searched, not 3"):
        read(tmp_path / "b.tif")


def jpeg_bytes(picture, **options):
    picture.save(file := io.BytesIO(), "JPEG", quality=95, **options)
    return file.getvalue()


def test_an_exif_thumbnail_is_never_read_for_the_image(tmp_path):
    red = jpeg_bytes(Image.new("RGB", (160, 120), "red"))
    directories = struct.pack("<HHHIHHI", 1, 0x112, 3, 1, 1, 0, 26)
    directories += struct.pack("<HHHIHHHHIIHHIII", 3, 0x103, 3, 1, 6, 0, 0x201, 4, 1, 68, 0x202, 4, 1, len(red), 0)
    exif = b"Exif\0\0II*\0" + struct.pack("<I", 8) + directories + red
    whole = jpeg_bytes(Image.fromarray(CLEAN).resize((3000, 2000)), exif=exif)
    (tmp_path / "a.jpg").write_bytes(whole)
    assert read(tmp_path / "a.jpg", (90, 60))[[2, 21], [2, 24], 1].tolist() == pytest.approx([30, 230], abs=8)
    (tmp_path / "a.jpg").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ChpdetError, match="is not a whole"), RasterScene(tmp_path / "a.jpg") as scene:
        scene.check_complete()


def test_stray_bytes_in_a_jpeg_header_do_no_harm_but_a_cut_still_does(tmp_path):
    plain = jpeg_bytes(Image.fromarray(CLEAN))
    padded = plain.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    zeroed = plain.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\0\0\0", 1)  # the end of the scan's header
    for name, content in dict(plain=plain, padded=padded, zeroed=zeroed, cut=padded[:-3000]).items():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    assert all(
        np.array_equal(read(tmp_path / f"{name}.jpg"), read(tmp_path / "plain.jpg")) for name in ("padded", "zeroed")
    )
    with pytest.raises(ChpdetError, match="is not a whole"):
        read(tmp_path / "cut.jpg")


def test_a_large_interlaced_png_is_decoded_once_or_refused(tmp_path, monkeypatch):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    rows = b"".join(b"\0" + row.tobytes() for x, y, across, down in passes for row in CLEAN[y::down, x::across])
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 300, 200, 8, 2, 0, 0, 1))
    (tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    )
    monkeypatch.setattr(repairs, "LARGE_INTERLACED_PIXELS", 1000)
    assert np.array_equal(read(tmp_path / "a.png"), CLEAN)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(ChpdetError, match="export it as a TIFF"):
        read(tmp_path / "a.png")


def test_rows_of_blocks_that_are_kept_give_the_same_pixels(tmp_path, monkeypatch):
    path = write_tiff(tmp_path / "a.tif", DEEP, tiled=True, blockxsize=64, blockysize=64)
    expected = read(path)
    monkeypatch.setattr(gdal_file, "CACHE_BYTES", 100_000)
    monkeypatch.setattr(scene_module, "STRIP_PIXELS", 7000)
    assert np.array_equal(read(path), expected)


@pytest.mark.parametrize(
    ("folder", "pattern", "names"),
    [
        ("S2A_MSIL2A.SAFE/GRANULE/L2A/IMG_DATA/R10m", "T31_20260102T105441_{}_10m.jp2", ["B04", "B03", "B02", "B08"]),
        ("S2A_MSIL1C.SAFE/GRANULE/L1C/IMG_DATA", "T31_20260102T105441_{}.jp2", ["B04", "B03", "B02", "B8A"]),
        ("port", "20260102T105441-{}.tif", ["red", "green", "blue", "nir"]),
    ],
)
def test_a_file_per_band_is_one_scene(tmp_path, painted_model, folder, pattern, names):
    (tmp_path / "in" / folder).mkdir(parents=True)
    profile = placed() | (dict(driver="JP2OpenJPEG", quality=100) if "jp2" in pattern else {})
    for name, band in zip(names, (0, 1, 2, 0), strict=True):
        write_tiff(tmp_path / "in" / folder / pattern.format(name), DEEP[..., band], **profile)
    scene = tmp_path / "in" / folder.split("/")[0]
    assert {ship.time for ship in assert_the_ships(scene)} == {"2026-01-02T10:54:41"}
    assert main(["detect", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 0
    assert [(row["image"], row["ships"]) for row in read_table(tmp_path / "out/scenes.csv")] == [(str(scene), "2")]


@pytest.mark.parametrize(("pixels", "step"), [(CLEAN, 0), (CLEAN[..., 1], 300)], ids=["in colour", "side by side"])
def test_tiles_named_like_bands_stay_tiles(tmp_path, painted_model, pixels, step):
    for number in (2, 3, 4):
        write_tiff(tmp_path / f"sheet_B{number}.tif", pixels, **placed(step * number))
    assert main(["detect", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    assert len(read_table(tmp_path / "out/detections.csv")) == 6


DEGREES_PER_M = 1 / 111_320


@pytest.mark.parametrize("west", [10, 179.999])
@pytest.mark.parametrize(("across", "down"), [(3, 2), (2, 2), (2, 6), (6, 6)])
def test_any_valid_control_points_place_the_ships(tmp_path, painted_model, west, across, down):
    points = [
        GroundControlPoint(y, x, (west + x * DEGREES_PER_M + 180) % 360 - 180, -y * DEGREES_PER_M)
        for x in np.linspace(0, 300, across)
        for y in np.linspace(0, 200, down)
    ]
    ship = assert_the_ships(write_tiff(tmp_path / "a.tif", CLEAN, crs="EPSG:4326", gcps=points))[1]
    assert (ship.lon % 360, ship.lat) == pytest.approx((west + 220 * DEGREES_PER_M, -130 * DEGREES_PER_M), abs=5e-6)
    assert (ship.length_m, ship.true_heading_deg) == pytest.approx((60, 290), abs=1)
    with pytest.raises(ChpdetError, match="lie on one line"):
        Detector().detect(write_tiff(tmp_path / "b.tif", CLEAN, crs="EPSG:4326", gcps=points[:1] + points[:down]))


def test_roughly_clicked_control_points_in_one_corner_are_not_bent_to(tmp_path, painted_model):
    random = np.random.default_rng(0)
    points = [
        GroundControlPoint(y, x, 500_000 + x + random.normal(0, 0.3), 6e6 - y)
        for x, y in random.uniform(0, 70, (20, 2))
    ]
    rough, exact = (
        assert_the_ships(write_tiff(tmp_path / "a.tif", CLEAN, **profile))[1]
        for profile in (dict(crs="EPSG:32631", gcps=points), placed())
    )
    assert (rough.lon, rough.lat) == pytest.approx((exact.lon, exact.lat), abs=3e-5)


def test_rpcs_place_ships_at_sea_level(tmp_path, painted_model):
    one, lon, lat, height = np.eye(20)[:4]
    columns, rows = (lon + 0.1 * height).tolist(), (-lat).tolist()  # seen from one side, with the terrain at 100 m
    rpcs = RPC(
        100,
        100,
        0,
        100 * DEGREES_PER_M,
        list(one),
        rows,
        100,
        100,
        10,
        150 * DEGREES_PER_M,
        list(one),
        columns,
        150,
        150,
    )
    ship = assert_the_ships(write_tiff(tmp_path / "a.tif", CLEAN, rpcs=rpcs))[0]
    # RPCs count from pixel centres, and sea level lies 15 px to the left.
    assert (ship.lon, ship.lat) == pytest.approx((10 - 55.5 * DEGREES_PER_M, 30.5 * DEGREES_PER_M), abs=3e-6)
    assert ship.length_m == pytest.approx(90, abs=1)


@pytest.mark.parametrize("variable", ["PROJ_DATA", "PROJ_LIB"])
def test_another_programs_proj_data_changes_nothing(tmp_path, variable):
    write_tiff(tmp_path / "a.tif", CLEAN, **placed() | dict(crs="EPSG:25832"))
    with contextlib.closing(sqlite3.connect(tmp_path / "proj.db")) as database, database:
        database.execute("CREATE TABLE metadata (key, value)")
        database.execute(
            "INSERT INTO metadata VALUES ('DATABASE.LAYOUT.VERSION.MAJOR', 1), ('DATABASE.LAYOUT.VERSION.MINOR', 0)"
        )
    log = run_script("chpdet", "detect", "a.tif", "--out", "out", cwd=tmp_path, **{variable: str(tmp_path)})
    assert read_table(tmp_path / "out/scenes.csv")[0]["gsd_m"] == "1.0" and "warning" not in log.lower()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"sys/fs/cgroup/cpu.max": "150000 100000"}, 2),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 32),
        ({"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/cpu.max": "400000 100000"}, 4),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "300000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 32),
    ],
)
def test_a_containers_quota_is_obeyed(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.process_cpu_count", lambda: 32)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
