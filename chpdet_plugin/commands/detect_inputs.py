"""Turns the paths given to `chpdet detect` into images, each with a name that no other shares."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from chpdet_plugin.labels.base import name_key
from chpdet_plugin.scenes.raster import IMAGE_SUFFIXES
from chpdet_plugin.scenes.writers import LABEL_SUFFIXES

PICTURE_SUFFIX = ".ships.jpg"
MAX_STEM_BYTES = 200  # file systems allow 255 for the whole name


@dataclass(frozen=True)
class Input:
    path: str  # as given
    id: str
    stem: str  # of its outputs

    def fingerprint(self) -> list[object]:
        """Changes when the image or its georeferencing does."""
        path = Path(self.path)
        if not path.is_file():
            return []
        extension = path.suffix[1:].lower()
        world_files = (f"{extension[:1]}{extension[-1:]}w", f"{extension}w", "wld", "tab")
        files = [path, Path(f"{path}.aux.xml")]
        files += [path.with_suffix(f".{spelling}") for name in world_files for spelling in (name, name.upper())]
        return [[file.name, stat.st_size, stat.st_mtime_ns] for file in files if (stat := _stat(file))]


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def list_inputs(given: Sequence[str], out: Path) -> list[Input]:
    """Folders are searched to any depth. One without images is kept, so that it is reported."""
    paths: dict[str, str] = {}
    for name in given:
        for path in (list(_images_below(name, out)) if os.path.isdir(name) else []) or [name]:
            paths.setdefault(hashlib.sha1(os.fsencode(os.path.abspath(path))).hexdigest(), path)
    stems = {key: os.fsencode(Path(path).stem)[:MAX_STEM_BYTES].decode(errors="ignore") for key, path in paths.items()}
    uses = Counter(map(name_key, stems.values()))
    return [
        Input(path, key, stems[key] + (f"-{key[:8]}" if uses[name_key(stems[key])] > 1 else ""))
        for key, path in paths.items()
    ]


def _images_below(folder: str, out: Path) -> Iterator[str]:
    own_folders = {os.path.abspath(out / name) for name in LABEL_SUFFIXES}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and os.path.abspath(Path(parent, name)) not in own_folders
        )
        for name in sorted(names):
            if name.lower().endswith(IMAGE_SUFFIXES) and name[0] != "." and not name.endswith(PICTURE_SUFFIX):
                yield os.path.join(parent, name)
