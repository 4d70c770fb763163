"""UCAS-AOD text: four corners, an angle and an upright box, after the class name in the merged layout."""

from pathlib import Path

from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import BadField, LabelFile, LabelledObject

PLANE_NAMES = ("plane", "airplane")


def read(path: Path) -> LabelFile:
    """A plane's first edge is its front. Nothing marks the front of a car."""

    def parse(fields: list[str]) -> LabelledObject:
        name = path.parent.name
        if fields[0].isalpha():
            name, *fields = fields
        # Only the corners are read, so the angle and the upright box may be absent.
        if len(fields) not in (8, 9, 13):
            raise BadField(f"has {len(fields)} fields where 13 numbers belong; separate them with tabs or spaces")
        box = base.box_from_corner_fields(fields[:8])
        return base.labelled_object(name, box, base.name_key(name) in PLANE_NAMES, difficult=False)

    return base.collect(path, base.read_lines(path), parse)
