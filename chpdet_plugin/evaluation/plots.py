"""Charts for `chpdet check`, `score` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from chpdet_plugin.evaluation.breakdown import threshold_curves
from chpdet_plugin.evaluation.matching import BOW_TOLERANCE_DEG
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.files import whole_file
from chpdet_plugin.geometry import Array


@contextmanager
def _figure(path: Path, size: tuple[float, float] = (8, 4.5)) -> Iterator[Figure]:
    with matplotlib.rc_context({"text.parse_math": False}):  # names are text, whatever they hold
        figure = Figure(size, dpi=120, layout="constrained")
        yield figure
        with whole_file(path) as scratch:
            figure.savefig(scratch, format="png")


def plot_class_counts(path: Path, classes: Sequence[str], counts: Mapping[str, Array]) -> None:
    """`counts` holds each split's objects per class."""
    with _figure(path, (8, 1.5 + 0.25 * len(classes) * len(counts))) as figure:
        axes, height = figure.subplots(), 0.8 / len(counts)
        for index, (split, values) in enumerate(counts.items()):
            axes.bar_label(axes.barh(np.arange(len(classes)) + index * height, values, height, label=split))
        axes.set_yticks(np.arange(len(classes)) + 0.4 - height / 2, classes)
        axes.set_xlabel("objects")
        axes.invert_yaxis()
        figure.legend(loc="outside right upper")


def plot_heading_rose(path: Path, headings_deg: Array, without_bow: int) -> None:
    with _figure(path, (5, 5)) as figure:
        axes: Any = figure.add_subplot(projection="polar")
        axes.set_theta_zero_location("N")
        axes.set_theta_direction(-1)
        axes.hist(np.radians(headings_deg), np.linspace(0, 2 * np.pi, 25), edgecolor="white")
        axes.set_title(f"{len(headings_deg)} headings; {without_bow} objects without a bow")


def plot_precision_recall(path: Path, runs: Mapping[str, Scores]) -> None:
    with _figure(path, (11, 4.5)) as figure:
        for axes, iou in zip(figure.subplots(1, 2), (50, 75), strict=True):
            for (name, scores), style in zip(runs.items(), _line_styles(), strict=False):
                precision, recall = scores.precision_recall(None, iou)
                axes.plot(recall, precision, label=name if iou == 50 else None, **style)
            axes.set(title=f"IoU {iou / 100}", xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(loc="outside right upper")


def plot_learning_curves(path: Path, runs: Mapping[str, Mapping[str, Array]]) -> None:
    """Each run's columns are (seeds, points). A line is the seeds' mean, and its band their range."""
    panels = (
        ("crops", "mAP50_voc12"),
        ("minutes", "mAP50_voc12"),
        ("minutes", "mAP75_voc12"),
        ("minutes", "bow_accuracy"),
    )
    titles = dict(mAP50_voc12="mAP50, VOC12", mAP75_voc12="mAP75, VOC12", bow_accuracy="bow accuracy")
    with _figure(path, (12, 8)) as figure:
        for axes, (work, score) in zip(figure.subplots(2, 2).flat, panels, strict=True):
            for (name, columns), style in zip(runs.items(), _line_styles(), strict=False):
                done, scores = columns[work].mean(axis=0), columns[score]
                axes.plot(done, scores.mean(axis=0), marker=".", label=name, **style)
                axes.fill_between(done, scores.min(axis=0), scores.max(axis=0), color=style["color"], alpha=0.2, lw=0)
            axes.set(xlabel=f"{work} trained", ylabel=titles[score])
            axes.set_xlim(left=0)
            axes.locator_params(axis="x", nbins=6)  # counts of crops are long
            axes.grid(alpha=0.3)
        if runs:
            figure.legend(axes.lines, list(runs), loc="outside right upper")
        else:
            figure.suptitle("No run here has a learning curve; it is kept in the work folder at each validation")


def _line_styles() -> Iterator[dict[str, Any]]:
    """Matplotlib's ten colours, then the same with other dashes."""
    for dashes in cycle(("-", "--", ":")):
        yield from (dict(color=f"C{index}", linestyle=dashes) for index in range(10))


def plot_one_model(path: Path, scores: Scores, score_thr: float, by_length: Mapping[str, Mapping[str, float]]) -> None:
    with _figure(path, (14, 4.5)) as figure:
        curves, thresholds, lengths = figure.subplots(1, 3)
        for iou in (30, 50, 75):
            precision, recall = scores.precision_recall(None, iou)
            curves.plot(100 * recall, 100 * precision, label=f"IoU {iou / 100}")
        curves.set(xlabel="recall, %", ylabel="precision, %", xlim=(0, 100))
        levels, *shares = threshold_curves(scores)
        for name, share in zip(("precision", "recall", "F1"), shares, strict=True):
            thresholds.plot(levels, share, label=name)
        thresholds.axvline(score_thr, color="grey", linestyle=":", label="used")
        thresholds.set(xlabel="score threshold", ylabel="%, at IoU 0.5", xlim=(0, 1))
        places = np.arange(len(by_length))
        for shift, name in ((-0.2, "precision"), (0.2, "recall")):
            lengths.bar(places + shift, [band[name] for band in by_length.values()], 0.4, label=name)
        lengths.set_xticks(places, [name.replace(" ", "\n", 1) for name in by_length])
        lengths.set(xlabel="length, px", ylabel=f"%, at a score of {score_thr:g}")
        for axes in (curves, thresholds, lengths):
            axes.set_ylim(0, 102)
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, columnspacing=0.8)


def plot_heading_errors(path: Path, runs: Mapping[str, Scores]) -> None:
    """The first bin holds the right bows."""
    errors = {name: found for name, scores in runs.items() if len(found := scores.heading_errors())}
    with _figure(path) as figure:
        axes = figure.subplots()
        axes.set(xlabel="heading error, degrees", ylabel="ships found")
        if errors:
            axes.hist(list(errors.values()), list(range(0, 181, BOW_TOLERANCE_DEG)), label=list(errors))
            axes.legend()
        else:
            axes.set_title("No model here predicts a heading that can be judged")
