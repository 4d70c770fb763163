"""The tables over every scene in an output folder."""

import json
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from chpdet_plugin.errors import ChpdetWarning, describe_os_error
from chpdet_plugin.files import is_present, write_csv, write_text
from chpdet_plugin.results import writers
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.records import FAILED, FORMAT_VERSION, SEARCHED, Record
from chpdet_plugin.results.verdicts import FLIP, KEEP, REJECT, Verdicts, verdicts_on

SETTINGS_FILE = "detections.settings.json"
SCENE_COLUMNS = ("image", "status", "ships", "gsd_m", "gsd_source", "bands", "min_length_m", "time", "notes")


def write_tables(folder: OutputFolder, records: Sequence[Record], settings: dict[str, Any]) -> list[str]:
    """Returns what could not be written. `settings` are this run's."""
    counts = Counter(record.place.image for record in records)
    for place in (record.place for record in records if counts[record.place.image] > 1):
        place.image = place.absolute or place.image  # one relative path, given in two folders
    rows = [(record.place.image, ship) for record in records for ship in folder.reviewed_ships(record)]
    others = {record.place.image: record.findings.settings for record in records if _differences(record, settings)}
    if others:
        message = (
            f"{folder.path}: {len(others)} earlier scene(s) were searched with another model or other options, and "
            "share the tables with this run's; scenes.csv names them. Run them again, or use a folder for each"
        )
        warnings.warn(message, ChpdetWarning, stacklevel=2)
    described = dict(format_version=FORMAT_VERSION) | settings | dict(scenes_with_other_settings=others)
    scene_rows = [_scene_row(record, settings, folder.verdicts) for record in records]
    files = {
        "detections.csv": partial(writers.write_table, rows=rows),
        "scenes.csv": partial(write_csv, header=SCENE_COLUMNS, rows=scene_rows),
        SETTINGS_FILE: partial(write_text, text=json.dumps(described, indent=2) + "\n"),
    }
    if any(record.findings.georeferenced for record in records):
        files["detections.geojson"] = partial(writers.write_geojson, rows=rows)
        if not is_present(folder.path / "detections.qml"):  # one that is there may be a style of the user's
            files["detections.qml"] = partial(write_text, text=writers.QGIS_STYLE.read_text("utf-8"))
    else:  # an earlier map of ours would contradict the table
        folder.remove("detections.geojson")
        folder.remove("detections.qml")
    failures = []
    for name, write in files.items():
        try:
            folder.write(name, write)
        except OSError as error:
            failures.append(f"cannot write {describe_os_error(error)}")
    return failures


def _differences(record: Record, settings: dict[str, Any]) -> list[str]:
    own = record.findings.settings
    if record.findings.status != SEARCHED:
        return []
    if not own:
        return ["unknown settings"]
    names = [name for name in settings if (own.get(name) or None) != (settings[name] or None)]
    return [f"{name}={str(own.get(name))[:12]}" for name in names]


def _scene_row(record: Record, settings: dict[str, Any], verdicts: Verdicts) -> list[object]:
    found, notes = record.findings, [*record.findings.notes, *record.output_errors]
    if differences := _differences(record, settings):
        notes.append(f"searched with {', '.join(differences)}, unlike the latest run")
    if record.error:
        notes = [record.error, *["its ships are those of an earlier search"] * (found.status == SEARCHED), *notes]
    if given := Counter(verdicts_on(found.ships, verdicts).values()):
        notes.append(f"reviewed: {given[KEEP]} kept, {given[FLIP]} flipped, {given[REJECT]} rejected")
    ships = len(found.ships) - given[REJECT] if found.status == SEARCHED else None
    facts = found.gsd_m, found.gsd_source, found.bands, found.min_length_m, found.time
    return [record.place.image, FAILED if record.error else found.status, ships, *facts, " | ".join(notes)]
