"""Painted scenes with a detector that reads the paint, and small files in each real format."""

import csv
import os
import re
import shutil
import socket
import subprocess
import sysconfig
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from chpdet_plugin.bridge import has_compiled_ops
from chpdet_plugin.files import CONFIGS
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.model_card import ModelCard
from chpdet_plugin.inference.settings import SceneSettings

__all__ = ["CONFIGS"]

SCRIPTS = Path(sysconfig.get_path("scripts"))
WATER, HULL, BOW = (10, 30, 60), (60, 230, 60), (250, 230, 60)
needs_ops = pytest.mark.skipif(not has_compiled_ops(), reason="needs the compiled ops: run `chpdet build-ops`")


def box(cx, cy, length, beam, degrees, bow_known=1):
    return [cx, cy, length, beam, np.radians(degrees), bow_known]


def paint_ships(size, boxes):
    """RGB water with a green rectangle for each box, its front fifth yellow. It shares no code with the product."""
    pixels = np.full((size[1], size[0], 3), WATER, np.uint8)
    y, x = np.ogrid[0.5 : size[1], 0.5 : size[0]]
    for cx, cy, length, beam, angle, *_ in boxes:
        along = (x - cx) * np.cos(angle) + (y - cy) * np.sin(angle)
        across = (y - cy) * np.cos(angle) - (x - cx) * np.sin(angle)
        hull = (np.abs(along) < length / 2) & (np.abs(across) < beam / 2)
        pixels[hull] = HULL
        pixels[hull & (along > 0.3 * length)] = BOW
    return pixels


def painted_predict(pixels, min_score):
    """The moments of each patch of hull. Smaller patches score higher, so fragments are the most confident."""
    count, patches = cv2.connectedComponents((pixels[..., 1] > 130).astype(np.uint8))
    boxes = []
    for patch in range(1, count):
        points = np.argwhere(patches == patch)[:, ::-1] + 0.5
        if len(points) < 12:
            continue
        variances, axes = np.linalg.eigh(np.cov(points.T))
        redness = pixels[patches == patch][:, 0].astype(float)
        forward = axes[:, 1] * (np.sign(((points - points.mean(0)) @ axes[:, 1]) @ redness) or 1)
        boxes.append([*points.mean(0), *np.sqrt(12 * variances[::-1] + 1), np.arctan2(*forward[::-1]), 1])
    return Detections.of(boxes, [0.5 + 0.5 / (1 + found[2] / 100) for found in boxes], [0] * len(boxes))


def painted_card(**scene):
    settings = SceneSettings(**dict(scale=1, gsd_m=1, tile_px=256, overlap_px=64) | scene)
    return ModelCard(["ship"], [True], settings, max_per_tile=1000)


def placed(left_px=0, top_px=0, gsd_m=1.0):
    """The georeferencing of an image whose corner lies that far into one UTM grid."""
    corner = 500_000 + left_px, 6_000_000 - top_px
    return dict(crs="EPSG:32631", transform=rasterio.Affine(gsd_m, 0, corner[0], 0, -gsd_m, corner[1]))


def write_tiff(path, pixels, **profile):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    shape = dict(count=len(bands), height=bands.shape[1], width=bands.shape[2], dtype=bands.dtype)
    with rasterio.open(path, "w", **dict(driver="GTiff") | shape | profile) as file:
        file.write(bands)
    return path


def labelimg2_xml(objects, size=(200, 160)):
    """`objects` are (name, cx, cy, w, h, angle), as the file holds them."""
    body = "".join(
        f"<object>\n<name>{name}</name>\n<difficult>0</difficult>\n<robndbox><cx>{cx}</cx><cy>{cy}</cy>"
        f"<w>{w}</w><h>{h}</h><angle>{angle}</angle></robndbox>\n</object>\n"
        for name, cx, cy, w, h, angle in objects
    )
    return f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{body}</annotation>\n"


def write_image(path, size=(200, 160)):
    """Noise that differs from name to name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list(str(path.parts[-2:]).encode()))
    Image.fromarray(random.integers(1, 255, (size[1], size[0], 3), dtype=np.uint8)).save(path)
    return path


def write_labelled(path, objects=(("ship", 100, 80, 20, 60, 0.5),), size=(200, 160)):
    write_image(path, size).with_suffix(".xml").write_text(labelimg2_xml(objects, size), encoding="utf-8")
    return path


def read_table(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def headless_chromium(downloads):
    """A Selenium driver. The caller quits it."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["quic", "background-networking", "component-update", "sync"]
    for flag in ["headless", "window-size=1440,1000", "no-first-run", *(f"disable-{name}" for name in quiet)]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as root, it starts no other way
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def clean_environment(data=None, **more):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return env | ({"CHPDET_DATA": str(data)} if data else {}) | more


def run_script(name, *args, cwd=None, data=None, status=0, **env):
    """Run an installed command, and return all that it printed."""
    done = subprocess.run(
        [SCRIPTS / name, *map(str, args)],
        cwd=cwd,
        env=clean_environment(data, **env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    )
    assert done.returncode == status, done.stdout[-4000:]
    return done.stdout


def run_mim(verb, config, *args, **kwargs):
    return run_script("mim", verb, "mmrotate", config, *args, **kwargs)


def figure(log, name):
    """The last value of a metric in a log."""
    return float(re.findall(rf"ships/{name}: ([\d.]+)", log)[-1])
