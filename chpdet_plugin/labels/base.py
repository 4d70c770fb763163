"""What all label formats share: limits, text and XML loading, numbers, and collecting every fault."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from lxml import etree

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError

MAX_FILE_MB = 32
MAX_OBJECTS = 50_000
MAX_NUMBER = 1e7
MIN_SIDE_PX = 0.5

Record = TypeVar("Record")


class BadField(ValueError):
    """One object is unusable. `collect` adds the file and the place, and reads on."""


@dataclass(frozen=True)
class LabelledObject:
    name: str
    box: tuple[float, ...]  # as in `geometry`
    bow_known: bool
    difficult: bool
    place: str = ""  # where in its file, such as "line 3"


@dataclass
class LabelFile:
    objects: list[LabelledObject] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    stated_size: tuple[int, int] | None = None  # width, height


def labelled_object(name: str, box: Sequence[float], bow_known: bool, difficult: bool) -> LabelledObject:
    if not name_key(name):
        raise BadField("has no class name; give it one")
    if min(box[2:4]) < MIN_SIDE_PX:
        raise BadField(f"is {box[2]:g} by {box[3]:g} px, which is no box; redraw or delete it")
    row = np.array([[*box[:4], box[4] % math.tau]])
    if not bow_known:
        row = geometry.along_longer_side(row)
    return LabelledObject(name.strip(), tuple(row[0].tolist()), bow_known, difficult)


def collect(path: Path, records: Sequence[tuple[str, Record]], parse: Callable[[Record], LabelledObject]) -> LabelFile:
    """Parse each `(place, record)`; a bad one becomes a fault and does not hide the next."""
    if len(records) > MAX_OBJECTS:
        raise ChpdetError(f"{path}: more than {MAX_OBJECTS:,} objects; split the scene")
    labels = LabelFile()
    for place, record in records:
        try:
            labels.objects.append(replace(parse(record), place=place))
        except BadField as fault:
            labels.faults.append(f"{path}: {place}: {fault}")
    return labels


def name_key(name: str) -> str:
    """A class or file name, less what differs between typists: case, spacing and invisible marks."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def number(text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_NUMBER:
        found = repr(text[:40]) if text else "missing"
        raise BadField(f"{what} is {found}; write a finite number with a decimal point, such as 12.5")
    return value


def radians(text: str, what: str) -> float:
    angle = number(text, what)
    if abs(angle) > math.tau + 0.01:
        raise BadField(f"{what} is {angle:g}, which looks like degrees; convert it to radians")
    return angle


def flag(text: str, what: str) -> bool:
    if text.lower() in ("", "false", "true"):
        return text.lower() == "true"
    return number(text, what) != 0


def box_from_corner_fields(fields: Sequence[str], scale: tuple[float, float] = (1, 1)) -> list[float]:
    """The box of eight corner numbers, with the first edge as its front."""
    quad = np.array([number(text, "a corner") for text in fields]).reshape(4, 2) * scale
    edges = np.roll(quad, -1, axis=0) - quad
    turns = edges[:, 0] * np.roll(edges[:, 1], -1) - edges[:, 1] * np.roll(edges[:, 0], -1)
    if (turns > 0).sum() == (turns < 0).sum() == 2:
        raise BadField("its corners cross over; list them in order round the box")
    return geometry.boxes_from_corners(quad[None])[0].tolist()


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_MB << 20:
            raise ChpdetError(f"{path}: a label file may be {MAX_FILE_MB} MB at most; split the scene")
        return path.read_bytes()
    except OSError as error:
        raise ChpdetError(f"{path}: cannot be read ({error.strerror}); check the file") from None


def read_lines(path: Path) -> list[tuple[str, list[str]]]:
    """The place and the fields of every line that holds any."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ChpdetError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    lines = enumerate(text.splitlines(), start=1)
    return [(f"line {index}", line.split()) for index, line in lines if line.strip()]


def read_xml(path: Path, root_tag: str) -> etree._Element:
    """The root element, with every tag in lower case and free of its namespace."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(read_bytes(path).lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise ChpdetError(f"{path}: is not well-formed XML ({error.msg}); restore it, or save it as UTF-8") from None
    doctype = root.getroottree().docinfo.internalDTD
    if doctype is not None and (doctype.entities() or doctype.system_url):
        raise ChpdetError(f"{path}: declares XML entities, which are never expanded; remove the DOCTYPE")
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].rpartition(":")[2].lower()
    if root.tag != root_tag:
        raise ChpdetError(f"{path}: starts with <{root.tag}>, not <{root_tag}>; check the dataset type")
    return root


def text_of(element: etree._Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def numbered(elements: Iterable[etree._Element]) -> list[tuple[str, etree._Element]]:
    return [(f"object {index}", element) for index, element in enumerate(elements, start=1)]


def stated_size(root: etree._Element, width_tag: str, height_tag: str) -> tuple[int, int] | None:
    """The image size that a label file claims. It is optional, and tools write 0 for unknown."""
    try:
        width, height = (round(number(text_of(root, tag), tag)) for tag in (width_tag, height_tag))
    except BadField:
        return None
    return (width, height) if width and height else None
