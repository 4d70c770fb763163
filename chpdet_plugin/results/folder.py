"""The output folder: a record of every scene ever run into it, and files that are only replaced if they are ours."""

import hashlib
import json
import os
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.files import file_digest, is_file, is_present, read_json, whole_file, write_text
from chpdet_plugin.imagery.fingerprint import fingerprint
from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.ships import Ship
from chpdet_plugin.labels.base import name_key
from chpdet_plugin.results.format_1 import Format1Folder
from chpdet_plugin.results.records import FORMAT_VERSION, STATE_FOLDER, Place, Record
from chpdet_plugin.results.verdicts import load_verdicts, reviewed, save_verdicts

MAX_STEM_BYTES = 200  # file systems allow 255 for the whole name


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._state = path, path / STATE_FOLDER
        # A file is ours if its digest is a name in here. Ranks can add to that without a lock.
        self._ours = self._state / "written"
        self._ours.mkdir(parents=True, exist_ok=True)
        self._register = self._state / "places.json"  # also in each record, so that either can be lost
        self.places: dict[str, Place] = {}
        with suppress(TypeError):
            self.places = {key: Place(**place) for key, place in read_json(self._register).items()}
        records = self.records()
        self.places |= {key: record.place for key, record in records.items()}
        self.damaged = [
            place for key, place in self.places.items() if key not in records and is_present(self._file(key))
        ]
        self.verdicts = load_verdicts(self._state / "verdicts.json")

    def records(self) -> dict[str, Record]:
        """All that can be read, in the order that their scenes came."""
        keys = dict.fromkeys([*self.places, *sorted(path.stem for path in self._state.glob(f"{'?' * 40}.json"))])
        return {key: record for key in keys if (record := self.load(key))}

    def load(self, key: str) -> Record | None:
        stored = read_json(self._file(key))
        if "search_key" in stored:
            for digest in stored.get("written", {}).values():
                (self._ours / Path(digest).name).touch()
            if record := self._format_1.record(key, stored):
                self.save(record)
            return record
        if isinstance(version := stored.get("format_version"), int) and version > FORMAT_VERSION:
            raise ChpdetError(f"{self.path}: was written by a newer chpdet_plugin; upgrade, or choose another folder")
        return Record.from_dict(stored)

    def save(self, record: Record) -> None:
        write_text(self._file(record.place.key), json.dumps(record.to_dict()))

    def locate(self, place: Place) -> str | None:
        """Where its image is now."""
        paths = [place.relative and os.path.join(os.path.realpath(self.path), place.relative), place.absolute]
        return next((os.path.realpath(path) for path in paths if path and os.path.exists(path)), None)

    def searched_scene(self, record: Record) -> RasterScene:
        place = record.place
        if not (path := self.locate(place)):
            raise ChpdetError(f"{place.image}: is no longer there; run `chpdet detect` on it where it is now")
        # Sidecars are left out: QGIS writes one whenever it opens an image.
        files, searched = (
            [one for one in marks if str(one[0]).lower() in IMAGE_SUFFIXES]
            for marks in (fingerprint(path), place.files)
        )
        if searched and files != searched:
            changed = f"{place.image}: has changed since it was searched; run `chpdet detect` on it again"
            if [file[:2] for file in files] != [file[:2] for file in searched]:
                raise ChpdetError(changed)
            warnings.warn(f"{changed}, unless it was only copied", ChpdetWarning, stacklevel=2)
        return RasterScene(path, record.findings.settings.get("bands"))

    def reviewed_ships(self, record: Record) -> list[Ship]:
        return reviewed(record.findings.ships, self.verdicts)

    def set_verdicts(self, verdicts: dict[str, str]) -> None:
        save_verdicts(self._state / "verdicts.json", verdicts)
        self.verdicts = verdicts

    def admit(self, images: Sequence[str]) -> list[Place]:
        """Each image's place. Its name stays with it, so that no image takes over another's picture or labels."""
        located = {key: self.locate(place) for key, place in self.places.items()}
        known = {located[key] or place.absolute: place for key, place in self.places.items()}
        lost = defaultdict(list)  # by name without its suffix, those whose image is no longer where it was
        for old in (place for key, place in self.places.items() if not located[key]):
            lost[old.stem if old.image == old.stem else Path(old.image).stem].append(old)
        taken, places = {name_key(place.stem) for place in self.places.values()}, []
        for image in images:
            real, name = os.path.realpath(image), Path(os.path.abspath(image)).stem
            files, stem = fingerprint(real), os.fsencode(name)[:MAX_STEM_BYTES].decode(errors="ignore")
            if not (place := known.get(real) or _take_moved(lost[name], image, files)):
                key = hashlib.sha1(os.fsencode(real)).hexdigest()
                while key in self.places:  # its first owner has moved on with the folder
                    key = hashlib.sha1(key.encode()).hexdigest()
                place = self.places[key] = Place(key, image, f"{stem}-{key[:8]}" if name_key(stem) in taken else stem)
                taken |= {name_key(place.stem)} if os.path.exists(real) else set()
            place.image, place.absolute, place.relative, place.files = image, real, real, files or place.files
            with suppress(ValueError):  # on another drive
                place.relative = os.path.relpath(real, os.path.realpath(self.path))
            places.append(place)
        write_text(self._register, json.dumps({key: vars(place) for key, place in self.places.items()}))
        return places

    def forget(self, key: str) -> None:
        self.places.pop(key, None)
        self._file(key).unlink(missing_ok=True)

    def is_ours(self, name: str) -> bool:
        path = self.path / name
        return is_file(path) and is_present(self._marker(name, path))

    def remove(self, name: str) -> None:
        """Unless someone else has written or edited it."""
        with suppress(FileNotFoundError):
            if self.is_ours(name):
                os.remove(self.path / name)

    def write(self, name: str, write: Callable[[Path], None]) -> None:
        """A file of someone else's that stands in the way is moved aside."""
        path = self.path / name
        with whole_file(path) as scratch:
            write(scratch)
            self._marker(name, scratch).touch()
            if not self.is_ours(name):
                self.move_aside(name, "is not as this version wrote it")

    def move_aside(self, name: str, reason: str) -> None:
        if is_file(path := self.path / name):
            names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
            aside = path.rename(next(name for name in names if not os.path.lexists(name)))
            warnings.warn(f"{path}: {reason}, so it is kept as {aside.name}", ChpdetWarning, stacklevel=2)

    def keep_copy(self, name: str) -> Path:
        """Under a suffix that no reader of labels takes for one."""
        names = (self.path / f"{name}.kept-{number}" for number in count(1))
        return Path(shutil.copy2(self.path / name, next(name for name in names if not os.path.lexists(name))))

    def _marker(self, name: str, content: Path) -> Path:
        """An empty file goes by its name, or one scene without ships would make every emptied file ours."""
        return self._ours / (
            file_digest(content) if content.stat().st_size else hashlib.sha1(os.fsencode(name)).hexdigest()
        )

    def _file(self, key: str) -> Path:
        return self._state / f"{key}.json"

    @cached_property
    def _format_1(self) -> Format1Folder:
        return Format1Folder(self.path)


def _take_moved(namesakes: list[Place], image: str, files: list[list[object]]) -> Place | None:
    """The place of an image that has moved: by its size and time, or in format 1, which kept neither, by its name."""
    fitting = [place for place in namesakes if not place.relative or (files and place.files == files)]
    parts = Path(image).parts
    if place := max(fitting, key=lambda place: len(set(Path(place.image).parts).intersection(parts)), default=None):
        namesakes.remove(place)
    return place
