"""Turns the paths given to `chpdet detect` into images, each with an output name that no other shares."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from chpdet_plugin.commands.detect.writers import LABEL_SUFFIXES
from chpdet_plugin.files import read_json, write_text
from chpdet_plugin.imagery.raster import IMAGE_SUFFIXES
from chpdet_plugin.labels.base import name_key

STATE_FOLDER = ".chpdet"
PICTURE_SUFFIX = ".ships.jpg"
MAX_STEM_BYTES = 200  # file systems allow 255 for the whole name
OTHER_IMAGERY = (".jp2", ".ntf", ".nitf", ".ecw", ".sid", ".webp")  # listed, so as to fail by name


@dataclass(frozen=True)
class Input:
    path: str  # as given
    id: str
    stem: str  # of its outputs

    def fingerprint(self) -> list[object]:
        """Changes when the image or its georeferencing does."""
        base, extension = os.path.splitext(self.path)
        sidecars = (f"{extension[1:2]}{extension[-1:]}w", f"{extension[1:]}w", "wld", "tab", "prj")
        paths = [self.path, f"{self.path}.aux.xml"]
        paths += [f"{base}.{spelling}" for name in sidecars for spelling in (name.lower(), name.upper())]
        marks: list[object] = []
        for index, path in enumerate(paths):
            with suppress(OSError):
                stat = os.stat(path)
                marks.append([index, stat.st_size, stat.st_mtime_ns])
        return marks


def list_inputs(given: Sequence[str], out: Path) -> list[Input]:
    """Folders are searched to any depth. One without images is kept, so that it is reported."""
    paths: dict[str, str] = {}
    for name in given:
        for path in (list(_images_below(name, out)) if os.path.isdir(name) else []) or [name]:
            paths.setdefault(hashlib.sha1(os.fsencode(os.path.abspath(path))).hexdigest(), path)
    stems = _output_stems(paths, out / STATE_FOLDER / "names.json")
    return [Input(path, key, stems[key]) for key, path in paths.items()]


def _output_stems(paths: dict[str, str], register: Path) -> dict[str, str]:
    """A name stays with its image from run to run, so no image takes over another's picture or labels."""
    stems = read_json(register)
    taken = set(map(name_key, stems.values()))
    for key, path in paths.items():
        if key not in stems and os.path.isfile(path):
            stem = os.fsencode(Path(path).stem)[:MAX_STEM_BYTES].decode(errors="ignore")
            stems[key] = f"{stem}-{key[:8]}" if name_key(stem) in taken else stem
            taken.add(name_key(stems[key]))
    write_text(register, json.dumps(stems))
    return {key: stems.get(key, key) for key in paths}


def _images_below(folder: str, out: Path) -> Iterator[str]:
    visited = {os.path.realpath(out / name) for name in LABEL_SUFFIXES}
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable.append, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(n for n in folders if n[0] != "." and os.path.realpath(Path(parent, n)) not in visited)
        for name in sorted(names):
            is_image = name.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGERY)
            if is_image and name[0] != "." and not name.endswith(PICTURE_SUFFIX):
                yield os.path.join(parent, name)
    yield from (error.filename for error in unreadable)
