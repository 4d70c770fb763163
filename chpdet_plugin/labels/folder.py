"""A labelled folder as it comes: finds its format, pairs its files and reads them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from chpdet_plugin.cores import map_on_cores
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels import pairing, splits, yolo
from chpdet_plugin.labels.base import LabelFile, LabelSource, counted_names, name_key
from chpdet_plugin.labels.formats import FORMATS, Context, Format
from chpdet_plugin.labels.listing import Listing, is_image
from chpdet_plugin.labels.pairing import Faults, Pairing
from chpdet_plugin.labels.scene import ANY_SIZE, LabelledScene, read_labels, read_scene


class NothingLabelled(ChpdetError):
    def __init__(self, message: str, images: int) -> None:
        super().__init__(message)
        self.images = images


@dataclass(frozen=True)
class _Reading:
    """The split, if its labels are taken to be of one format."""

    format: Format
    pairings: list[Pairing]
    faults: Faults

    @property
    def example(self) -> Path | None:
        return next((one.sources[0].path for one in self.pairings if one.images and one.sources), None)


@dataclass(frozen=True)
class LabelledFolder:
    root: Path
    split: str = ""  # a subfolder or a list of images; "" for everything
    label_format: str | None = None  # a name in `FORMATS`; by default it is found
    labels: str | Path | None = None  # which file or folder holds them, by its path or its name, if there are several
    index_names: Sequence[str] = ()  # of YOLO's classes, as far as the folder does not list them
    first_edge_is_front: bool = False
    images: str | None = None  # the subfolder that holds them, if not all are meant
    hold_out: bool = False  # if there is no `val`, part of the training images is taken for it
    prefers_usual_places: bool = False  # in place of stopping at a doubt, as the one-format dataset types do

    def __post_init__(self) -> None:
        if self.label_format not in (None, *FORMATS):
            raise ChpdetError(f"{self.root}: the label format is {self.label_format!r}; choose from {list(FORMATS)}")

    @property
    def format(self) -> Format:
        return self._reading.format

    def image_paths(self) -> list[Path]:
        """The split's images, without opening any."""
        return [image for one in self._reading.pairings for image in one.images]

    @cached_property
    def images_by_split(self) -> dict[str, list[Path]]:
        """The labelled ones of those of train, val and test that the folder states, as far as `split` holds them."""
        splitter = self._splitter(self.format, self._reading.pairings)
        found = {name: splitter.split(name).pairings for name in splits.USUAL_SPLITS}
        images = {name: [one.images[0] for one in part if one.images and one.sources] for name, part in found.items()}
        return {name: paths for name, paths in images.items() if paths}

    def names(self) -> Counter[str]:
        """Each class with its number of objects, without opening an image. Faults wait for `read`."""
        files = (read_labels(source, ANY_SIZE) for _, source in self._pairs(Faults()))
        return counted_names(one.name for labels in files for one in labels.objects)

    def read(self, decode: bool = True) -> tuple[list[LabelledScene], Faults]:
        """With what is wrong with the folder. Each scene's labels hold its own faults, to which `checks` adds."""
        faults = Faults(list(self._reading.faults.errors), list(self._reading.faults.warnings))
        return map_on_cores(lambda pair: read_scene(*pair, decode), self._pairs(faults), "images"), faults

    def bare_scenes(self) -> list[LabelledScene]:
        """The split's images, whatever labels there are or are not."""
        if not (images := [image for one in self._bare_pairings() for image in one.images]):
            raise self._nothing_labelled([])
        return [read_scene(image, LabelSource(image, image, lambda size: LabelFile())) for image in images]

    def _bare_pairings(self) -> list[Pairing]:
        pairings = pairing.pair(self.root, self._listing.images, [])
        return splits.Splitter(self.root, pairings).split(self.split).pairings if self.split else pairings

    def listed_names(self) -> list[str]:
        """Those of YOLO's class list, in its order, if the labels go by one."""
        example = self._reading.example if self.format is FORMATS["yolo"] else None
        return list((self._listing.class_list(example.parent).names or {}).values()) if example else []

    def _yolo_classes(self, label_file: Path) -> yolo.ClassList:
        listed = self._listing.class_list(label_file.parent)
        are_names = not all(map(str.isdecimal, self.index_names))  # and not the indices that stood in for names
        stated = (
            dict(enumerate(self.index_names)) if are_names and (self.prefers_usual_places or not listed.names) else {}
        )
        return replace(listed, names=(stated | dict(listed.names or {})) or None)

    @cached_property
    def _listing(self) -> Listing:
        return Listing(self.root, self.labels, self.images, self.prefers_usual_places)

    @cached_property
    def _reading(self) -> _Reading:
        seen = set(self._listing.label_files.values())
        names = [self.label_format] if self.label_format else [name for name in FORMATS if name in seen]
        if not names:  # empty text files say the same in any format, and reading damaged XML names its fault
            names = [
                "dota" if path.suffix.lower() == ".txt" else "voc"
                for path, one in self._listing.label_files.items()
                if one == ""
            ]
        readings = {name: self._read_as(name) for name in dict.fromkeys(names)}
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
        context = Context(self._yolo_classes, self._listing.images_for, self.first_edge_is_front)
        official = None if self.images else label_format.official_files(self.root, self.split)
        images = self._listing.images if official is None else list(filter(is_image, official))
        stems = {name_key(image.stem) for image in images}
        for path in (
            self._listing.label_files
            if official is None or self.labels
            else sorted(self._listing.label_files.keys() & official)
        ):
            looks_like = self._listing.label_files[path]
            # One that is empty or damaged is still its image's, and reading it names the fault.
            is_namesake = label_format.is_per_image and name_key(path.stem) in stems
            is_taken = looks_like == name or (is_namesake and (self.label_format or not looks_like))
            if not is_taken or path.suffix.lower() not in label_format.suffixes:
                continue
            try:
                sources += label_format.sources(path, context)
            except ChpdetError as error:
                faults.errors.append(str(error))
        pairings = pairing.pair(self.root, images, sources)
        if not self.split or not (official is None or splits.split_list(self.root, self.split)):
            return _Reading(label_format, pairings, faults)
        splitter = self._splitter(label_format, pairings)
        chosen = splitter.with_val_held_out(self.split) if self.hold_out else splitter.split(self.split)
        return _Reading(label_format, chosen.pairings, Faults(faults.errors, chosen.warnings))

    def _splitter(self, label_format: Format, pairings: list[Pairing]) -> splits.Splitter:
        stated = self._listing.class_list(self.root).splits if label_format is FORMATS["yolo"] else {}
        listed_name = partial(label_format.listed_name, self.root)
        return splits.Splitter(self.root, pairings, listed_name, stated, self.prefers_usual_places)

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
            elif len(one.sources) == 1 or self._has_usual_labels(one):
                pairs.append((one.images[0], one.sources[0]))
            for rival in one.sources[1:] if len(one.images) == 1 else ():
                rivals[rival.path.parent] = (one, rival.path)
        for one, rival_path in rivals.values():
            both = f"{one.sources[0].path} and {rival_path}: both label {one.images[0].name}"
            if self._has_usual_labels(one):
                faults.warnings.append(f"{both}, so those in {rival_path.parent} are left out")
            else:
                faults.errors.append(
                    f"{both}; keep one, or name the one to use with --labels or the dataset's `labels`"
                )
        return pairs

    def _has_usual_labels(self, one: Pairing) -> bool:
        """Whether its first source may be taken in spite of the others."""
        first, *others = (source.path.parent for source in one.sources)
        return self.prefers_usual_places and one.is_exact and first not in others

    def _nothing_labelled(self, readings: list[_Reading]) -> NothingLabelled:
        where = f"{self.root.absolute()}" + (f" (split {self.split!r})" if self.split else "")
        chosen = readings[0].pairings if readings else self._bare_pairings()
        if not (images := sum(len(one.images) for one in chosen)):
            held = ", ".join(path.name for path in pairing.entries(self.root)[:8])
            return NothingLabelled(f"{where}: has no image; the folder holds {held or 'nothing'}", images)
        odd = next((path for path, looks_like in self._listing.label_files.items() if looks_like is None), None)
        tried = ", ".join(one.title for name, one in FORMATS.items() if self.label_format in (None, name))
        return NothingLabelled(
            f"{where}: has {images} image(s), but no labels for them as {tried}"
            + (f"; {odd} is in no format that is known" if odd else "")
            + ". To find ships in unlabelled images, use `chpdet detect`",
            images,
        )
