import http.server
import struct
import threading
import tracemalloc

import numpy as np
import pytest
import rasterio
from helpers import box, labelimg2_xml, paint_ships, write_image, write_tiff
from mmrotate.registry import DATASETS
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from chpdet_plugin import ChpdetError, Detector
from chpdet_plugin.imagery import scene as scene_module
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import ArrayScene

SHIP = box(120, 70, 90, 24, 30)
PIXELS = paint_ships((301, 203), [SHIP])
STRETCHED_WATER = [11, 31, 62]  # levels 10 to 250 go to 12 / 267 to 255 / 255 of the range


def read(path, size=None, **options):
    with RasterScene(path, **options) as scene:
        return scene.read(size)


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a #1?.tif", "船 0.5-x.y.png"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
def test_pixels_equal_pillows(tmp_path, name, mode):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name), picture.convert("RGB"))


@pytest.mark.parametrize("header_bytes", [108, 124])
def test_a_bmp_with_a_newer_header_keeps_its_transparency_and_georeferencing(tmp_path, header_bytes):
    alpha = np.tile(np.arange(301) < 200, (203, 1)).astype(np.uint8) * 255
    header = struct.pack("<IiiHHI20x4I", header_bytes, 301, 203, 1, 32, 3, 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    rows = np.dstack([PIXELS[..., ::-1], alpha])[::-1].tobytes()
    path = tmp_path / "a[1].bmp"
    path.write_bytes(struct.pack("<2s8xI", b"BM", 14 + header_bytes) + header.ljust(header_bytes, b"\0") + rows)
    path.with_suffix(".bpw").write_text("0.001\n0\n0\n-0.001\n10.0005\n49.9995\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(4326).to_wkt())
    with RasterScene(path, georeferenced=True) as scene:
        assert np.array_equal(scene.read(), PIXELS * (alpha > 0)[..., None])
        assert scene.georeference.lonlat(np.array([100.0, 200])) == pytest.approx([10.1, 49.8])
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ChpdetError, match="is not a whole"):
        read(path)


def test_strips_join_into_exactly_the_whole_resampled_image(monkeypatch):
    noise = np.random.default_rng(0).integers(1, 255, (203, 301, 3), dtype=np.uint8)
    monkeypatch.setattr(scene_module, "STRIP_PIXELS", 3000)
    for size in ((100, 67), (301, 203), (700, 450), (9, 5)):
        whole = np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BILINEAR))
        assert np.abs(ArrayScene(noise).read(size) - whole.astype(int)).max() <= 1


def test_reduced_jpeg_decoding_keeps_positions(tmp_path):
    Image.fromarray(paint_ships((1201, 1105), [box(1100, 1000, 90, 40, 30)])).save(tmp_path / "a.jpg", quality=98)
    hull = np.clip(read(tmp_path / "a.jpg", (240, 221))[..., 1] - 40.0, 0, None)
    centre = np.average(np.argwhere(hull), 0, hull[hull > 0])[::-1] + 0.5
    assert centre * (1201 / 240, 1105 / 221) == pytest.approx([1100, 1000], abs=0.5)


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint16", None), ("uint16", 65535), ("int16", -9999), ("float32", np.nan)]
)
def test_eleven_bit_bands_with_a_border_get_one_stretch(tmp_path, monkeypatch, painted_model, dtype, nodata):
    monkeypatch.setattr(scene_module, "STRIP_PIXELS", 9000)
    values = np.dstack([PIXELS[..., ::-1], PIXELS[..., :1]]).astype(dtype) * 8
    values[:, 250:] = nodata or 0
    path = write_tiff(tmp_path / "a.tif", values, nodata=nodata)
    pixels = read(path)
    assert pixels[:, 250:].max() == 0 and pixels[:, :250].min() > 0
    assert pixels[0, 0].tolist() == pixels[-1, 0].tolist() == STRETCHED_WATER  # water, also where no ship is near
    assert [(round(ship.cx_px), round(ship.cy_px)) for ship in Detector().detect(path)] == [(120, 70)]


@pytest.mark.parametrize(("dtype", "fill"), [("int16", -9999), ("uint16", 65535), ("float32", np.finfo("f4").min)])
def test_an_undeclared_fill_does_not_flatten_the_stretch(tmp_path, dtype, fill):
    values = PIXELS.astype(dtype) * 8
    values[:, 290:] = fill
    for pixels in (read(write_tiff(tmp_path / "a.tif", values)), ArrayScene(values).read()):
        assert pixels[0, 0].tolist() == STRETCHED_WATER and pixels[:, 290:].max() == 0


