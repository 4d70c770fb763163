"""A labelled folder as it comes: finds its format, pairs its files and reads them."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.cores import map_on_cores
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import walk
from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES, OUR_PICTURE
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import pairing, yolo
from chpdet_plugin.labels.base import LabelFile, LabelSource, boxes_of, counted_names, name_key
from chpdet_plugin.labels.formats import FORMATS, LABEL_SUFFIXES, Context, Format, format_of
from chpdet_plugin.labels.pairing import Faults, Pairing

ANY_SIZE = (10_000, 10_000)  # serves to find the names and faults in labels whose image is not at hand


class NothingLabelled(ChpdetError):
    def __init__(self, message: str, images: int) -> None:
        super().__init__(message)
        self.images = images


@dataclass(frozen=True)
class LabelledScene:
    image: Path
    size: Size | None  # None if the image cannot be read
    label_file: Path
    labels: LabelFile


@dataclass(frozen=True)
class _Reading:
    """The split, if its labels are taken to be of one format."""

    format: Format
    pairings: list[Pairing]
    faults: Faults

    @property
    def example(self) -> Path | None:
        return next((one.sources[0].path for one in self.pairings if one.images and one.sources), None)


class LabelledFolder:
    """
    Args:
        split: A subfolder or a list of images; "" for everything. A folder without any has a `val` held out.
        label_format: A name in `FORMATS`. By default it is found, and any doubt is an error.
        labels: The file or folder that holds the labels, if there are several sets. Relative to `root`.
        index_names: The names of YOLO's class indices, for a folder without a list of its own.
    """

    def __init__(
        self,
        root: Path,
        split: str = "",
        label_format: str | None = None,
        labels: str | Path | None = None,
        index_names: Sequence[str] = (),
        first_edge_is_front: bool = False,
    ) -> None:
        if label_format not in (None, *FORMATS):
            raise ChpdetError(f"{root}: the label format is {label_format!r}; choose from {list(FORMATS)}")
        self.root, self.split, self._stated_format, self._index_names = root, split, label_format, index_names
        self._labels = labels and (root / labels if (root / labels).exists() else Path(labels))
        if self._labels and not self._labels.exists():
            raise ChpdetError(f"{root / self._labels}: no such file or folder of labels; check the path")
        self._context = Context(self.yolo_classes, self._images_for, first_edge_is_front)
        self._lists_above = cache(self._class_list_for)

    @property
    def format(self) -> Format:
        return self._reading.format

    def image_paths(self) -> list[Path]:
        """The split's images, without opening any."""
        return [image for one in self._reading.pairings for image in one.images]

    def splits(self) -> set[str]:
        """Those of train, val and test that it has."""
        listed = (name for name in set(pairing.SPLIT_OF_WORD.values()) if pairing.split_list(self.root, name))
        return {*listed, *(name for one in self._reading.pairings if one.sources for name in one.splits)}

    def split_lists(self) -> list[Path]:
        """The files that may list a split's images."""
        texts = [path for path in self._files if path.suffix.lower() == ".txt"]
        in_sets = [path for path in texts if "imagesets" in pairing.key_of(path, self.root)[:1]]
        return in_sets + [
            path
            for path in texts
            if path.parent == self.root and pairing.split_words([path.stem]) and not self._label_files.get(path)
        ]

    def place_of(self, scene: LabelledScene) -> Path:
        """Its image's path below the root, under its split's name if only its label file tells that."""
        place = Path(os.path.relpath(scene.image, self.root))
        told = set() if self.format.is_per_image else pairing.split_words([scene.label_file.stem])
        return Path(*told, place) if len(told) == 1 and not pairing.split_words(place.parent.parts) else place

    def names(self) -> Counter[str]:
        """Each class with its number of objects, without opening an image. Faults wait for `read`."""
        files = (_read_labels(source, ANY_SIZE) for _, source in self._pairs(Faults()))
        return counted_names(one.name for labels in files for one in labels.objects)

    def read(self) -> tuple[list[LabelledScene], Faults]:
        """With what is wrong with the folder. Each scene's labels hold its own faults, to which `checks` adds."""
        faults = Faults(list(self._reading.faults.errors), list(self._reading.faults.warnings))
        return map_on_cores(lambda pair: _read_scene(*pair), self._pairs(faults), "images"), faults

    def listed_names(self) -> list[str]:
        """Those of YOLO's class list, in its order, if the labels go by one."""
        example = self._reading.example if self.format is FORMATS["yolo"] else None
        return list((self._lists_above(example.parent).names or {}).values()) if example else []

    def yolo_classes(self, label_file: Path) -> yolo.ClassList:
        listed = self._lists_above(label_file.parent)
        return listed if listed.names else replace(listed, names=dict(enumerate(self._index_names)) or None)

    def _class_list_for(self, folder: Path) -> yolo.ClassList:
        """From the lists in and above a folder of labels, as far up as the dataset plausibly goes."""
        folders, top = [Path(os.path.abspath(folder))], Path(os.path.abspath(self.root))
        while top.name and (pairing.split_words([top.name]) or not pairing.folder_key([top.name])):
            top = top.parent  # the root is a split, or its labels
        while top in folders[-1].parents:
            folders.append(folders[-1].parent)
        return yolo.class_list(filter(yolo.is_class_list, pairing.entries(*folders)))

    def _images_for(self, label_file: Path) -> list[Path]:
        """The one that it is named after, else all beside and below it, else all."""
        key = pairing.key_of(label_file.with_suffix(".png"), self.root)
        return self._images_by_key.get(key) or self._images_by_key.get((*key[:-1], "")) or self._images

    @cached_property
    def _images_by_key(self) -> dict[pairing.Key, list[Path]]:
        """A key that ends in "" stands for a folder."""
        images = defaultdict(list)
        for image in self._images:
            key = pairing.key_of(image, self.root)
            for entry in (key, *((*key[:depth], "") for depth in range(len(key)))):
                images[entry].append(image)
        return images

    @cached_property
    def _files(self) -> list[Path]:
        return _files_below(self.root)

    @cached_property
    def _images(self) -> list[Path]:
        return list(filter(_is_image, self._files))

    @cached_property
    def _label_files(self) -> dict[Path, str | None]:
        """Each file that could hold labels, with the format that it looks like."""
        paths = _files_below(self._labels) if self._labels else self._files
        likely = (path for path in paths if path.suffix.lower() in LABEL_SUFFIXES and not yolo.is_class_list(path))
        return {path: format_of(path) for path in likely if not path.name.lower().endswith(".aux.xml")}

    @cached_property
    def _reading(self) -> _Reading:
        seen = set(self._label_files.values())
        names = [self._stated_format] if self._stated_format else [name for name in FORMATS if name in seen]
        # Files that are all empty say the same in any text format.
        readings = {name: self._read_as(name) for name in names or ["dota"] * ("" in seen)}
        found = {name: reading for name, reading in readings.items() if reading.example}
        if len(found) > 1:
            choices = " and ".join(f"as {one.format.title}, such as {one.example}" for one in found.values())
            raise ChpdetError(
                f"{self.root}: holds labels both {choices}. Choose {' or '.join(found)}, with --format or the "
                "dataset's `label_format`"
            )
        if found:
            return next(iter(found.values()))
        if errors := [error for reading in readings.values() for error in reading.faults.errors]:
            raise ChpdetError("\n".join(errors))
        raise self._nothing_labelled(list(readings.values()))

    def _read_as(self, name: str) -> _Reading:
        label_format, faults, sources = FORMATS[name], Faults(), []
        official = label_format.official_files(self.root, self.split)
        images = self._images if official is None else list(filter(_is_image, official))
        stems, wanted = {name_key(image.stem) for image in images}, pairing.split_words([self.split])
        for path in self._label_files if official is None or self._labels else self._label_files.keys() & official:
            looks_like = self._label_files[path]
            # One that is empty or damaged is still its image's, and reading it names the fault.
            is_namesake = label_format.is_per_image and name_key(path.stem) in stems
            is_taken = looks_like == name or (is_namesake and (self._stated_format or not looks_like))
            if not is_taken or path.suffix.lower() not in label_format.suffixes:
                continue
            splits = set() if label_format.is_per_image else pairing.split_words([path.parent.name, path.stem])
            try:
                sources += (
                    [] if wanted and splits and not wanted & splits else label_format.sources(path, self._context)
                )
            except ChpdetError as error:
                faults.errors.append(str(error))
        pairings = pairing.pair(self.root, images, sources)
        if self.split and (official is None or pairing.split_list(self.root, self.split)):
            listed_name = partial(label_format.listed_name, self.root)
            chosen = pairing.in_split(self.root, self.split, pairings, listed_name, faults)
            may_divide = not (chosen or self._stated_format or self.split_lists())
            pairings = pairing.held_out(self.root, self.split, pairings, faults) if may_divide else chosen
        return _Reading(label_format, pairings, faults)

    def _pairs(self, faults: Faults) -> list[tuple[Path, LabelSource]]:
        pairs, rivals = [], {}
        for one in self._reading.pairings:
            if not one.sources:
                faults.warnings.append(
                    f"{one.images[0]}: has no label file, so it is left out; label it, or add a label file "
                    "without objects if it shows none"
                )
            elif not one.images:
                source = one.sources[0]
                which = "" if self.format.is_per_image else f" {source.image.name}"
                faults.warnings.append(f"{source.path}: has no image{which}, so it is left out; add the image")
            elif len(one.images) > 1:
                faults.errors.append(
                    f"{', '.join(map(str, one.images))}: share a name; keep one, or put labels beside each"
                )
            else:
                pairs.append((one.images[0], one.sources[0]))
                for rival in one.sources[1:]:
                    rivals[rival.path.parent] = (one, rival.path)
        for one, rival in rivals.values():
            first = one.sources[0].path
            both = f"{first} and {rival}: both label {one.images[0].name}"
            if self._stated_format and one.is_exact and first.parent != rival.parent:
                faults.warnings.append(f"{both}, so those in {rival.parent} are left out")
            else:
                faults.errors.append(f"{both}; name the file or folder to use, with --labels or the dataset's `labels`")
        return pairs

    def _nothing_labelled(self, readings: list[_Reading]) -> NothingLabelled:
        where = f"{self.root.absolute()}" + (f" (split {self.split!r})" if self.split else "")
        everything = pairing.pair(self.root, self._images, [])
        chosen = (
            readings[0].pairings if readings else pairing.in_split(self.root, self.split, everything, str, Faults())
        )
        if not (images := sum(len(one.images) for one in chosen)):
            held = ", ".join(path.name for path in pairing.entries(self.root)[:8])
            return NothingLabelled(f"{where}: has no image; the folder holds {held or 'nothing'}", images)
        odd = next((path for path, looks_like in self._label_files.items() if looks_like is None), None)
        tried = ", ".join(one.title for name, one in FORMATS.items() if self._stated_format in (None, name))
        return NothingLabelled(
            f"{where}: has {images} image(s), but no labels for them as {tried}"
            + (f"; {odd} is in no format that is known" if odd else "")
            + ". To find ships in unlabelled images, use `chpdet detect`",
            images,
        )


