"""HRSC2016 XML: `mbox_w` is the length, and the header point tells which end is the bow."""

import math
from pathlib import Path

from lxml import etree

from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import LabelFile, LabelledObject, text_of


def read(path: Path) -> LabelFile:
    """Objects are named by their `Class_ID`."""
    root = base.read_xml(path, "hrsc_image")
    labels = base.collect(path, base.numbered(root.iter("hrsc_object")), _parse)
    labels.stated_size = base.stated_size(root, "img_sizewidth", "img_sizeheight")
    return labels


def _parse(element: etree._Element) -> LabelledObject:
    def number(tag: str) -> float:
        return base.number(text_of(element, tag), f"<{tag}>")

    cx, cy, length, beam = map(number, ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h"))
    angle = base.radians(text_of(element, "mbox_ang"), "<mbox_ang>")
    bow_known = bool(text_of(element, "header_x") or text_of(element, "header_y"))
    # The header was clicked by hand and lies off the axis, so it only chooses the end.
    if bow_known and ((number("header_x") - cx) * math.cos(angle) + (number("header_y") - cy) * math.sin(angle) < 0):
        angle += math.pi
    difficult = base.flag(text_of(element, "difficult"), "<difficult>")
    return base.labelled_object(text_of(element, "class_id"), [cx, cy, length, beam, angle], bow_known, difficult)
