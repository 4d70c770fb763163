"""What `chpdet score` prints and writes."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chpdet_plugin import drawing
from chpdet_plugin.evaluation import plots
from chpdet_plugin.evaluation.breakdown import Breakdown, Mistake, threshold_curves
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.report import class_table, markdown_table
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.files import write_csv, write_text
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.sheets import CloseUp, draw_sheet

MISTAKES_DRAWN = 18  # of each kind
HEADLINES = dict(
    mAP50_voc12="AP50", mAP75_voc12="AP75", mAP50_95_voc12="AP50:95", mAP30_voc12="AP30", bow_accuracy="bow %"
)


def write_results(
    out: Path, results: dict[Path, SceneResult], classes: Sequence[str], described: dict[str, Any]
) -> str:
    scenes, score_thr = list(results.values()), described["score_thr"]
    scores = Scores(scenes, len(classes))
    breakdown = Breakdown(scenes, scores, score_thr)
    figures = described | (scores.summary() if scores.truth_counts.any() else {}) | breakdown.figures()
    figures["by_length_px"] = by_length = breakdown.by_length()
    levels, precision, recall, f1 = threshold_curves(scores)
    if f1.any():
        best = f1.argmax()
        figures.update(
            best_score_thr=levels[best], best_f1=f1[best], best_precision=precision[best], best_recall=recall[best]
        )
    report = _report(figures) + f"\n\n{class_table(scores, classes)}" * (len(classes) > 1)
    write_text(out / "scores.json", json.dumps(_without_nan(figures), indent=2, ensure_ascii=False) + "\n")
    plots.plot_one_model(out / "curves.png", scores, score_thr, by_length)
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

    split = f" of split {figures['split']!r}" if figures["split"] else ""
    lines = [f"{figures['images']} image(s){split}, labelled in {figures['label_format']}."]
    lines.append(f"Labels that count: {counted('counted_names')}.")
    if figures["background_names"]:
        lines.append(f"Taken for background: {counted('background_names')}.")
    if figures["ignored_labels"]:
        lines.append(f"{figures['ignored_labels']} are difficult or too short, and count neither way.")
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