def test_near_infrared_tagged_as_alpha_hides_nothing_and_four_bits_are_stretched(tmp_path):
    infrared = (PIXELS[..., 1] > 100) * np.uint8(140)
    assert np.array_equal(read(write_tiff(tmp_path / "a.tif", np.dstack([PIXELS, infrared]))), PIXELS)
    assert read(write_tiff(tmp_path / "b.tif", PIXELS[..., 1] // 16, nbits=4))[70, 120, 0] == 255


def test_open_sea_stays_dark_round_one_small_ship():
    sea = np.random.default_rng(0).integers(195, 205, (1000, 1000), dtype=np.uint16)
    sea[500:505, 500:530] = 1500
    pixels = ArrayScene(sea).read()
    assert pixels[:400].max() < 40 and pixels[502, 510, 0] == 255


def test_bands_follow_the_files_colours_or_the_users_choice(tmp_path):
    path = write_tiff(tmp_path / "a.tif", PIXELS[..., ::-1], photometric="minisblack")
    assert np.array_equal(read(path, bands=[3, 2, 1]), PIXELS)
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    assert np.array_equal(read(path), PIXELS)
    with pytest.raises(ChpdetError, match="has 3 band"):
        read(path, bands=[4])


def test_transparent_and_masked_pixels_are_nodata(tmp_path):
    visible = np.tile(np.arange(301) < 200, (203, 1)).astype(np.uint8) * 255
    Image.fromarray(np.dstack([PIXELS, visible])).save(tmp_path / "a.png")
    with rasterio.open(write_tiff(tmp_path / "a.tif", PIXELS), "r+") as file:
        file.write_mask(visible)
    for name in ("a.png", "a.tif"):
        assert np.array_equal(read(tmp_path / name), PIXELS * (visible > 0)[..., None])


def test_a_cog_is_read_from_its_overviews(tmp_path):
    path = write_tiff(tmp_path / "a.tif", paint_ships((1024, 1024), [SHIP]), driver="COG", blocksize=128)
    assert read(path, (128, 128))[[8, 100], [15, 100], 1].tolist() == pytest.approx([230, 30], abs=25)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_alike_in_training_and_detect(tmp_path, painted_model, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif, quality=100, subsampling=0)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    assert np.abs(read(tmp_path / "a.jpg") - upright.astype(int)).max() <= 3
    (ship,) = Detector().detect(tmp_path / "a.jpg")
    label = ("ship", ship.cx_px, ship.cy_px, ship.beam_px, ship.length_px, np.radians(ship.heading_deg))
    (tmp_path / "a.xml").write_text(labelimg2_xml([label], upright.shape[1::-1]))
    pipeline = [dict(type="mmdet.LoadAnnotations", box_type="dbox"), dict(type="SceneCrop", size_px=128, near_ship=1)]
    crop = DATASETS.build(dict(type="LabelImg2Dataset", data_root=str(tmp_path), classes="ship", pipeline=pipeline))[0]
    x, y = crop["gt_bboxes"].centers[0].long()
    assert upright[int(ship.cy_px), int(ship.cx_px), 1] > 200 and crop["img"][y, x, 1] > 200


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif"])
@pytest.mark.parametrize("share", [0, 0.6, 0.97])
def test_a_truncated_or_empty_image_is_an_error(tmp_path, name, share):
    path = write_image(tmp_path / name, (600, 400))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    for size in ((600, 400), (150, 100)):
        with pytest.raises(ChpdetError, match="is not a whole"):
            read(path, size)


def sparse_tiff(path, side):
    profile = dict(width=side, height=side, count=3, dtype="uint8", tiled=True, sparse_ok=True, bigtiff="yes")
    return rasterio.open(path, "w", driver="GTiff", blockxsize=512, blockysize=512, **profile)


def test_a_sparse_40000_px_scene_is_read_in_windows(tmp_path, painted_model):
    with sparse_tiff(tmp_path / "a.tif", 40_000) as file:
        file.write(PIXELS.transpose(2, 0, 1), window=Window(30_000, 20_000, 301, 203))
    tracemalloc.start()
    (ship,) = Detector().detect(tmp_path / "a.tif", gsd=0.25)
    peak_mb = tracemalloc.get_traced_memory()[1] >> 20
    tracemalloc.stop()
    assert (ship.cx_px, ship.cy_px) == pytest.approx((30_120, 20_070), abs=1.5)
    assert peak_mb < 200 and len(painted_model) <= 4


def test_an_image_past_the_limit_is_refused(tmp_path):
    sparse_tiff(tmp_path / "a.tif", 200_001).close()
    with pytest.raises(ChpdetError, match="1 to 200,000"):
        RasterScene(tmp_path / "a.tif")


@pytest.fixture
def own_server():
    """The URL of a server of this test's own, and the requests that reached it."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/a.tif", requests
        server.shutdown()


def test_no_input_reaches_the_network_or_another_file(tmp_path, painted_model, own_server):
    url, requests = own_server

    def vrt(source):
        pixels = f"<SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource>"
        band = f'<VRTRasterBand dataType="Byte">{pixels}</VRTRasterBand>'
        return f'<VRTDataset rasterXSize="150" rasterYSize="101">{band * 3}</VRTDataset>'

    image = write_tiff(tmp_path / "a.tif", PIXELS)
    for sidecar in ("a.tif.ovr", "a.tif.msk"):
        (tmp_path / sidecar).write_text(vrt(f"/vsicurl/{url}"))
    overviews = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">/vsicurl/{url}</MDI></Metadata>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset><SRS>{url}</SRS>{overviews}</PAMDataset>")
    assert len(Detector().detect(image, gsd=0.4)) == 1

    (tmp_path / "remote.tif").write_text(vrt(f"/vsicurl/{url}"))
    (tmp_path / "local.tif").write_text(vrt(image))
    with rasterio.open(write_tiff(tmp_path / "tagged.tif", PIXELS), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=f"/vsicurl/{url}")
    for path in (url, f"/vsicurl/{url}", *(tmp_path / f"{name}.tif" for name in ("remote", "local", "tagged"))):
        with pytest.raises(ChpdetError):
            Detector().detect(path, gsd=0.4)
    assert requests == []
