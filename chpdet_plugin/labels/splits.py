"""Which images of a folder belong to a split. It is decided here alone."""

import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file
from chpdet_plugin.labels.base import read_lines
from chpdet_plugin.labels.pairing import SPLIT_OF_WORD, Key, Pairing, child, folder_key, key_of_name

HELD_OUT_SHARE = 0.2
USUAL_SPLITS = ("train", "val", "test")


@dataclass
class Split:
    pairings: list[Pairing] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Splitter:
    root: Path
    pairings: Sequence[Pairing]
    listed_name: Callable[[str], str] = str  # from a line of a list to the name that a file has
    stated: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the paths that a YOLO dataset's YAML gives
    prefers_its_folder: bool = False  # a folder of exactly the split's name is all of it, as the one-format types say

    def split(self, name: str) -> Split:
        """By the first of: a list in ImageSets, folders and file names, a list in the root, and the YAML."""
        canonical = SPLIT_OF_WORD.get(name.lower())
        if listing := split_list(self.root, name, [("ImageSets",)]):
            return self._listed(listing)
        if (self.prefers_its_folder or not canonical) and (found := self._in_folder(name)):
            return Split(found)
        if listing := split_list(self.root, name, [("ImageSets", "Main")]):
            return self._listed(listing)
        listing = split_list(self.root, name, [()])
        # Where lists in the root divide one folder, such as CVAT's obj_train_data, they know better than its name.
        named = [one for one in self.pairings if canonical and one.split == canonical]
        if named and not (listing and len({one.split for one in self.pairings}) == 1):
            return Split(named)
        if listing:
            return self._listed(listing)
        paths = self.stated.get(canonical or name, ())
        if canonical != "train" and paths == self.stated.get("train"):  # as tools write when there is no val
            return Split()
        parts = [
            self._listed(self.root / path) if is_file(self.root / path) else Split(self._in_folder(path))
            for path in paths
        ]
        return Split(
            [one for part in parts for one in part.pairings], [text for part in parts for text in part.warnings]
        )

    def with_val_held_out(self, name: str) -> Split:
        """As `split`, but a folder without a `val` gives part of its training images for one."""
        wanted = SPLIT_OF_WORD.get(name.lower())
        if wanted not in ("train", "val") or self.split("val").pairings:
            return self.split(name)
        tested = {one.key for one in self.split("test").pairings}
        pool = self.split("train").pairings or self.split("trainval").pairings
        pool = pool or [one for one in self.pairings if one.key not in tested]
        # It goes by name, so that more images move no earlier one. Roboflow's copies of an image differ after ".rf.".
        draws = {
            one.key: zlib.crc32(os.fsencode(one.key[-1].partition(".rf.")[0])) / 2**32
            for one in pool
            if one.images and one.sources
        }
        if len(distinct := sorted(set(draws.values()))) == 1:
            raise ChpdetError(f"{self.root}: has one labelled image, and so none to hold out as val; add another")
        limit = min(max(HELD_OUT_SHARE, distinct[1]), distinct[-1]) if distinct else 0  # leaves some on either side
        val = {key for key, draw in draws.items() if draw < limit}
        note = f"{self.root}: has no val, so {len(val)} of its {len(draws)} training images are held out as that"
        return Split([one for one in pool if (one.key in val) == (wanted == "val")], [note])

    def _in_folder(self, name: str) -> list[Pairing]:
        """Those below the folder of this name that lies nearest the root."""
        wanted = folder_key(part for part in PureWindowsPath(name).parts if part != "..")
        for depth in range(max((len(one.key) for one in self.pairings), default=0)):
            if found := [one for one in self.pairings if one.key[:-1][depth : depth + len(wanted)] == wanted]:
                return found
        return []

    def _listed(self, listing: Path) -> Split:
        """A line is an id or a path. Of several files that fit it, the one nearest the root is meant."""
        by_stem, absent = defaultdict(list), []
        found: dict[Key, Pairing] = {}
        for one in self.pairings:
            by_stem[one.key[-1]].append(one)
        for _, fields in read_lines(listing):
            key = key_of_name(self.listed_name(" ".join(fields)))
            fitting = [one for one in by_stem[key[-1]] if _end_alike(key, one.key)]
            ranks = [(min(len(key), len(one.key)), bool(one.sources), -len(one.key)) for one in fitting]
            found |= {one.key: one for one, rank in zip(fitting, ranks, strict=True) if rank == max(ranks)}
            if not fitting:
                absent.append("/".join(key))
        warning = (
            f"{listing}: lists {len(absent)} id(s) without files, such as {', '.join(absent[:3])}; "
            "results will not be those of the full split"
        )
        return Split(list(found.values()), [warning] if absent else [])


def split_list(root: Path, split: str, folders: Iterable[Key] = (("ImageSets",), ("ImageSets", "Main"))) -> Path | None:
    if split.lower().endswith(".txt") and is_file(root / split):
        return root / split
    spellings = [split, *(word for word, meant in SPLIT_OF_WORD.items() if meant == SPLIT_OF_WORD.get(split.lower()))]
    paths = (
        child(root, *folder, f"{prefix}{name}.txt")
        for folder in folders
        for name in spellings
        for prefix in ("", "autosplit_")
    )
    return next(filter(is_file, paths), None)


def _end_alike(first: Key, second: Key) -> bool:
    shared = min(len(first), len(second))
    return first[-shared:] == second[-shared:]
