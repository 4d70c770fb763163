"""Finds each image's labels, in the layouts people keep them in."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath

from chpdet_plugin.files import is_folder, is_present
from chpdet_plugin.imagery.gdal_file import IMAGE_SUFFIXES
from chpdet_plugin.labels.base import LabelSource, name_key

SPLIT_OF_WORD = dict(
    train="train", training="train", val="val", valid="val", validation="val", test="test", trainval="trainval"
)
_SPLIT_FOLDER = re.compile(rf"(?:obj_)?({'|'.join(SPLIT_OF_WORD)})[-_ ]?(set|data|split|images?|labels?|\d+)?")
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
    split: str | None = None  # that the names of their folders or files suggest
    is_exact: bool = False  # its first source lies where its image does, or in the folder parallel to that


def key_of(path: Path, root: Path) -> Key:
    return key_of_name(os.path.relpath(path, root))


def key_of_name(name: str) -> Key:
    *folders, last = PureWindowsPath(name).parts or [""]  # which takes either slash
    stem, suffix = os.path.splitext(last)
    return *folder_key(folders), name_key(stem if suffix.lower() in IMAGE_SUFFIXES else last)


def folder_key(names: Iterable[str]) -> Key:
    return tuple(filter(None, map(_without_kind, names)))


@cache
def _without_kind(folder: str) -> str:
    return _KIND.sub("", name_key(folder)).strip("-_ .")


def split_of_folders(names: Iterable[str]) -> str | None:
    """By the first that is named for one, as `valid`, `TrainImages` and `test2017` are, and `Val_de_Loire` is not."""
    matches = filter(None, map(_SPLIT_FOLDER.fullmatch, folder_key(names)))
    return next((SPLIT_OF_WORD[found[1]] for found in matches), None)


def split_of_file(path: Path) -> str | None:
    """By a word in its name, as in `instances_val2017.json`."""
    named = {SPLIT_OF_WORD[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in SPLIT_OF_WORD}
    return named.pop() if len(named) == 1 else None


def pair(root: Path, images: Iterable[Path], sources: Iterable[LabelSource]) -> list[Pairing]:
    """By place. Labels kept apart from any image go by their stem alone, but never across splits."""
    pairings: dict[Key, Pairing] = {}
    by_stem = defaultdict(list)
    for image in images:
        if (key := key_of(image, root)) not in pairings:
            by_stem[key[-1]].append(pairings.setdefault(key, Pairing(key, split=split_of_folders(key[:-1]))))
        pairings[key].images.append(image)
    keyed = sorted(((key_of(source.image, root), source) for source in sources), key=lambda one: one[0] not in pairings)
    has_own_images = {key[:-1] for key, _ in keyed if key in pairings}  # of the folders of labels
    for key, source in keyed:
        is_shared = source.path.stem != source.image.stem
        split = split_of_folders(key[:-1]) or (split_of_file(source.path) if is_shared else None)
        if key in pairings:
            owners = [pairings[key]]
            pairings[key].is_exact = True
        else:
            owners = [] if key[:-1] in has_own_images else _likeliest(by_stem[key[-1]], key, split)
        for owner in owners or [pairings.setdefault(key, Pairing(key))]:
            owner.sources.append(source)
            owner.split = owner.split or split
        if len(owners) > 1:  # each gets them all, so that the doubt is named
            namesakes = list(dict.fromkeys(image for owner in owners for image in owner.images))
            for owner in owners:
                owner.images = namesakes
    return [pairings[key] for key in sorted(pairings)]


def _likeliest(namesakes: Sequence[Pairing], key: Key, split: str | None) -> list[Pairing]:
    possible = [one for one in namesakes if not split or one.split in (None, split, "trainval")]
    merits = [(bool(split) and one.split == split, not one.is_exact, len(set(key) & set(one.key))) for one in possible]
    return [one for one, merit in zip(possible, merits, strict=True) if merit == max(merits)]


def child(folder: Path, *names: str) -> Path:
    """A path below `folder`, whatever its letter case. It need not exist."""
    for name in names:
        exact = folder / name
        if not is_present(exact) and is_folder(folder):
            exact = next((path for path in folder.iterdir() if path.name.lower() == name.lower()), exact)
        folder = exact
    return folder


def entries(*folders: Path) -> list[Path]:
    return [path for folder in folders if is_folder(folder) for path in sorted(folder.iterdir())]
