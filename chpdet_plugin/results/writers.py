"""The files that `chpdet detect` writes."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely.affinity import translate
from shapely.geometry.polygon import orient

from chpdet_plugin import drawing
from chpdet_plugin.files import write_csv, write_text
from chpdet_plugin.imagery.scene import Scene, Size
from chpdet_plugin.inference.ships import COLUMNS, Ship
from chpdet_plugin.labels import dota, labelimg2
from chpdet_plugin.labels.base import LabelledObject
from chpdet_plugin.results.records import FORMAT_VERSION

PICTURE_SUFFIX = ".ships.jpg"
LABEL_SUFFIXES = {"dota": ".txt", "labelimg2": ".xml"}

Rows = Iterable[tuple[str, Ship]]  # each ship with its image's path


def with_ids(ships: Iterable[Ship], scene_key: str, settings: dict[str, Any]) -> list[Ship]:
    """An id is a digest of the scene, the model and the ship's place. Its letters keep it from being a number."""

    def id_of(ship: Ship) -> str:
        facts = [scene_key, settings.get("model_sha256"), ship.label, *(round(value) for value in ship.box[:3])]
        return f"ship-{hashlib.sha1(json.dumps(facts).encode()).hexdigest()[:12]}"

    return [replace(ship, id=id_of(ship)) for ship in ships]


def write_table(path: Path, rows: Rows) -> None:
    write_csv(path, ["image", *COLUMNS], ([image, *(getattr(ship, c) for c in COLUMNS)] for image, ship in rows))


def write_geojson(path: Path, rows: Rows) -> None:
    features = [
        dict(
            type="Feature",
            geometry=_outline(ship.outline_lonlat),
            properties={"image": image} | {column: getattr(ship, column) for column in COLUMNS},
        )
        for image, ship in rows
        if ship.outline_lonlat
    ]
    collection = dict(type="FeatureCollection", chpdet_format_version=FORMAT_VERSION, features=features)
    write_text(path, json.dumps(collection, ensure_ascii=False) + "\n")


def _outline(corners: list[list[float]]) -> dict[str, Any]:
    """As RFC 7946 asks: anticlockwise, and cut in two across the antimeridian."""
    points = np.array(corners)
    if np.ptp(points[:, 0]) < 180:
        return orient(shapely.Polygon(points)).__geo_interface__
    points[:, 0] %= 360
    halves = [translate(shapely.Polygon(points), shift) & shapely.box(-180, -90, 180, 90) for shift in (0, -360)]
    return shapely.MultiPolygon([orient(half) for half in halves if half.area]).__geo_interface__


def write_picture(path: Path, scene: Scene, ships: Sequence[Ship]) -> None:
    scale = drawing.overview_scale(scene.size)
    picture = Image.fromarray(scene.read(scene.scaled_size(scale)))
    boxes = np.array([ship.box for ship in ships]).reshape(-1, 6)
    captions = [drawing.caption(ship.label, ship.score) for ship in ships]
    drawing.draw_boxes(picture, boxes, drawing.YELLOW, captions, scale)
    drawing.save_picture(picture, path)


def write_labels(path: Path, label_format: str, image_name: str, size: Size, ships: Sequence[Ship]) -> None:
    objects = [LabelledObject(ship.label, ship.box[:5], bool(ship.box[5]), difficult=False) for ship in ships]
    if label_format == "dota":
        dota.write(path, objects)
    else:
        labelimg2.write(path, image_name, size, objects)
