"""The formats of an output folder's files."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from chpdet_plugin import drawing
from chpdet_plugin.files import write_csv, write_text
from chpdet_plugin.imagery.scene import Scene
from chpdet_plugin.inference.ships import COLUMNS, Ship, draw_ships
from chpdet_plugin.results.records import FORMAT_VERSION

PICTURE_SUFFIX = ".ships.jpg"
QGIS_STYLE = Path(__file__).with_name("detections.qml")

Rows = Iterable[tuple[str, Ship]]  # each ship with its image's path


def with_ids(ships: Iterable[Ship], scene_key: str, settings: dict[str, Any]) -> list[Ship]:
    """An id is a digest of the scene, the model and the ship's pose. Its letters keep it from being a number."""

    def id_of(ship: Ship) -> str:
        pose = map(round, (ship.cx_px, ship.cy_px, ship.length_px, ship.heading_deg / 10))
        facts = [scene_key, settings.get("model_sha256"), ship.label, *pose]
        return f"ship-{hashlib.sha1(json.dumps(facts).encode()).hexdigest()[:12]}"

    return [replace(ship, id=id_of(ship)) for ship in ships]


def write_table(path: Path, rows: Rows) -> None:
    write_csv(path, ["image", *COLUMNS], ([image, *(getattr(ship, c) for c in COLUMNS)] for image, ship in rows))


def write_geojson(path: Path, rows: Rows) -> None:
    located = ((image, ship.__geo_interface__) for image, ship in rows if ship.outline_lonlat)
    features = [feature | dict(properties={"image": image} | feature["properties"]) for image, feature in located]
    collection = dict(type="FeatureCollection", chpdet_format_version=FORMAT_VERSION, features=features)
    write_text(path, json.dumps(collection, ensure_ascii=False) + "\n")


def write_picture(path: Path, scene: Scene, ships: Sequence[Ship]) -> None:
    picture = drawing.overview(scene)
    draw_ships(picture, ships, drawing.overview_scale(scene.size))
    drawing.save_picture(picture, path)
