"""Finds each image's labels, and a split's images, in the layouts people keep them in."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath

from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES
from chpdet_plugin.labels.base import LabelSource, name_key, read_lines

SPLIT_OF_WORD = dict(train="train", training="train", val="val", valid="val", validation="val", test="test")
HELD_OUT_SHARE = 0.2
# A folder named so tells images from labels, and nothing else.
_KIND = re.compile(r"(?<![a-z])(images?|imgs?|allimages|jpegimages|labels?|labeltxt|annfiles|annotations?)(?![a-z])")

Key = tuple[str, ...]  # a file's folders and stem below the root, less letter case and words such as "images"


@dataclass
class Faults:
    """Errors stop a run. Warnings name what is left out or looks odd."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Pairing:
    """The files that go by one name. It is sound with one image and one source."""

    key: Key
    images: list[Path] = field(default_factory=list)
    sources: list[LabelSource] = field(default_factory=list)
    splits: set[str] = field(default_factory=set)  # that words in their paths suggest
    is_exact: bool = False  # its first source lies where its image does, or in the folder parallel to that


def key_of(path: Path, root: Path) -> Key:
    return _key(os.path.relpath(path, root))


def _key(name: str) -> Key:
    *folders, last = PureWindowsPath(name).parts or [""]  # which takes either slash
    stem, suffix = os.path.splitext(last)
    return *folder_key(folders), name_key(stem if suffix.lower() in IMAGE_SUFFIXES else last)


def folder_key(names: Iterable[str]) -> Key:
    return tuple(filter(None, map(_without_kind, names)))


@cache
def _without_kind(folder: str) -> str:
    return _KIND.sub("", name_key(folder)).strip("-_ .")


def split_words(names: Iterable[str]) -> set[str]:
    return {SPLIT_OF_WORD[word] for word in re.findall("[a-z]+", " ".join(names).lower()) if word in SPLIT_OF_WORD}


def pair(root: Path, images: Iterable[Path], sources: Iterable[LabelSource]) -> list[Pairing]:
    """By place. Labels kept apart from any image go by their stem alone, but never across splits."""
    pairings: dict[Key, Pairing] = {}
    by_stem = defaultdict(list)
    for image in images:
        if (key := key_of(image, root)) not in pairings:
            by_stem[key[-1]].append(pairings.setdefault(key, Pairing(key, splits=split_words(key[:-1]))))
        pairings[key].images.append(image)
    keyed = sorted(((key_of(source.image, root), source) for source in sources), key=lambda one: one[0] not in pairings)
    settled = {key[:-1] for key, _ in keyed if key in pairings}  # folders whose labels do have images beside them
    for key, source in keyed:
        is_shared = source.path.stem != source.image.stem
        splits = split_words([*key[:-1], source.path.stem * is_shared])
        if key in pairings:
            owners = [pairings[key]]
            pairings[key].is_exact = True
        else:
            owners = [] if key[:-1] in settled else _likeliest(by_stem[key[-1]], key, splits)
        for owner in owners or [pairings.setdefault(key, Pairing(key))]:
            owner.sources.append(source)
            owner.splits = owner.splits or splits
        if len(owners) > 1:  # each gets them all, so that the doubt is named
            for owner in owners:
                owner.images = [other.images[0] for other in owners]
    return [pairings[key] for key in sorted(pairings)]


def _likeliest(namesakes: Sequence[Pairing], key: Key, splits: set[str]) -> list[Pairing]:
    possible = [one for one in namesakes if not (splits and one.splits and splits.isdisjoint(one.splits))]
    merits = [(bool(splits & one.splits), not one.is_exact, len(set(key) & set(one.key))) for one in possible]
    return [one for one, merit in zip(possible, merits, strict=True) if merit == max(merits)]


def in_split(
    root: Path, split: str, pairings: list[Pairing], listed_name: Callable[[str], str], faults: Faults
) -> list[Pairing]:
    """By a list in ImageSets, else by a folder, else by a list in the root, else by a word such as `val2017`."""
    listing = split_list(root, split)
    for name in () if listing else _spellings(split):
        wanted = folder_key(PureWindowsPath(name).parts)
        for depth in range(max((len(one.key) for one in pairings), default=0)):
            if found := [one for one in pairings if one.key[:-1][depth : depth + len(wanted)] == wanted]:
                return found
    if listing := listing or split_list(root, split, [()]):
        return _listed(listing, pairings, listed_name, faults)
    return [one for one in pairings if SPLIT_OF_WORD.get(split.lower()) in one.splits]


def held_out(root: Path, split: str, pairings: list[Pairing], faults: Faults) -> list[Pairing]:
    """`train` or `val` of a folder that has no splits. It goes by name, so that more images change no earlier one's."""
    draws = {
        one.key: zlib.crc32(os.fsencode(one.key[-1])) % 1000 / 1000 for one in pairings if one.images and one.sources
    }
    wanted, distinct = SPLIT_OF_WORD.get(split.lower()), sorted(set(draws.values()))
    if wanted not in ("train", "val") or len(distinct) < 2 or any(one.splits for one in pairings):
        return []
    limit = min(max(HELD_OUT_SHARE, distinct[1]), distinct[-1])  # leaves an image on either side
    val = {key for key, draw in draws.items() if draw < limit}
    faults.warnings.append(f"{root}: has no splits, so {len(val)} of its {len(draws)} images are held out as val")
    return [one for one in pairings if (one.key in val) == (wanted == "val")]


def split_list(root: Path, split: str, folders: Sequence[Key] = (("ImageSets",), ("ImageSets", "Main"))) -> Path | None:
    paths = (child(root, *folder, f"{name}.txt") for name in _spellings(split) for folder in folders)
    return next(filter(Path.is_file, paths), None)


def _spellings(split: str) -> list[str]:
    return [split, *(word for word, meant in SPLIT_OF_WORD.items() if meant == SPLIT_OF_WORD.get(split.lower()))]


def _listed(listing: Path, pairings: list[Pairing], listed_name: Callable[[str], str], faults: Faults) -> list[Pairing]:
    """A line is an id or a path. Of several files that fit it, the one nearest the root is meant."""
    by_stem, found, absent = defaultdict(list), {}, []
    for one in pairings:
        by_stem[one.key[-1]].append(one)
    for _, fields in read_lines(listing):
        key = _key(listed_name(" ".join(fields)))
        merits = [(len(set(key) & set(one.key)), bool(one.sources), -len(one.key)) for one in by_stem[key[-1]]]
        found |= {one.key: one for one, merit in zip(by_stem[key[-1]], merits, strict=True) if merit == max(merits)}
        absent += [] if merits else [key[-1]]
    if absent:
        faults.warnings.append(
            f"{listing}: lists {len(absent)} id(s) without files, such as {', '.join(absent[:3])}; "
            "results will not be those of the full split"
        )
    return list(found.values())


def child(folder: Path, *names: str) -> Path:
    """A path below `folder`, whatever its letter case. It need not exist."""
    for name in names:
        exact = folder / name
        if not exact.exists() and folder.is_dir():
            exact = next((path for path in folder.iterdir() if path.name.lower() == name.lower()), exact)
        folder = exact
    return folder


def entries(*folders: Path) -> list[Path]:
    return [path for folder in folders if folder.is_dir() for path in sorted(folder.iterdir())]
