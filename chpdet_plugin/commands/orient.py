"""`chpdet orient`: a copy of a labelled folder, with rotated boxes for its upright ones."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.cores import map_on_cores, usable_cores, workers_for
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import BUNDLED_NAME, bundled_file, is_file, is_present, whole_file, write_text
from chpdet_plugin.imagery.fingerprint import fingerprint
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.onnx_model import load_onnx
from chpdet_plugin.inference.orienting import orient
from chpdet_plugin.inference.search import Predict
from chpdet_plugin.labels import checks, pairing, voc
from chpdet_plugin.labels.base import LabelledObject, class_key, label_boxes
from chpdet_plugin.labels.folder import LabelledFolder
from chpdet_plugin.labels.formats import FORMATS
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.labels.scene import LabelledScene

Chooser = Callable[[geometry.Array], np.ndarray]
MADE_BY = "model-labelled by chpdet orient"
NOTICE_FILE = "MODEL-LABELLED.md"
NOTICE = """# Model-labelled

`chpdet orient` turned the upright boxes of {source} into rotated ones.
Their rotation, length, beam and bow are a model's, and were not checked. The images, the classes and the upright boxes
are that dataset's, and keep its credit and terms. The model is for research only.

An object is marked `difficult` where its axis is in doubt, and has `{bow_unknown}` where its bow is.
"""


def orient_folder(
    folder: LabelledFolder, out: Path, classes: Sequence[str], threads: int | None
) -> tuple[Counter[str], Faults]:
    """Counts of what was written, and the faults. A scene with an error is left out."""
    if out.resolve().is_relative_to(folder.root.resolve()):
        raise ChpdetError(f"{out}: lies in {folder.root}, which is never changed; choose another --out")
    if pairing.entries(out) and not is_file(out / NOTICE_FILE):
        raise ChpdetError(f"{out}: already holds other files; choose a new folder")
    scenes, faults = checks.survey(folder, decode=False)  # each is decoded in its turn
    scenes = checks.usable(scenes, faults)
    checks.require_names(classes, checks.class_counts(scenes))
    notice = NOTICE.format(source=folder.root.resolve().name, bow_unknown=voc.BOW_UNKNOWN)
    if is_file(out / NOTICE_FILE) and (out / NOTICE_FILE).read_text("utf-8") != notice:
        raise ChpdetError(f"{out}: was made from another folder; choose a new one")
    write_text(out / NOTICE_FILE, notice)
    places = _places(folder, scenes)

    cores = threads or usable_cores()
    workers = workers_for(len(scenes), cores)
    predict, _ = load_onnx(bundled_file(BUNDLED_NAME, ".onnx") or Path(), cores // workers)
    work = partial(
        _write_scene,
        {image: out / place for image, place in places.items()},
        _chooser(folder, scenes),
        set(map(class_key, classes)),
        predict,
        faults,
    )
    return sum(map_on_cores(work, scenes, "images", workers), Counter()), faults


def _places(folder: LabelledFolder, scenes: list[LabelledScene]) -> dict[Path, Path]:
    """Each image's path below the output: as it was, but in its split's folder if only a list or a file told that."""
    places = {scene.image: Path(os.path.relpath(scene.image, folder.root)) for scene in scenes}
    for split, images in reversed(folder.images_by_split.items()):
        for image in places.keys() & images:
            place = Path(os.path.relpath(image, folder.root))
            places[image] = place if pairing.split_of_folders(place.parent.parts) == split else split / place
    return places


def _chooser(folder: LabelledFolder, scenes: list[LabelledScene]) -> Chooser:
    """Tells envelopes from rotated boxes that happen to lie level."""
    share = geometry.is_upright(label_boxes(label for scene in scenes for label in scene.labels.objects)).mean()
    if folder.format.has_corners and share < 0.5:
        return lambda boxes: np.zeros(len(boxes), bool)
    bows_are_points = folder.format is FORMATS["coco"]  # elsewhere only a rotated box can have a bow
    return lambda boxes: geometry.is_upright(boxes) & ((boxes[:, 5] == 0) | bows_are_points)


def _write_scene(
    targets: dict[Path, Path],
    is_envelope: Chooser,
    classes: set[str],
    predict: Predict,
    faults: Faults,
    scene: LabelledScene,
) -> Counter[str]:
    image = targets[scene.image]
    if is_present(image.with_suffix(".xml")):  # it may have been corrected since
        return Counter(earlier=1)
    objects = [one for one in scene.labels.objects if not classes or class_key(one.name) in classes]
    rows = np.flatnonzero(is_envelope(label_boxes(objects)))
    try:
        turned = _turned(scene.image, [objects[row] for row in rows], predict)
    except ChpdetError as error:
        faults.errors.append(str(error))
        return Counter()
    for row, one in zip(rows, turned, strict=True):
        objects[row] = one
    image.parent.mkdir(parents=True, exist_ok=True)
    for ending, *_ in fingerprint(str(scene.image)):  # the image, and its georeferencing
        _share(*(path.with_name(f"{path.stem}{ending}") for path in (scene.image, image)))
    voc.write(image.with_suffix(".xml"), image.name, scene.size or (0, 0), objects, MADE_BY)
    return Counter(
        images=1,
        turned=len(turned),
        unchanged=len(objects) - len(turned),
        difficult=sum(one.difficult for one in turned),
        with_bow=sum(one.bow_known for one in turned),
    )


def _turned(image: Path, upright: list[LabelledObject], predict: Predict) -> list[LabelledObject]:
    if not upright:
        return []
    given = label_boxes(upright)
    with RasterScene(image) as scene:
        boxes, is_doubtful = orient(scene, np.hstack([given[:, :2], geometry.envelope_sizes(given)]), predict)
    # A bow that the labels give, as by a keypoint, is trusted over the model's.
    boxes[:, 4] += np.pi * given[:, 5] * (np.cos(boxes[:, 4] - given[:, 4]) < 0)
    return [
        replace(one, box=tuple(box[:5]), bow_known=one.bow_known or bool(box[5]), difficult=one.difficult or doubt)
        for one, box, doubt in zip(upright, boxes.tolist(), is_doubtful.tolist(), strict=True)
    ]


def _share(source: Path, target: Path) -> None:
    """A link where the file system has those, since a dataset can be large."""
    with suppress(OSError, ValueError):
        target.symlink_to(os.path.relpath(source.resolve(), target.parent.resolve()))
    if not is_present(target):
        with whole_file(target) as scratch:
            shutil.copy2(source, scratch)
