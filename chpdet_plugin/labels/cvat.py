"""CVAT's own XML for images: one file for a whole task."""

from functools import partial
from pathlib import Path

from lxml import etree

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import base, masks
from chpdet_plugin.labels.base import Drawn, LabelFile, LabelSource

_SHAPES = ("box", "polygon", "ellipse", "mask")


def sources(path: Path) -> list[LabelSource]:
    root = base.read_xml(path, "annotations", base.MAX_COLLECTION_MB)
    if root.find("track") is not None:
        raise ChpdetError(f'{path}: holds tracks through a video; export it as "CVAT for images"')
    found = []
    for image in root.findall("image"):
        given = _attributes(image)  # a project's images are exported in a folder for each subset
        found.append(
            LabelSource(
                path, path.parent / given.get("subset", "") / given.get("name", ""), partial(_read, path, image)
            )
        )
    return found


def _attributes(element: etree._Element) -> dict[str, str]:
    return {str(name).lower(): str(value).strip() for name, value in element.attrib.items()}


def _read(path: Path, image: etree._Element, size: Size) -> LabelFile:
    shapes = [(f"line {one.sourceline}", one) for one in image.iterchildren(etree.Element) if one.tag != "tag"]
    labels = base.collect(path, [shape for shape in shapes if shape[1].tag in _SHAPES], _parse)
    labels.warnings = [
        f"{path}: {place}: a <{shape.tag}> has no outline, so it is left out; draw a ship as a box or a polygon"
        for place, shape in shapes
        if shape.tag not in _SHAPES
    ]
    labels.stated_size = base.stated_size(*map(_attributes(image).get, ("width", "height")))
    return labels


def _parse(element: etree._Element) -> Drawn:
    given = _attributes(element)

    def numbers(*names: str) -> list[float]:
        return [base.number(given.get(name, ""), name) for name in names]

    own = {_attributes(one).get("name", "").lower(): (one.text or "").strip() for one in element.findall("attribute")}
    name, difficult = given.get("label", ""), base.flag(own.get("difficult", ""), "difficult")
    if element.tag == "polygon":
        return Drawn(name, base.outline(given.get("points", "").replace(";", ",").split(",")), difficult)
    if element.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
    elif element.tag == "ellipse":
        x, y, half_width, half_height = numbers("cx", "cy", "rx", "ry")
        left, top, right, bottom = x - half_width, y - half_height, x + half_width, y + half_height
    else:
        left, top, width = numbers("left", "top", "width")
        return Drawn(
            name, masks.outline_of(masks.runs_of(given.get("rle", "").split(",")), width) + (left, top), difficult
        )
    turn_deg = base.number(given.get("rotation", "0"), "rotation")
    return Drawn(name, base.upright_box(left, top, right, bottom, turn_deg), difficult)
