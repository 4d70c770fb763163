"""`chpdet score`: a model on a labelled folder, with the matcher and the scores of `mim test`."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chpdet_plugin import drawing
from chpdet_plugin.api import Detector, check_options
from chpdet_plugin.cores import map_on_cores, usable_cores, workers_for
from chpdet_plugin.datasets.fgsd_classes import ABBREVIATIONS
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation import plots
from chpdet_plugin.evaluation.breakdown import Breakdown, Mistake, threshold_curves
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.report import class_table, markdown_table
from chpdet_plugin.evaluation.scores import Scores, simplified
from chpdet_plugin.files import file_digest, write_csv, write_text
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.ships import boxes_of
from chpdet_plugin.labels import base, checks
from chpdet_plugin.labels.base import class_key
from chpdet_plugin.labels.folder import LabelledFolder
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.labels.scene import LabelledScene
from chpdet_plugin.labels.upright import upright_fault
from chpdet_plugin.sheets import CloseUp, draw_sheet

FORMAT_VERSION = 1
MISTAKES_DRAWN = 18  # of each kind
HEADLINES = dict(
    mAP50_voc12="AP50", mAP75_voc12="AP75", mAP50_95_voc12="AP50:95", mAP30_voc12="AP30", bow_accuracy="bow %"
)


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
    scenes, faults = checks.survey(folder)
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
        truth, ignored = _labels(scene, label_of, options.ignore_under, folder.format.difficult_counts)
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
    return _write_results(out, results, classes, described), faults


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
    scene: LabelledScene, label_of: Callable[[str], int | None], ignore_under_px: float, difficult_counts: bool
) -> tuple[Detections, Detections]:
    """Those to find, and those that count neither way."""
    ships = [one for one in scene.labels.objects if label_of(one.name) is not None]
    labels = Detections.of(base.label_boxes(ships), np.ones(len(ships)), [label_of(one.name) or 0 for one in ships])
    is_ignored = np.array([one.difficult and not difficult_counts for one in ships], bool)
    is_ignored |= labels.boxes[:, 2] < ignore_under_px
    return labels[~is_ignored], labels[is_ignored]


def _predictions(detector: Detector, image: Path, gsd: float | None, floor: float) -> Detections:
    ships = detector.detect(image, gsd=gsd, score_thr=floor)
    labels = [list(detector.card.classes).index(ship.label) for ship in ships]
    bow_scores = [math.nan if ship.bow_score is None else ship.bow_score for ship in ships]
    return Detections.of(boxes_of(ships), [ship.score for ship in ships], labels, bow_scores)


def _write_results(
    out: Path, results: dict[Path, SceneResult], classes: Sequence[str], described: dict[str, Any]
) -> str:
    scenes, score_thr = list(results.values()), described["score_thr"]
    scores = Scores(scenes, len(classes))
    breakdown = Breakdown(scenes, scores, score_thr)
    figures = described | (scores.summary() if scores.truth_counts.any() else {}) | breakdown.figures()
    figures["by_length_px"] = breakdown.by_length()
    levels, precision, recall, f1 = threshold_curves(scores)
    if f1.any():
        best = f1.argmax()
        figures.update(
            best_score_thr=levels[best], best_f1=f1[best], best_precision=precision[best], best_recall=recall[best]
        )
    report = _report(figures) + f"\n\n{class_table(scores, classes)}" * (len(classes) > 1)
    write_text(out / "scores.json", json.dumps(_without_nan(figures), indent=2, ensure_ascii=False) + "\n")
    plots.plot_one_model(out / "curves.png", scores, score_thr, breakdown.by_length())
    _write_mistakes(out, results, breakdown, score_thr)
    return report


def _without_nan(tree: Any) -> Any:
    """JSON has no such number."""
    if isinstance(tree, dict):
        return {key: _without_nan(value) for key, value in tree.items()}
    return None if isinstance(tree, float) and math.isnan(tree) else tree


def _report(figures: dict[str, Any]) -> str:
    def counted(key: str) -> str:
        return ", ".join(f"{name} ({count})" for name, count in figures[key].items()) or "none"

    split = f" of split {figures['split']!r}" * bool(figures["split"])
    lines = [f"{figures['images']} image(s){split}, labelled in {figures['label_format']}."]
    lines += [f"Labels that count: {counted('counted_names')}."]
    lines += [f"Taken for background: {counted('background_names')}."] * bool(figures["background_names"])
    lines += [f"{figures['ignored_labels']} are difficult or too short, and count neither way."] * bool(
        figures["ignored_labels"]
    )
    if figures["ships"]:
        lines += ["", markdown_table(list(HEADLINES.values()), [[figures.get(key, math.nan) for key in HEADLINES]])]
    columns = ["ships", "found", "false_alarms", "precision", "recall"]
    rows = [[name, *map(band.get, columns)] for name, band in (figures["by_length_px"] | {"all": figures}).items()]
    lines += ["", f"At a score of {figures['score_thr']:g} and IoU 0.5:"]
    lines += [markdown_table(["length, px", *(name.replace("_", " ") for name in columns)], rows)]
    if "best_f1" in figures:
        best = "F1 is best, {best_f1:.1f}, at --score-thr {best_score_thr:g}: "
        lines += ["", (best + "precision {best_precision:.1f}, recall {best_recall:.1f}.").format(**figures)]
    return "\n".join(lines)


def _write_mistakes(out: Path, results: dict[Path, SceneResult], breakdown: Breakdown, score_thr: float) -> None:
    images = list(results)

    def close_up(mistake: Mistake) -> CloseUp:
        result = results[images[mistake.scene]]
        outlines = {
            drawing.GREEN: Detections.joined([result.truth, result.ignored]).boxes,
            drawing.YELLOW: result.predicted.boxes[result.predicted.scores >= score_thr],
            drawing.ORANGE: mistake.box[None],
        }
        rating = "" if mistake.score is None else f", score {mistake.score:.2f}, IoU {mistake.iou:.2f}"
        return CloseUp(images[mistake.scene], mistake.box, outlines, f"{mistake.box[2]:.0f} px{rating}")

    key = "in orange. Labels are green, and detections yellow."
    sections = {
        f"{len(breakdown.misses)} miss(es): the longest, {key}": breakdown.misses,
        f"{len(breakdown.false_alarms)} false alarm(s): the surest, {key}": breakdown.false_alarms,
    }
    draw_sheet(
        out / "mistakes.jpg", {title: list(map(close_up, some[:MISTAKES_DRAWN])) for title, some in sections.items()}
    )
    rows = (
        [str(images[one.scene]), one.kind, *one.box[:3].round(1), one.score, one.iou and round(one.iou, 2)]
        for one in breakdown.misses + breakdown.false_alarms
    )
    write_csv(out / "mistakes.csv", ["image", "kind", "cx_px", "cy_px", "length_px", "score", "iou"], rows)
