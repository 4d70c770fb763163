"""What all label formats share: limits, text, XML and JSON loading, numbers, and collecting every fault."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels.fitting import fit_boxes

MAX_FILE_MB = 32
MAX_COLLECTION_MB = 1024  # of one file for many images
MAX_OBJECTS = 50_000  # in one image
MAX_NUMBER = 1e7
MIN_SIDE_PX = 0.5
BOW_NAME = re.compile(r"(?<![a-z])(bow|prow|head|front|nose)(?![a-z])", re.IGNORECASE)  # of a keypoint

Entry = dict[str, Any]  # a JSON object


class BadField(ValueError):
    """One object is unusable. `collect` adds the file and the place, and reads on."""


@dataclass(frozen=True)
class LabelledObject:
    name: str
    box: tuple[float, ...]  # as in `geometry`
    bow_known: bool
    difficult: bool
    place: str = ""  # where in its file, such as "line 3"
    code: str = ""  # of its kind within its class, in a format that has those


@dataclass(frozen=True)
class Drawn:
    """An object as its file gives it: a box as in `geometry`, or the (K, 2) points of an outline."""

    name: str
    shape: Sequence[float] | Array
    difficult: bool = False
    bow: Sequence[float] | Array | None = None  # a point that lies toward the bow from the middle
    points_ahead: bool = False  # the box's own angle is its heading
    code: str = ""


@dataclass
class LabelFile:
    objects: list[LabelledObject] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stated_size: Size | None = None
    ignores_exif: bool = False  # its tool shows a JPEG as it is stored, not upright


@dataclass(frozen=True)
class LabelSource:
    """The labels of one image, unread. Many may share a file."""

    path: Path
    image: Path  # as the labels name it; it need not be there, nor have this suffix
    read: Callable[[Size], LabelFile]  # takes the image's size


def label_boxes(objects: Iterable[LabelledObject]) -> Array:
    """(N, 6): each box, then 1 if its bow is known."""
    return np.array([(*one.box, one.bow_known) for one in objects], float).reshape(-1, 6)


def collect[Record](path: Path, records: Sequence[tuple[str, Record]], parse: Callable[[Record], Drawn]) -> LabelFile:
    """Parse each `(place, record)`; a bad one becomes a fault and does not hide the next."""
    if len(records) > MAX_OBJECTS:
        raise ChpdetError(f"{path}: more than {MAX_OBJECTS:,} objects in one image; split the scene")
    parsed: list[Drawn | BadField] = []
    for _, record in records:
        try:
            parsed.append(parse(record))
        except BadField as fault:
            parsed.append(fault)
    outlines = [one.shape for one in parsed if isinstance(one, Drawn) and isinstance(one.shape, np.ndarray)]
    labels, fitted = LabelFile(), iter(fit_boxes(outlines).tolist())
    for (place, _), drawn in zip(records, parsed, strict=True):
        try:
            if isinstance(drawn, BadField):
                raise drawn
            box = next(fitted) if isinstance(drawn.shape, np.ndarray) else drawn.shape
            labels.objects.append(_labelled_object(drawn, box, place))
        except BadField as fault:
            labels.faults.append(f"{path}: {place}: {fault}")
    return labels


def _labelled_object(drawn: Drawn, box: Sequence[float], place: str) -> LabelledObject:
    x, y, length, beam, angle = box
    if not name_key(drawn.name):
        raise BadField("has no class name; give it one")
    if min(length, beam) < MIN_SIDE_PX:
        raise BadField(f"is {length:g} by {beam:g} px, which is no box; redraw or delete it")
    if drawn.bow is None:
        quarter_turns = int(beam > length and not drawn.points_ahead)
    elif math.hypot(drawn.bow[0] - x, drawn.bow[1] - y) < min(length, beam) / 4:
        raise BadField("has its front in its middle; list corners in order round the box, or move the bow point")
    else:
        quarter_turns = round((math.atan2(drawn.bow[1] - y, drawn.bow[0] - x) - angle) / (math.pi / 2))
    bow_known = drawn.points_ahead or drawn.bow is not None
    sides = (beam, length) if quarter_turns % 2 else (length, beam)
    angle = (angle + quarter_turns * math.pi / 2) % (math.tau if bow_known else math.pi)
    return LabelledObject(drawn.name.strip(), (x, y, *sides, angle), bow_known, drawn.difficult, place, drawn.code)


def upright_box(left: float, top: float, right: float, bottom: float, turn_deg: float = 0) -> list[float]:
    """Turned clockwise about its middle, as CVAT states a rotated box."""
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, math.radians(turn_deg)]


def name_key(name: str) -> str:
    """A class or file name, less what differs between typists: case, spacing and invisible marks."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def class_key(name: str) -> str:
    """DOTA text spells a space in a class name as a hyphen."""
    return name_key(name).replace(" ", "-")