def _files_below(path: Path) -> list[Path]:
    found = (Path(folder, name) for folder, _, names in walk(path) for name in names) if path.is_dir() else [path]
    return [file for file in found if not file.name.startswith(".") and "__MACOSX" not in file.parts]


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not (path.name.startswith(".") or OUR_PICTURE.search(path.name))


def _read_labels(source: LabelSource, size: Size) -> LabelFile:
    try:
        return source.read(size)
    except ChpdetError as error:
        return LabelFile(faults=[str(error)])


def _read_scene(image: Path, source: LabelSource) -> LabelledScene:
    try:
        with RasterScene(image) as scene:
            scene.check_complete()
    except ChpdetError as error:
        labels = _read_labels(source, ANY_SIZE)
        labels.faults.insert(0, str(error))
        return LabelledScene(image, None, source.path, labels)
    labels = _read_labels(source, scene.size)
    # Where an EXIF turn swaps the sides, the stated size shows which way the labeller saw the image.
    is_told = scene.size != scene.stored_size and labels.stated_size in (scene.size, scene.stored_size)
    if (labels.stated_size == scene.stored_size) if is_told else labels.ignores_exif:
        stored = boxes_of(labels.objects)[:, :5]
        boxes = geometry.transform_boxes(stored, np.linalg.inv(scene.stored_from_upright())).tolist()
        labels.objects = [replace(one, box=tuple(box)) for one, box in zip(labels.objects, boxes, strict=True)]
        labels.stated_size = scene.size if is_told else labels.stated_size
    return LabelledScene(image, scene.size, source.path, labels)
