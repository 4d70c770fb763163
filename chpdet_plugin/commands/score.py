"""`chpdet score`: a model on a labelled folder, with the matcher and the scores of `mim test`."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chpdet_plugin.api import Detector, check_options
from chpdet_plugin.commands.score_files import write_results
from chpdet_plugin.cores import map_on_cores, usable_cores, workers_for
from chpdet_plugin.datasets.fgsd_classes import ABBREVIATIONS
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.scores import simplified
from chpdet_plugin.files import file_digest
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.ships import boxes_of
from chpdet_plugin.labels import base, checks
from chpdet_plugin.labels.base import class_key
from chpdet_plugin.labels.folder import LabelledFolder
from chpdet_plugin.labels.formats import Format
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.labels.scene import LabelledScene
from chpdet_plugin.labels.upright import upright_fault

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Options:
    model: str | None = None
    gsd: float | None = None
    classes: Sequence[str] = ()
    ignore_under: float = 0
    score_thr: float | None = None
    threads: int | None = None
    device: str | None = None


def score(folder: LabelledFolder, out: Path, options: Options) -> tuple[str, Faults]:
    """The report, and the faults. A scene with an error is left out."""
    check_options(options.gsd, options.score_thr)
    if not 0 <= options.ignore_under < math.inf:
        raise ChpdetError(f"--ignore-under is {options.ignore_under}; give a length in pixels")
    scenes, faults = checks.survey(folder, decode=False)  # each is decoded in its turn
    scenes = checks.usable(scenes, faults)
    cores = options.threads or usable_cores()
    workers = workers_for(len(scenes), cores)
    detector = Detector(options.model, cores // workers, options.device)
    out.mkdir(parents=True, exist_ok=True)  # before the search, in case it cannot be made
    names = checks.class_counts(scenes)
    label_of = _labeller(names, detector.card.classes, options.classes)
    classes = ["ship"] if options.classes and len(detector.card.classes) > 1 else list(detector.card.classes)
    score_thr = detector.card.scene.score_thr if options.score_thr is None else options.score_thr

    def search(scene: LabelledScene) -> SceneResult | None:
        try:
            predicted = _predictions(
                detector, scene.image, options.gsd, min(score_thr, detector.card.scene.score_floor)
            )
        except ChpdetError as error:
            faults.errors.append(str(error))
            return None
        truth, ignored = _labels(scene, label_of, options.ignore_under, folder.format)
        return simplified(
            SceneResult(truth, ignored, predicted, options.ignore_under),
            merge_classes=len(classes) == 1,
            zero_angles=False,
        )

    searched = zip(scenes, map_on_cores(search, scenes, "images", workers), strict=True)
    if not (results := {scene.image: result for scene, result in searched if result}):
        raise ChpdetError(f"no image could be searched:\n{checks.listed(faults.errors)}")
    if fault := upright_fault(folder.root, {image: result.truth.boxes for image, result in results.items()}):
        faults.warnings.insert(0, f"{fault}, and score that: against upright boxes, right outlines count as wrong")
    if folder.format.has_corners and not any(one.bow_known for scene in scenes for one in scene.labels.objects):
        faults.warnings.append(
            "bows are not scored; if each label's first edge is its front, give --first-edge-is-front"
        )
    described = dict(
        format_version=FORMAT_VERSION,
        folder=str(folder.root),
        split=folder.split,
        label_format=folder.format.title,
        model_sha256=file_digest(detector.path),
        gsd=options.gsd,
        ignore_under_px=options.ignore_under,
        images=len(results),
        counted_names={name: count for name, count in names.items() if label_of(name) is not None},
        background_names={name: count for name, count in names.items() if label_of(name) is None},
        ignored_labels=sum(len(result.ignored) for result in results.values()),
        errors=faults.errors,
        warnings=faults.warnings,
        score_thr=score_thr,
    )
    return write_results(out, results, classes, described), faults


def _labeller(names: Counter[str], model_classes: Sequence[str], chosen: Sequence[str]) -> Callable[[str], int | None]:
    """From a name in the labels to the model's class, or None for background."""
    checks.require_names(chosen, names)
    if chosen or len(model_classes) == 1:
        return lambda name: 0 if not chosen or class_key(name) in map(class_key, chosen) else None
    labels = {class_key(name): label for label, name in enumerate(model_classes)}
    labels = {
        name: labels[key] for name, short in ABBREVIATIONS.items() if (key := class_key(short)) in labels
    } | labels
    if unknown := [name for name in names if class_key(name) not in labels]:
        raise ChpdetError(
            f"the labels name {unknown}, but the model's classes are {list(model_classes)}; rename them, or give "
            "--classes to score those names as one class"
        )
    return lambda name: labels[class_key(name)]


def _labels(
    scene: LabelledScene, label_of: Callable[[str], int | None], ignore_under_px: float, label_format: Format
) -> tuple[Detections, Detections]:
    """Those to find, and those that count neither way."""
    ships = [one for one in scene.labels.objects if label_of(one.name) is not None]
    labels = Detections.of(base.label_boxes(ships), np.ones(len(ships)), [label_of(one.name) or 0 for one in ships])
    is_ignored = np.array([label_format.ignores(one) for one in ships], bool)
    is_ignored |= labels.boxes[:, 2] < ignore_under_px
    return labels[~is_ignored], labels[is_ignored]


def _predictions(detector: Detector, image: Path, gsd: float | None, floor: float) -> Detections:
    ships = detector.detect(image, gsd=gsd, score_thr=floor)
    labels = [list(detector.card.classes).index(ship.label) for ship in ships]
    bow_scores = [math.nan if ship.bow_score is None else ship.bow_score for ship in ships]
    return Detections.of(boxes_of(ships), [ship.score for ship in ships], labels, bow_scores)
