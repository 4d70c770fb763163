"""Builds `review.html`: the files in `page/` and every ship as one document, beside a folder of pictures."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from chpdet_plugin.commands.review import tiles
from chpdet_plugin.cores import map_on_cores
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import read_json, write_text
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.inference.ships import boxes_of
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.records import STATE_FOLDER, Record
from chpdet_plugin.results.writers import PICTURE_SUFFIX

PAGE_NAME, PICTURES_FOLDER = "review.html", "review_files"
SOURCES = Path(__file__).with_name("page")
SCRIPTS = ("ships", "verdicts", "tiles", "gallery", "map", "charts", "main")  # each uses only those before it
SHIP_FIELDS = (
    *("id", "label", "score", "bow_score", "cx_px", "cy_px", "length_px", "beam_px", "heading_deg", "bow_x_px"),
    *("length_m", "true_heading_deg", "lon", "lat", "at_edge"),
)


def build_page(folder: OutputFolder, records: Sequence[Record]) -> list[str]:
    """Returns why any scene has no pictures. Its ships are listed all the same."""
    faults = map_on_cores(partial(_update_pictures, folder), records, "scenes")
    data = dict(
        name=folder.path.resolve().name,
        storageKey=_storage_key(folder),
        tilePx=tiles.TILE_PX,
        tileSuffix=PICTURE_SUFFIX,
        fields=SHIP_FIELDS,
        scenes=list(map(_scene_data, records, faults, strict=True)),
        applied=folder.verdicts,
    )
    page = Template((SOURCES / "page.html").read_text("utf-8")).substitute(
        style=(SOURCES / "page.css").read_text("utf-8"),
        # With no "<" in it, no name can end the element that holds it.
        data=json.dumps(data, separators=(",", ":"), sort_keys=True).replace("<", "\\u003c"),
        script="\n".join((SOURCES / f"{name}.js").read_text("utf-8") for name in SCRIPTS),
    )
    folder.write(PAGE_NAME, partial(write_text, text=page))
    return list(filter(None, faults))


def _pictures_of(record: Record) -> str:
    return f"{PICTURES_FOLDER}/{record.place.key[:16]}"


def _size_of(record: Record) -> Size:
    width, height = record.findings.size
    return width, height


def _update_pictures(folder: OutputFolder, record: Record) -> str | None:
    """They are kept for as long as they fit the search, also when the image has gone."""
    pictures, kept = (
        folder.path / _pictures_of(record),
        tiles.tiles_near(boxes_of(record.findings.ships), _size_of(record)),
    )
    facts = [record.place.files, record.findings.settings.get("bands"), kept]
    stamp, stamp_file = dict(made_from=hashlib.sha1(json.dumps(facts).encode()).hexdigest()), pictures / "tiles.json"
    if read_json(stamp_file) == stamp:
        return None
    try:
        with folder.searched_scene(record) as scene:
            for path in [stamp_file, *pictures.glob(f"*{PICTURE_SUFFIX}")]:
                path.unlink(missing_ok=True)
            pictures.mkdir(parents=True, exist_ok=True)
            tiles.write_tiles(scene, kept, pictures)
    except ChpdetError as error:
        return str(error)
    write_text(stamp_file, json.dumps(stamp))
    return None


def _scene_data(record: Record, fault: str | None) -> dict[str, Any]:
    findings = record.findings
    return dict(
        image=record.place.image,
        size=findings.size,
        gsd=findings.gsd_m,
        pictures=None if fault else _pictures_of(record),
        fault=fault,
        levels=tiles.level_count(_size_of(record)),
        ships=[[getattr(ship, name) for name in SHIP_FIELDS] for ship in findings.ships],
    )


def _storage_key(folder: OutputFolder) -> str:
    """Under which a browser keeps this folder's unapplied verdicts. It moves with the folder."""
    path = folder.path / STATE_FOLDER / "review.json"
    if not (key := read_json(path).get("storage_key")):
        key = f"chpdet-review-{uuid.uuid4().hex}"
        write_text(path, json.dumps(dict(storage_key=key)))
    return str(key)