def counted_names(names: Iterable[str]) -> Counter[str]:
    """Each class under its first spelling."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for name, count in Counter(names).items():
        counts[spellings.setdefault(class_key(name), name)] += count
    return counts


def number(text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_NUMBER:
        found = repr(text[:40]) if text else "missing"
        raise BadField(f"{what} is {found}; write a finite number with a decimal point, such as 12.5")
    return value


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?", text))


def radians(text: str, what: str) -> float:
    angle = number(text, what)
    if abs(angle) > math.tau + 0.01:
        raise BadField(f"{what} is {angle:g}, which looks like degrees; convert it to radians")
    return angle


def flag(text: str, what: str) -> bool:
    if text.lower() in ("", "false", "true"):
        return text.lower() == "true"
    return number(text, what) != 0


def any_flag(values: Iterable[object], what: str) -> bool:
    """Of JSON values, which may be absent."""
    return any(flag(str(value or ""), what) for value in values)


def outline(fields: Sequence[object]) -> Array:
    """(K, 2) points from x, y, x, y and so on."""
    if len(fields) % 2 or len(fields) < 6:
        raise BadField(f"its outline has {len(fields)} number(s); give an x and a y for three corners or more")
    return np.array([number(str(text), "a corner") for text in fields]).reshape(-1, 2)


def front_of(corners: Array) -> Array:
    """The middle of the first edge."""
    return (corners[0] + corners[1]) / 2


def read_bytes(path: Path, max_mb: int = MAX_FILE_MB) -> bytes:
    try:
        if path.stat().st_size > max_mb << 20:
            raise ChpdetError(f"{path}: a label file may be {max_mb} MB at most; split it")
        return path.read_bytes()
    except OSError as error:
        raise ChpdetError(f"{path}: cannot be read ({error.strerror}); check the file") from None


def read_json(path: Path) -> Entry:
    """With every key in lower case."""
    try:
        content = read_bytes(path, MAX_COLLECTION_MB)
        document = json.loads(content, object_pairs_hook=lambda pairs: {key.lower(): value for key, value in pairs})
    except (ValueError, RecursionError) as error:
        raise ChpdetError(f"{path}: is not valid JSON ({error}); export it again, as UTF-8") from None
    if not isinstance(document, dict):
        raise ChpdetError(f"{path}: is not a JSON object; export it again")
    return document


def entries_of(path: Path, document: Entry, key: str, format_title: str) -> list[Entry]:
    entries = document.get(key)
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise ChpdetError(f'{path}: has no list of objects called "{key}"; export it as {format_title} again')
    return entries


def read_lines(path: Path) -> list[tuple[str, list[str]]]:
    """The place and the fields of every line that holds any."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ChpdetError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    lines = enumerate(text.splitlines(), start=1)
    return [(f"line {index}", line.split()) for index, line in lines if line.strip()]


def read_xml(path: Path, root_tag: str, max_mb: int = MAX_FILE_MB) -> etree._Element:
    """The root element, with every tag in lower case and free of its namespace."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(read_bytes(path, max_mb).lstrip(), parser)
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


def stated_size(width_text: object, height_text: object) -> Size | None:
    """The image size that a label file claims. It is optional, and tools write 0 for unknown."""
    try:
        width, height = (round(number(str(text), "a size")) for text in (width_text, height_text))
    except BadField:
        return None
    return (width, height) if width and height else None
