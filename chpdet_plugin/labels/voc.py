"""labelImg2 XML, the format of FGSD2021: `h` is the length, and the angle is 0 with the bow up."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from chpdet_plugin.files import write_text
from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import BadField, LabelFile, LabelledObject, text_of

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def read(path: Path) -> LabelFile:
    root = base.read_xml(path, "annotation")
    labels = base.collect(path, base.numbered(root.iter("object")), _parse)
    labels.stated_size = base.stated_size(root, "size/width", "size/height")
    return labels


def _parse(element: etree._Element) -> LabelledObject:
    def numbers(parent: str, *tags: str) -> list[float]:
        return [base.number(text_of(element, f"{parent}/{tag}"), f"<{tag}>") for tag in tags]

    if element.find("robndbox") is not None:
        cx, cy, beam, length = numbers("robndbox", "cx", "cy", "w", "h")
        angle = base.radians(text_of(element, "robndbox/angle"), "<angle>")
        box = [cx, cy, length, beam, angle - math.pi / 2]
        # Only roLabelImg writes this tag, and its angles are not headings.
        bow_known = text_of(element, "type").lower() != "robndbox"
    elif element.find("bndbox") is not None:
        left, top, right, bottom = numbers("bndbox", "xmin", "ymin", "xmax", "ymax")
        box, bow_known = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, 0], False
    else:
        raise BadField("has no <robndbox> or <bndbox>; draw it again")
    difficult = base.flag(text_of(element, "difficult"), "<difficult>")
    return base.labelled_object(text_of(element, "name"), box, bow_known, difficult)


def write(path: Path, image_name: str, size: tuple[int, int], objects: Iterable[LabelledObject]) -> None:
    def add(parent: etree._Element, **fields: object) -> None:
        for tag, value in fields.items():
            etree.SubElement(parent, tag).text = _NOT_XML.sub("\ufffd", str(value))

    root = etree.Element("annotation")
    add(root, filename=image_name)
    add(etree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for found in objects:
        cx, cy, length, beam = (round(value, 3) for value in found.box[:4])
        angle = round((found.box[4] + math.pi / 2) % math.tau, 6)
        element = etree.SubElement(root, "object")
        if not found.bow_known:
            add(element, type="robndbox")
        add(element, name=found.name, pose="Unspecified", truncated=0, difficult=int(found.difficult))
        add(etree.SubElement(element, "robndbox"), cx=cx, cy=cy, w=beam, h=length, angle=angle)
        add(element, extra="")
    write_text(path, etree.tostring(root, encoding="unicode", pretty_print=True))
