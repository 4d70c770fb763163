"""UCAS-AOD text: four corners, an angle and an upright box, after the class name in the merged layout."""

from pathlib import Path

from chpdet_plugin.files import is_folder
from chpdet_plugin.labels import base, pairing
from chpdet_plugin.labels.base import BadField, Drawn, LabelFile

PLANE_NAMES = ("plane", "airplane")
CAR_IMAGES = 510  # the public split numbers the planes on from the cars


def read(path: Path) -> LabelFile:
    """A plane's first edge is its front. Nothing marks the front of a car."""

    def parse(fields: list[str]) -> Drawn:
        name = path.parent.name
        if fields[0].isalpha():
            name, *fields = fields
        # Only the corners are read, so the angle and the upright box may be absent.
        if len(fields) not in (8, 9, 13):
            raise BadField(f"has {len(fields)} fields where 13 numbers belong; separate them with tabs or spaces")
        corners = base.outline(fields[:8])
        return Drawn(name, corners, bow=base.front_of(corners) if base.name_key(name) in PLANE_NAMES else None)

    return base.collect(path, base.read_lines(path), parse)


def fits(fields: list[str]) -> bool:
    """Whether a file's first line is of this format."""
    numbers = fields[fields[0].isalpha() :]
    return len(numbers) == 13 and all(map(base.is_number, numbers))


def listed_name(root: Path, merged_id: str) -> str:
    """The split lists are for the merged layout."""
    if not (
        (digits := Path(merged_id).stem[1:]).isdecimal()
        and any(is_folder(pairing.child(root, name)) for name in ("car", "plane"))
    ):
        return merged_id
    number = int(digits)
    return f"car/p{number:04}" if number <= CAR_IMAGES else f"plane/p{number - CAR_IMAGES:04}"
