"""The table of label formats. `check`, `score`, `orient` and training all read through it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import coco, cvat, dota, geojson, hrsc, labelme, ucas_aod, voc, yolo
from chpdet_plugin.labels.base import LabelFile, LabelledObject, LabelSource

HEAD_BYTES = 16_384


@dataclass(frozen=True)
class Context:
    """What a label file may need to know besides its own content."""

    yolo_classes: Callable[[Path], yolo.ClassList]
    images_for: Callable[[Path], Sequence[Path]]  # those that a file of map outlines may be drawn on
    first_edge_is_front: bool


@dataclass(frozen=True)
class Format:
    title: str
    suffixes: tuple[str, ...]
    recognises: Callable[[str], bool]  # by the start and the end of a file
    sources: Callable[[Path, Context], list[LabelSource]]
    is_per_image: bool = True
    has_corners: bool = False  # whose order may or may not give a heading
    difficult_counts: bool = False
    official_files: Callable[[Path, str], list[Path] | None] = lambda root, split: None
    listed_name: Callable[[Path, str], str] = lambda root, name: name

    def ignores(self, label: LabelledObject) -> bool:
        """Whether its difficult flag makes a label count neither way, in training and in scores."""
        return label.difficult and not self.difficult_counts


def _per_image(read: Callable[[Path, Context, Size], LabelFile]) -> Callable[[Path, Context], list[LabelSource]]:
    return lambda path, context: [LabelSource(path, path.with_suffix(".png"), partial(read, path, context))]


def _root_is(tag: str) -> Callable[[str], bool]:
    def recognises(text: str) -> bool:
        root = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"<!--.*?-->", "", text, flags=re.DOTALL))
        return root is not None and root[1].lower() == tag

    return recognises


def _first_line(fits: Callable[[list[str]], bool]) -> Callable[[str], bool]:
    return lambda text: bool(text.strip()) and fits(text.strip().splitlines()[0].split())


def _has(pattern: str) -> Callable[[str], bool]:
    return lambda text: bool(re.search(pattern, text, re.IGNORECASE))


FORMATS = {
    "voc": Format("VOC XML", (".xml",), _root_is("annotation"), _per_image(lambda path, *_: voc.read(path))),
    "hrsc": Format(
        "HRSC2016 XML",
        (".xml",),
        _root_is("hrsc_image"),
        _per_image(lambda path, *_: hrsc.read(path)),
        difficult_counts=True,
        official_files=hrsc.official_files,
    ),
    "cvat": Format("CVAT XML", (".xml",), _root_is("annotations"), lambda path, _: cvat.sources(path), False),
    "yolo": Format(
        "YOLO text",
        (".txt",),
        _first_line(yolo.fits),
        _per_image(
            lambda path, given, size: yolo.read(path, given.yolo_classes(path), size, given.first_edge_is_front)
        ),
        has_corners=True,
    ),
    "dota": Format(
        "DOTA text",
        (".txt",),
        _first_line(dota.fits),
        _per_image(lambda path, given, size: dota.read(path, given.first_edge_is_front)),
        has_corners=True,
    ),
    "ucas_aod": Format(
        "UCAS-AOD text",
        (".txt",),
        _first_line(ucas_aod.fits),
        _per_image(lambda path, *_: ucas_aod.read(path)),
        listed_name=ucas_aod.listed_name,
    ),
    "geojson": Format(
        "GeoJSON",
        (".geojson", ".json"),
        _has(r'"type"\s*:\s*"Feature(Collection)?"'),
        lambda path, given: geojson.sources(path, given.images_for(path)),
        is_per_image=False,
    ),
    "labelme": Format(
        "LabelMe JSON",
        (".json",),
        _has(r'(?s)^\s*\{(?=.*"shapes"\s*:).*"(imagePath|imageHeight|points)"\s*:'),
        _per_image(lambda path, *_: labelme.read(path)),
    ),
    "coco": Format(
        "COCO JSON",
        (".json",),
        _has(r'(?s)^\s*\{(?!.*"caption"\s*:).*"(categories|file_name|category_id)"\s*:'),
        lambda path, _: coco.sources(path),
        is_per_image=False,
    ),
}
LABEL_SUFFIXES = {suffix for known in FORMATS.values() for suffix in known.suffixes}


def format_of(path: Path) -> str | None:
    """The first in the table that recognises the file; "" for an empty one."""
    try:
        with path.open("rb") as file:
            start = file.read(HEAD_BYTES)
            file.seek(max(path.stat().st_size - HEAD_BYTES, len(start)))
            content = start + file.read()
    except OSError:
        return None
    text = content.replace(b"\0", b"").decode("ascii", "ignore")  # all that tells formats apart is ASCII
    fitting = (name for name, one in FORMATS.items() if path.suffix.lower() in one.suffixes and one.recognises(text))
    return next(fitting, None) if text.strip() else ""
