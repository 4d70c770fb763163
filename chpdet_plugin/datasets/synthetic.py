"""Seeded synthetic harbours in FGSD2021's format: piers, ships moored side by side and ships under way."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from chpdet_plugin import geometry
from chpdet_plugin.datasets.fgsd_classes import XML_NAMES
from chpdet_plugin.drawing import save_picture
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_present, write_text
from chpdet_plugin.geometry import Array
from chpdet_plugin.labels import voc
from chpdet_plugin.labels.base import LabelledObject

GSD_M = 0.5
MARKER = ".synthetic"  # says that the folder is ours to draw in again


@dataclass(frozen=True)
class ShipClass:
    length_m: float
    beam_m: float
    deck: tuple[int, int, int]
    hatches: int


# The lengths are the real classes'; the beams are broader, so that hulls stay apart at low resolution.
SHIP_CLASSES = {
    "Ave": ShipClass(68, 17, (190, 180, 150), 0),
    "Per": ShipClass(135, 22, (150, 160, 175), 1),
    "Kai": ShipClass(206, 31, (160, 105, 90), 4),
    "Was": ShipClass(253, 42, (105, 115, 105), 0),
}


class Harbour:
    def __init__(self, size_px: int, random: Generator) -> None:
        self.size_px, self.random = size_px, random
        self.objects: list[LabelledObject] = []
        self._taken: list[shapely.Polygon] = []
        ripples = Image.fromarray(random.integers(0, 14, (24, 24), dtype=np.uint8))
        shade = np.asarray(ripples.resize((size_px, size_px), Image.Resampling.BICUBIC))[..., None]
        self.picture = Image.fromarray(shade + random.integers((15, 40, 55), (40, 70, 95)).astype(np.uint8))
        self._pen = ImageDraw.Draw(self.picture)
        self._build_shore(random.uniform(0, 2 * np.pi))
        for _ in range(10):
            name = str(random.choice(list(SHIP_CLASSES)))
            self._launch(name, random.uniform(0, size_px, 2), random.uniform(0, 2 * np.pi))
        self.picture = self.picture.filter(ImageFilter.BoxBlur(0.7))

    def _build_shore(self, seaward: float) -> None:
        size, random = self.size_px, self.random
        out, along = (np.array([np.cos(seaward), np.sin(seaward)]), np.array([-np.sin(seaward), np.cos(seaward)]))
        quay = size / 2 - 0.3 * size * out
        self._build([*(quay - size / 2 * out), size, 2 * size, seaward], (125, 120, 105))
        for _ in range(40):  # sheds, some as long and grey as a ship
            centre = quay - random.uniform(110, size / 2) * out + random.uniform(-0.7, 0.7) * size * along
            shed = np.array([[*centre, *random.uniform((40, 25), (200, 70)), seaward + random.integers(2) * np.pi / 2]])
            self._paint(shed, [1, 1, -1, -1], [-1, 1, 1, -1], random.uniform(70, 210) + random.uniform(-15, 15, 3))
        for offset in np.arange(random.uniform(-0.5, -0.3) * size, size / 2, 430):
            root, length = quay + offset * along, random.uniform(400, 600)
            self._build([*(root + length / 2 * out), length, 36, seaward], (165, 160, 150))
            for side in (-1, 1):
                reach = 18.0
                for name in random.choice(list(SHIP_CLASSES), random.integers(1, 3)):
                    kind = SHIP_CLASSES[name]
                    reach += kind.beam_m / GSD_M + 7
                    berth = root + (kind.length_m / GSD_M / 2 + random.uniform(20, 90)) * out
                    abreast = side * (reach - kind.beam_m / GSD_M / 2) * along
                    self._launch(name, berth + abreast, seaward + random.integers(2) * np.pi)

    def _build(self, box: list[float], colour: tuple[int, int, int]) -> None:
        self._paint(np.array([box]), [1, 1, -1, -1], [-1, 1, 1, -1], colour + self.random.uniform(-15, 15, 1))
        self._taken.append(shapely.Polygon(geometry.corners(np.array([box]))[0]))

    def _launch(self, name: str, centre: Array, angle: float) -> None:
        """Add a ship, if there is room for it."""
        kind, random = SHIP_CLASSES[name], self.random
        sizes = np.array([kind.length_m, kind.beam_m]) / GSD_M * random.uniform(0.98, 1.02)
        box = np.array([[*centre, *sizes, angle % (2 * np.pi)]])
        corners = geometry.corners(box)[0]
        outline = shapely.Polygon(corners)
        if corners.min() < 0 or corners.max() > self.size_px or shapely.intersects(outline, self._taken).any():
            return
        self._taken.append(outline)
        self.objects.append(LabelledObject(XML_NAMES[name], tuple(box[0].tolist()), bow_known=True, difficult=False))
        deck = kind.deck + random.uniform(-12, 12, 1)
        hull = [1, 0.8, 0.5, -1, -1, 0.5, 0.8], [0, 0.6, 1, 1, -1, -1, -0.6]
        self._paint(box + (4, 4, 0, 0, 0), *hull, np.array([12, 22, 32]))  # its shadow
        self._paint(box, *hull, deck)
        self._paint(box, [-0.5, -0.5, -0.8, -0.8], [-0.7, 0.7, 0.7, -0.7], np.array([235, 235, 230]))  # the bridge
        for middle in np.linspace(-0.4, 0.6, kind.hatches + 2)[1:-1]:
            self._paint(box, (middle + np.array([1, 1, -1, -1]) * 0.06).tolist(), [-0.6, 0.6, 0.6, -0.6], deck * 0.5)

    def _paint(self, box: Array, along: list[float], across: list[float], colour: Array) -> None:
        points = geometry.hull_points(box, along, across)[0] - 0.5  # Pillow counts from pixel centres
        self._pen.polygon(points.round().ravel().tolist(), tuple(np.clip(colour, 1, 255).astype(int).tolist()))


def write_harbours(folder: Path, train: int = 60, test: int = 20, size_px: int = 1280, seed: int = 0) -> int:
    """Fill `train/` and `test/`, and return the number of ships. A scene depends on its seed, split and number."""
    splits = {"train": train, "test": test}
    if any(is_present(folder / split) for split in splits) and not is_present(folder / MARKER):
        raise ChpdetError(f"{folder}: already holds a dataset; choose another folder")
    write_text(folder / MARKER, "Drawn by `chpdet synth`.\n")
    ships = 0
    for part, (split, count) in enumerate(splits.items()):
        for stale in (folder / split).glob("synthetic_*"):
            stale.unlink()
        for index in range(count):
            harbour = Harbour(size_px, np.random.default_rng([seed, part, index]))
            image = folder / split / f"synthetic_{split}_{index:04}.jpg"
            save_picture(harbour.picture, image)
            voc.write(image.with_suffix(".xml"), image.name, harbour.picture.size, harbour.objects)
            ships += len(harbour.objects)
    return ships
