"""Opens the records of format 1, which did not say which image or settings they were of."""

import csv
import glob
import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from chpdet_plugin.files import read_json
from chpdet_plugin.inference.ships import Ship
from chpdet_plugin.results.records import SEARCHED, STATE_FOLDER, Findings, Place, Record
from chpdet_plugin.results.writers import with_ids

_SHIP_COLUMNS = ("score", "cx_px", "cy_px")
_LABEL_FOLDERS = ("dota", "labelimg2")


class Format1Folder:
    """The old table names the images of the last run, and the links beside label files may name others."""

    def __init__(self, out: Path) -> None:
        self.out, self.stems = out, read_json(out / STATE_FOLDER / "names.json")
        self.settings = read_json(out / "detections.settings.json")
        self.settings.pop("format_version", None)
        self.images: dict[tuple[str | None, ...], list[str]] = {}
        with suppress(OSError, ValueError, csv.Error), (out / "detections.csv").open(encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                self.images.setdefault(tuple(map(row.get, _SHIP_COLUMNS)), []).append(row.get("image") or "")

    def record(self, key: str, stored: dict[str, Any]) -> Record | None:
        """None if it is damaged."""
        try:
            ships, size = [Ship(**ship) for ship in stored["ships"]], stored["size"]
        except KeyError, TypeError:
            return None
        stem = self.stems.get(key, key)
        listed = self.images.get(tuple(str(getattr(ships[0], name)) for name in _SHIP_COLUMNS), []) if ships else []
        image = next((name for name in listed if stem.startswith(Path(name).stem)), "")
        links = [os.readlink(path) for name in _LABEL_FOLDERS for path in self._links(name, stem)]
        # The key is a digest of the absolute path, so it proves a guess right.
        guesses = [*links, *(os.path.abspath(base / image) for base in (Path(), *self.out.absolute().parents))]
        absolute = next((path for path in guesses if hashlib.sha1(os.fsencode(path)).hexdigest() == key), "")
        place = Place(
            key,
            image or (absolute if os.path.exists(absolute) else stem),
            stem,
            absolute and os.path.realpath(absolute),
        )
        settings = self.settings if image else {}
        findings = Findings("", settings, with_ids(ships, key, settings), size, bool(stored.get("georeferenced")))
        findings.status = SEARCHED if stored.get("search_key") else findings.status
        return Record(place, findings, list(stored.get("written", ())), error=stored.get("error"))

    def _links(self, folder: str, stem: str) -> list[Path]:
        beside = (self.out / folder).glob(f"{glob.escape(stem)}.*")
        return [path for path in beside if path.is_symlink()]
