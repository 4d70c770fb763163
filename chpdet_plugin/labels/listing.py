"""The files of a labelled folder, by what they may be: images, labels and class lists."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_folder, is_present, walk
from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES, OUR_PICTURE
from chpdet_plugin.labels import pairing, yolo
from chpdet_plugin.labels.formats import LABEL_SUFFIXES, format_of

USUAL_CLASS_LISTS = ("classes.txt", "data.yaml", "dataset.yaml")


@dataclass(frozen=True)
class Listing:
    """The fields are as in `LabelledFolder`."""

    root: Path
    labels: str | Path | None
    image_folder: str | None
    prefers_usual_places: bool

    @cached_property
    def class_list(self) -> Callable[[Path], yolo.ClassList]:
        """For a folder of labels: from the lists in and above it, or else from any in the dataset."""
        top = Path(os.path.abspath(self.root))
        while top.name and (pairing.split_of_folders([top.name]) or not pairing.folder_key([top.name])):
            top = top.parent  # the root is a split, or its labels

        @cache
        def class_list(folder: Path) -> yolo.ClassList:
            folders = [Path(os.path.abspath(folder))]
            while top in folders[-1].parents:
                folders.append(folders[-1].parent)
            above = list(filter(yolo.is_class_list, pairing.entries(*folders)))
            usual = [path for path in above if path.name.lower() in USUAL_CLASS_LISTS and self.prefers_usual_places]
            listed = yolo.class_list(usual or above)
            return listed if listed.names else yolo.class_list(filter(yolo.is_class_list, self._files))

        return class_list

    def images_for(self, label_file: Path) -> list[Path]:
        """The one whose name its own starts with, else all beside and below it, else all."""
        *folders, stem = pairing.key_of(label_file.with_suffix(".png"), self.root)
        starts = [stem, *(stem[: found.start()] for found in reversed(list(re.finditer("[-_. ]", stem))))]
        named = (self._images_by_key.get((*folders, start)) for start in [*starts, ""])
        return next(filter(None, named), self.images)

    @cached_property
    def _images_by_key(self) -> dict[pairing.Key, list[Path]]:
        """A key that ends in "" stands for a folder."""
        images = defaultdict(list)
        for image in self.images:
            key = pairing.key_of(image, self.root)
            for entry in (key, *((*key[:depth], "") for depth in range(len(key)))):
                images[entry].append(image)
        return images

    @cached_property
    def _files(self) -> list[Path]:
        return _files_below(self.root)

    @cached_property
    def images(self) -> list[Path]:
        return list(filter(is_image, _files_below(self.root / self.image_folder) if self.image_folder else self._files))

    @cached_property
    def label_files(self) -> dict[Path, str | None]:
        """Each file that could hold labels, with the format that it looks like."""
        paths = self._files_of_labels(Path(self.labels)) if self.labels else self._files
        likely = (path for path in paths if path.suffix.lower() in LABEL_SUFFIXES and not yolo.is_class_list(path))
        return {path: format_of(path) for path in likely if not path.name.lower().endswith(".aux.xml")}

    def _files_of_labels(self, given: Path) -> list[Path]:
        """A path from the root, a name or pattern that each split may have, or a path from here."""
        if is_present(self.root / given):
            return _files_below(self.root / given)
        named = [file for file in self._files if any(part.match(str(given)) for part in (file, *file.parents[:2]))]
        if not (named or is_present(given)):
            raise ChpdetError(f"{self.root}: has no file or folder of labels called {given}; check the name")
        return named or _files_below(given)


def _files_below(path: Path) -> list[Path]:
    found = (Path(folder, name) for folder, _, names in walk(path) for name in names) if is_folder(path) else [path]
    return [file for file in found if not file.name.startswith(".") and "__MACOSX" not in file.parts]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not (path.name.startswith(".") or OUR_PICTURE.search(path.name))
