"""Which bands of a file, or which files of a folder, are red, green and blue."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from chpdet_plugin.errors import ChpdetError

COLOURS = ("red", "green", "blue")
# By name, or by Sentinel-2's number, which Landsat 8 shares. "Red edge" and "coastal blue" are other bands.
_DESCRIPTIONS = [
    re.compile(rf"(band )?({name}|{name[0]}|(sr )?b0?{n})( band)?") for name, n in zip(COLOURS, "432", strict=True)
]
_GUESSES = {4: [3, 2, 1], 5: [3, 2, 1], 8: [5, 3, 2], 12: [4, 3, 2], 13: [4, 3, 2]}  # as satellites deliver them
_BAND_IN_NAME = re.compile(
    r"(?<![a-z0-9])(b(?:and)?_?\d\d?a?|red|green|blue|nir\d*|swir\d*|rededge\d*|coastal|pan|scl|aot|wvp|tci)(?![a-z0-9])",
    re.IGNORECASE,
)


def checked_bands(name: str, count: int, wanted: Sequence[int]) -> list[int]:
    if max(wanted) > count:
        raise ChpdetError(f"{name}: has {count} band(s); choose among those")
    return list(wanted)


def first_bands(count: int) -> list[int]:
    return [1, 2, 3] if count >= 3 else [1]


def choose_bands(colours: Sequence[str], descriptions: Sequence[str | None], is_8_bit: bool) -> tuple[list[int], str]:
    """One or three band numbers, counted from 1, and what they go by."""
    described = _colour_indices(descriptions)
    marked = [colours.index(colour) for colour in COLOURS] if set(COLOURS) <= set(colours) else None
    # GDAL marks the first three 8-bit bands as red, green and blue unasked, so that says less than a description.
    if marked and not (described and marked == [0, 1, 2]):
        return [index + 1 for index in marked], "colour interpretation"
    if described:
        return [index + 1 for index in described], "descriptions"
    count = sum(colour != "alpha" for colour in colours)
    if count < 3:
        return [1], "grey"
    return first_bands(count) if is_8_bit else _GUESSES.get(count, first_bands(count)), "guessed"


def _colour_indices(names: Iterable[str | None]) -> list[int] | None:
    # Without what follows in brackets, such as a wavelength.
    plain = [" ".join(re.findall("[a-z0-9]+", re.split("[(,]", name or "")[0].lower())) for name in names]
    found = [[index for index, name in enumerate(plain) if pattern.fullmatch(name)] for pattern in _DESCRIPTIONS]
    return [indices[0] for indices in found] if all(found) else None


def band_sets(paths: Iterable[Path]) -> list[tuple[list[Path], list[Path]]]:
    """Files named alike but for a band: for each set with all three colours, its red, green and blue, then all."""
    groups: dict[tuple[Path, str, str], dict[Path, str]] = defaultdict(dict)
    for path in paths:
        if marks := list(_BAND_IN_NAME.finditer(path.stem)):
            mark = marks[-1]
            band = re.sub("^band_?", "b", mark[0].lower())
            groups[path.parent, path.stem[: mark.start()], path.name[mark.end() :]][path] = band
    return [
        ([list(group)[index] for index in indices], list(group))
        for group in groups.values()
        if (indices := _colour_indices(group.values()))
    ]


def names_red_band(path: Path) -> bool:
    return any(re.fullmatch("red|b(and)?_?0?4", mark.lower()) for mark in _BAND_IN_NAME.findall(path.stem))
