"""PASCAL VOC XML in its dialects. In labelImg2's, the format of FGSD2021, `h` is the length and the bow is up at 0."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from lxml import etree

from chpdet_plugin.files import write_text
from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import BadField, Drawn, LabelFile, LabelledObject, text_of

BOW_UNKNOWN = "bow unknown"  # in <extra>, the one tag of its own that labelImg2 lets an object keep
_OUTLINE_TAGS = ("robndbox", "rotated_bndbox", "polygon", "segm", "points")
_DIOR_R_TAGS = [
    f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"
]
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(path: Path) -> LabelFile:
    root = base.read_xml(path, "annotation")
    labels = base.collect(path, base.numbered(root.iter("object")), _parse)
    labels.stated_size = base.stated_size(text_of(root, "size/width"), text_of(root, "size/height"))
    # roLabelImg gives each object a type, and has no <extra>.
    labels.ignores_exif = root.find("object/type") is not None and root.find("object/extra") is None
    return labels


def _parse(element: etree._Element) -> Drawn:
    def numbers(parent: str, *tags: str) -> list[float]:
        return [base.number(text_of(element, f"{parent}/{tag}"), f"<{tag}>") for tag in tags]

    name = text_of(element, "name") or text_of(element, "possibleresult/name")
    difficult = base.flag(text_of(element, "difficult"), "<difficult>")
    if fields := _outline_fields(element):
        return Drawn(name, base.outline(fields), difficult)
    if element.find("robndbox") is not None:
        cx, cy, beam, length = numbers("robndbox", "cx", "cy", "w", "h")
        angle = base.radians(text_of(element, "robndbox/angle"), "<angle>")
        # roLabelImg writes this type, and its angles are not headings.
        is_axis = text_of(element, "type").lower() == "robndbox" or BOW_UNKNOWN in base.name_key(
            text_of(element, "extra")
        )
        return Drawn(name, [cx, cy, length, beam, angle - math.pi / 2], difficult, points_ahead=not is_axis)
    if element.find("rotated_bndbox") is not None:
        raise BadField("its <rotated_bndbox> lacks the corners <x1> to <y4>; export it with them")
    if element.find("bndbox") is None:
        raise BadField("has no <robndbox>, <bndbox> or <polygon>; draw it again")
    attributes = {text_of(one, "name").lower(): text_of(one, "value") for one in element.iter("attribute")}
    turn_deg = base.number(attributes.get("rotation") or "0", "its rotation")
    left, top, right, bottom = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
    return Drawn(name, base.upright_box(left, top, right, bottom, turn_deg), difficult)


def _outline_fields(element: etree._Element) -> list[str]:
    """The corners as DIOR-R, SSDD, Roboflow or FAIR1M give them."""
    for parent in (found for tag in _OUTLINE_TAGS for found in element.findall(tag)):
        texts = {child.tag: (child.text or "").strip() for child in parent}
        if texts.keys() & set(_DIOR_R_TAGS):
            return [texts.get(tag, "") for tag in _DIOR_R_TAGS]
        if indices := sorted({int(tag[1:]) for tag in texts if re.fullmatch(r"[xy]\d{1,6}", tag)}):
            return [texts.get(f"{axis}{index}", "") for index in indices for axis in "xy"]
        if points := [child.text or "" for child in parent if child.tag.startswith("point")]:
            return [text.strip() for point in points for text in point.split(",")]
    return []


def write(
    path: Path, image_name: str, size: tuple[int, int], objects: Iterable[LabelledObject], made_by: str = ""
) -> None:
    """As labelImg2 does."""
    root = etree.Element("annotation")
    _add(root, filename=image_name)
    if made_by:
        _add(etree.SubElement(root, "source"), annotation=made_by)
    _add(etree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    root.extend(map(_element_of, objects))
    _save(path, root)


def amend(path: Path, replaced: Mapping[str, LabelledObject | None], added: Iterable[LabelledObject]) -> None:
    """`replaced` is by place in the file, with None for an object to remove."""
    root = base.read_xml(path, "annotation")
    for place, element in base.numbered(root.iter("object")):
        if place in replaced:
            if label := replaced[place]:
                element.addprevious(_element_of(label))
            element.getparent().remove(element)
    root.extend(map(_element_of, added))
    _save(path, root)


def _element_of(label: LabelledObject) -> etree._Element:
    *place_and_size, angle = label.box
    cx, cy, length, beam = (round(value, 3) for value in place_and_size)
    element = etree.Element("object")
    _add(element, name=label.name, pose="Unspecified", truncated=0, difficult=int(label.difficult))
    _add(
        etree.SubElement(element, "robndbox"),
        cx=cx,
        cy=cy,
        w=beam,
        h=length,
        angle=round((angle + math.pi / 2) % math.tau, 6),
    )
    _add(element, extra="" if label.bow_known else BOW_UNKNOWN)
    return element


def _add(parent: etree._Element, **fields: object) -> None:
    for tag, value in fields.items():
        etree.SubElement(parent, tag).text = _NOT_XML.sub("\ufffd", str(value))


def _save(path: Path, root: etree._Element) -> None:
    write_text(path, etree.tostring(root, encoding="unicode", pretty_print=True))
