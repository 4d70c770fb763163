"""HRSC2016 XML: `mbox_w` is the length, and the header point tells which end is the bow."""

import math
from pathlib import Path

from lxml import etree

from chpdet_plugin.files import is_folder
from chpdet_plugin.labels import base, pairing, splits
from chpdet_plugin.labels.base import Drawn, LabelFile, text_of


def read(path: Path) -> LabelFile:
    """Each object's code is its `Class_ID`."""
    root = base.read_xml(path, "hrsc_image")
    labels = base.collect(path, base.numbered(root.iter("hrsc_object")), _parse)
    labels.stated_size = base.stated_size(text_of(root, "img_sizewidth"), text_of(root, "img_sizeheight"))
    return labels


def _parse(element: etree._Element) -> Drawn:
    def number(tag: str) -> float:
        return base.number(text_of(element, tag), f"<{tag}>")

    cx, cy, length, beam = map(number, ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h"))
    angle = base.radians(text_of(element, "mbox_ang"), "<mbox_ang>")
    bow_known = bool(text_of(element, "header_x") or text_of(element, "header_y"))
    # The header was clicked by hand and lies off the axis, so it only chooses the end.
    if bow_known and ((number("header_x") - cx) * math.cos(angle) + (number("header_y") - cy) * math.sin(angle) < 0):
        angle += math.pi
    difficult = base.flag(text_of(element, "difficult"), "<difficult>")
    return Drawn(
        "ship", [cx, cy, length, beam, angle], difficult, points_ahead=bow_known, code=text_of(element, "class_id")
    )


def official_files(root: Path, split: str) -> list[Path] | None:
    """Those that a split may draw on, or None if the folder is not laid out as the set is distributed."""
    has_list = splits.split_list(root, split) is not None
    if has_list or not split:  # the full download holds each image twice, in FullDataSet and in Train or Test
        choices = [["FullDataSet"], ["Train", "Test", ""]]
    else:  # the Train folder is train and val together, so it cannot stand in for either
        choices = [{"trainval": ["Train"], "test": ["Test"]}.get(split.lower(), [])]
    for names in choices:
        folders = [pairing.child(root, name, kind) for name in names for kind in ("AllImages", "Annotations")]
        if any(map(is_folder, folders[::2])):
            return pairing.entries(*folders)
    return [] if is_folder(pairing.child(root, "Train", "AllImages")) else None
