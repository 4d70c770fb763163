"""The comparison's figures, as CSV and Markdown."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from chpdet_plugin.commands.compare.rows import Row
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.evaluation.scores import REPORTED_IOUS, Scores
from chpdet_plugin.files import write_csv, write_text
from chpdet_plugin.geometry import Array

RESAMPLES = 500

Figures = dict[str, float | tuple[float, float]]

SCORED: dict[str, Callable[[Scores], float]] = {
    "mAP50 VOC12": partial(Scores.mean_ap, iou=50, rule="voc12"),
    "mAP75 VOC12": partial(Scores.mean_ap, iou=75, rule="voc12"),
    "mAP50:95 VOC12": lambda scores: scores.summary()["mAP50_95_voc12"],
    "bow %": Scores.bow_accuracy,
    **{f"mAP{iou}": partial(Scores.mean_ap, iou=iou) for iou in REPORTED_IOUS},
}
TABLES = (
    (
        "seeds",
        "mAP50 VOC12",
        "seed range",
        "VOC12 gain over first",
        "mAP75 VOC12",
        "mAP50:95 VOC12",
        "bow %",
        "bow interval",
    ),
    ("mAP50", "mAP50 interval", "gain over first", *(f"mAP{iou}" for iou in REPORTED_IOUS[1:])),
    ("parameters M", "latency ms", "scene ms", "steps trained", "crops trained", "minutes trained"),
)


def write_tables(rows: Mapping[str, Row], classes: Sequence[str], remarks: str, out: Path) -> str:
    """Returns the Markdown."""
    figures, per_class = _figures(rows), [f"AP50 {name}" for name in classes]
    for name, row in rows.items():
        figures[name] |= zip(per_class, row.each(partial(Scores.class_aps, iou=50)).mean(axis=0), strict=True)
    columns = [*(column for table in TABLES for column in table), *per_class]
    flat = {name: _flattened({column: figures[name][column] for column in columns}) for name in rows}
    header = ["model", *next(iter(flat.values()))]
    write_csv(out / "compare.csv", header, ([name, *cells.values()] for name, cells in flat.items()))
    _write_runs(rows, out)

    tables = [
        markdown_table(["model", *table], [[name, *(figures[name][column] for column in table)] for name in rows])
        for table in (*TABLES, per_class)
    ]
    note = (
        "AP is VOC07 unless marked. A row of several seeds is their mean, and `seed range` their lowest and highest "
        f"VOC12 mAP50. Intervals and gains hold 95 % of {RESAMPLES} resamples of the test images; a gain that spans 0, "
        "or is within the seed range, may be luck."
    )
    markdown = "\n\n".join([*tables, f"{remarks} {note}"])
    write_text(out / "compare.md", markdown + "\n")
    return markdown


def _figures(rows: Mapping[str, Row]) -> dict[str, Figures]:
    scenes = len(next(iter(rows.values())).first.results)
    # Every model is scored on the same resampled sets, so the luck they share cancels in a difference.
    resamples = np.random.default_rng(0).multinomial(scenes, np.full(scenes, 1 / scenes), RESAMPLES).astype(float)

    def resampled(figure: Callable[..., float]) -> list[Array]:
        return [np.array([row.each(partial(figure, weights=w)).mean() for w in resamples]) for row in rows.values()]

    voc07, voc12, bows = (resampled(SCORED[name]) for name in ("mAP50", "mAP50 VOC12", "bow %"))
    figures: dict[str, Figures] = {}
    for index, (name, row) in enumerate(rows.items()):
        run, by_seed = row.first.run, row.each(SCORED["mAP50 VOC12"])
        figures[name] = {
            **{column: row.each(figure).mean() for column, figure in SCORED.items()},
            "seeds": len(row.seeds),
            "seed range": (by_seed.min(), by_seed.max()) if len(by_seed) > 1 else (math.nan, math.nan),
            "mAP50 interval": _interval(voc07[index]),
            "gain over first": _interval(voc07[index] - voc07[0]),
            "VOC12 gain over first": _interval(voc12[index] - voc12[0]),
            "bow interval": _interval(bows[index]),
            "parameters M": sum(weights.numel() for weights in run.detector.parameters()) / 1e6,
            **row.times_ms,
            "steps trained": run.steps or math.nan,
            **{f"{work} trained": _mean_at_end(row, work) for work in ("crops", "minutes")},
        }
    return figures


def _mean_at_end(row: Row, column: str) -> float:
    """Over the seeds whose learning curve reaches their checkpoint."""
    runs = (seed.run for seed in row.seeds)
    ends = [run.curve[-1][column] for run in runs if run.curve and run.curve[-1]["steps"] == run.steps]
    return float(np.mean(ends)) if ends else math.nan


def _write_runs(rows: Mapping[str, Row], out: Path) -> None:
    """What the rows pool: each run's own figures."""
    runs = [(name, seed) for name, row in rows.items() for seed in row.seeds]
    write_csv(
        out / "runs.csv",
        ["model", "run", "seed", *SCORED],
        ([name, one.name, one.run.seed, *(_cell(f(one.scores)) for f in SCORED.values())] for name, one in runs),
    )


def _interval(values: Array) -> tuple[float, float]:
    low, high = np.nanpercentile(values, [2.5, 97.5]) if np.isfinite(values).any() else (np.nan, np.nan)
    return float(low), float(high)


def _flattened(figures: Figures) -> dict[str, float | None]:
    """A number a cell."""
    cells = {}
    for name, value in figures.items():
        cells.update({f"{name} low": value[0], f"{name} high": value[1]} if isinstance(value, tuple) else {name: value})
    return {name: _cell(value) for name, value in cells.items()}


def _cell(value: float) -> float | None:
    return None if np.isnan(value) else round(value, 2)
