"""Finds each image's label file, in the layouts people keep them in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES
from chpdet_plugin.labels.base import name_key, read_lines

IMAGE_FOLDERS = ("images", "allimages", "jpegimages")
LABEL_FOLDERS = ("labels", "annfiles", "annotations", "labeltxt")


@dataclass
class Faults:
    """Errors stop a run. Warnings name what is left out or looks odd."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Files:
    """Images and label files, each by an id that ignores letter case."""

    images: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    labels: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def add(self, paths: Iterable[Path], label_suffix: str, prefix: str = "") -> "Files":
        for path in sorted(paths):
            name, suffix = name_key(path.name), path.suffix.lower()
            if name.startswith(".") or name == "classes.txt" or name.endswith(".aux.xml"):
                continue  # macOS, labelling tools and QGIS leave these among the labels
            if suffix in IMAGE_SUFFIXES:
                self.images[prefix + name_key(path.stem)].append(path)
            elif suffix == label_suffix:
                self.labels[prefix + name_key(path.stem)].append(path)
        return self

    def ids(self) -> list[str]:
        return sorted(self.images.keys() | self.labels.keys())

    def pairs(self, ids: Sequence[str], listed_in: Path, faults: Faults) -> list[tuple[Path, Path]]:
        pairs, absent = [], []
        for key in dict.fromkeys(ids):
            images, labels = self.images.get(key, []), self.labels.get(key, [])
            if len(images) == len(labels) == 1:
                pairs.append((images[0], labels[0]))
            elif images and labels:
                faults.errors.append(f"{', '.join(map(str, images + labels))}: share a name; keep one of each")
            elif labels:
                faults.warnings.append(f"{labels[0]}: has no image, so it is left out; add the image")
            elif images:
                faults.warnings.append(
                    f"{images[0]}: has no label file, so it is left out; label it, or add a label file "
                    "without objects if it shows none"
                )
            else:
                absent.append(key)
        if absent:
            faults.warnings.append(
                f"{listed_in}: lists {len(absent)} id(s) without files, such as {', '.join(absent[:3])}; "
                "results will not be those of the full split"
            )
        return pairs


def child(folder: Path, *names: str) -> Path:
    """A path below `folder`, whatever its letter case. It need not exist."""
    for name in names:
        exact = folder / name
        if not exact.exists() and folder.is_dir():
            exact = next((path for path in folder.iterdir() if path.name.lower() == name.lower()), exact)
        folder = exact
    return folder


def entries(*folders: Path) -> list[Path]:
    return [path for folder in folders if folder.is_dir() for path in folder.iterdir()]


def usual_entries(folder: Path) -> list[Path]:
    """Files side by side, or in the usual image and label subfolders."""
    found = entries(folder)
    return found + entries(*(path for path in found if path.name.lower() in IMAGE_FOLDERS + LABEL_FOLDERS))


def listed_ids(path: Path) -> list[str]:
    """The ids in a split list, one a line, with or without an image suffix."""
    names = (Path(" ".join(fields)) for _, fields in read_lines(path))
    return [name_key(name.stem if name.suffix.lower() in IMAGE_SUFFIXES else name.name) for name in names]
