"""Turns the paths given to `chpdet detect` into scenes, each once."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from chpdet_plugin.files import is_folder, walk
from chpdet_plugin.imagery.band_files import band_scenes, is_safe
from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES, OUR_PICTURE
from chpdet_plugin.results.label_files import LABEL_WRITERS
from chpdet_plugin.results.records import STATE_FOLDER

OTHER_IMAGERY = (".ecw", ".sid", ".img", ".heic", ".vrt", ".safe.zip")  # listed, so as to fail by name


def list_inputs(given: Sequence[str]) -> list[str]:
    """Folders are searched to any depth. One without images is kept, so that it is reported."""
    paths: dict[str, str] = {}
    for name in given:
        for path in (list(_scenes_below(name)) if os.path.isdir(name) else []) or [name]:
            real = os.path.realpath(path)
            # A link such as `latest` will lead elsewhere next time, so the file's own name is the better one.
            if real not in paths or (os.path.abspath(path) == real != os.path.abspath(paths[real])):
                paths[real] = path
    # A shell's `*.tif` names every band of a scene, for which the red one stands.
    named = band_scenes(Path(name) for name in given if os.path.isfile(name))
    other_bands = {member for colours, members in named for member in members if member != colours[0]}
    return [path for path in paths.values() if Path(path) not in other_bands]


def _scenes_below(folder: str) -> Iterator[str]:
    unreadable: list[OSError] = []
    for parent, folders, names in walk(folder, unreadable.append):
        here = Path(parent)
        if is_safe(here):
            folders.clear()
            yield parent
            continue
        images = [name for name in names if _is_input(here / name)]
        scenes = band_scenes(here / name for name in images)
        for colours, members in scenes:
            yield parent if len(scenes) == 1 else os.path.join(parent, colours[0].name)
            images = [name for name in images if here / name not in members]
        yield from (os.path.join(parent, name) for name in images)
    yield from (error.filename for error in unreadable)


def _is_input(path: Path) -> bool:
    """Our own pictures are not, nor are the links that we put beside label files."""
    if path.name[0] == "." or OUR_PICTURE.search(path.name):
        return False
    is_our_link = path.parent.name in LABEL_WRITERS and path.is_symlink() and is_folder(path.parents[1] / STATE_FOLDER)
    return path.name.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGERY) and not is_our_link
