"""Deliveries that hold one scene as a file per band, such as a Sentinel-2 `.SAFE`."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file, is_folder
from chpdet_plugin.imagery.bands import band_sets, names_red_band
from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES, GdalFile


def is_safe(folder: Path) -> bool:
    return folder.suffix.upper() == ".SAFE" or (folder / "manifest.safe").is_file()


def band_scenes(paths: Iterable[Path]) -> list[tuple[list[Path], list[Path]]]:
    """As `band_sets`, less those that are not single bands of one place, such as the tiles B2, B3 and B4 of a grid."""
    images = sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != ".")
    return [(colours, members) for colours, members in band_sets(images) if _are_bands(colours)]


def files_of_scene(path: Path) -> list[Path]:
    """The red, green and blue files of a folder, or of the set whose red file this is; else just `path`."""
    if not is_folder(path):
        beside = path.parent.iterdir() if names_red_band(path) and is_file(path) else ()
        return next((colours for colours, _ in band_scenes(beside) if colours[0] == path), [path])
    if is_safe(path):  # level 2A has each band at three resolutions
        scenes = band_scenes([*path.glob("GRANULE/*/IMG_DATA/*"), *path.glob("GRANULE/*/IMG_DATA/R10m/*")])
    else:
        scenes = band_scenes(path.iterdir())
    if len(scenes) > 1:
        raise ChpdetError(f"{path}: holds the band files of {len(scenes)} scenes; give the red file of one")
    if not scenes:
        raise ChpdetError(f"{path}: holds no scene, such as the band files B04, B03 and B02; check the path")
    return scenes[0][0]


def _are_bands(paths: list[Path]) -> bool:
    corners = set()
    for path in paths:
        try:
            with closing(GdalFile(path, lambda doubt: None, georeferenced=True)) as file, file.sidecars() as described:
                corners.add((described.transform.c, described.transform.f))
                if file.dataset.count > 1:
                    return False
        except ChpdetError:
            continue  # reading the scene will name the fault
    return len(corners) <= 1
