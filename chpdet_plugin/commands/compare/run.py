"""`chpdet compare`: one table and its plots for several trained models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from mmengine.device import get_device

from chpdet_plugin import drawing
from chpdet_plugin.datasets.wrappers import leaf_datasets
from chpdet_plugin.engine.idle_settings import values_named
from chpdet_plugin.engine.memory import keep_freed_memory
from chpdet_plugin.engine.runs import Run, find_runs, median_latency_ms
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation import plots
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.pictures import draw_result
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.evaluation.scores import REPORTED_IOUS, Scores, simplified
from chpdet_plugin.files import write_csv, write_text
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.raster import RasterScene

RESAMPLES = 500
TIMED_TILE_PX = 512
SCENES_DRAWN = 4


@dataclass
class Row:
    run: Run
    results: list[SceneResult]
    scores: Scores
    times_ms: dict[str, float]


def compare(arguments: Sequence[str], out: Path, options: Sequence[str] = (), tolerances: Sequence[float] = ()) -> str:
    """Write the tables and plots, and return the Markdown."""
    keep_freed_memory()
    runs = _load_runs(arguments, options)
    first = next(iter(runs.values()))
    metric = first.cfg.get("test_evaluator")
    merge_classes, zero_angles = (any(values_named(key, metric)) for key in ("merge_classes", "zero_angles"))
    classes = ["all"] if merge_classes else first.classes
    tile, rows = _timed_tile(first), {}
    for name, run in runs.items():
        variants = {f"{name} r={r:g}": replace(run.settings, length_tolerance=r or None) for r in tolerances}
        if variants and not run.settings.class_lengths_m:
            raise ChpdetError(f"{name}: has no class lengths to sweep a prior with; set scene.class_lengths_m")
        candidates = run.candidates(out / "predictions")
        times_ms = {
            "latency ms": median_latency_ms(run.model, tile, run.settings.score_floor),
            "scene ms": run.scene_ms(),
        }
        for label, settings in (variants or {name: run.settings}).items():
            results = run.results(candidates, settings)
            scores = Scores([simplified(result, merge_classes, zero_angles) for result in results], len(classes))
            rows[label] = Row(run, results, scores, times_ms)

    all_scores = {name: row.scores for name, row in rows.items()}
    plots.plot_precision_recall(out / "precision_recall.png", all_scores)
    plots.plot_heading_errors(out / "heading_errors.png", all_scores)
    _draw_scenes(rows, out / "scenes.jpg")
    diagnostics = ", classes merged" * merge_classes + ", angles zeroed" * zero_angles
    splits = " and ".join(sorted({repr(leaf.split) for leaf in leaf_datasets(first.dataset)}))
    remarks = [f"Scored on split {splits}{diagnostics}."] + [
        f"**The config of {name} trains on {count} of these images, which flatters it.**"
        for name, run in runs.items()
        if (count := run.images_trained_on())
    ]
    return _write_tables(rows, classes, " ".join(remarks), out)


def _load_runs(arguments: Sequence[str], options: Sequence[str]) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    for name, config, checkpoint in list(find_runs(arguments)):
        runs[f"{name} ({len(runs) + 1})" if name in runs else name] = Run(config, checkpoint, options)
    test_sets = {name: (run.classes, [Path(s.img_path).resolve() for s in run.samples]) for name, run in runs.items()}
    (first, reference), *others = test_sets.items()
    for name, test_set in others:
        if test_set != reference:
            raise ChpdetError(
                f"{first} and {name} are tested on different images or classes, so their scores do not compare; "
                "give both the same test_dataloader.dataset with --cfg-options"
            )
    return runs


def _timed_tile(run: Run) -> Pixels:
    """Real pixels, since the time after the network depends on what is found."""
    with RasterScene(run.samples[0].img_path) as scene:
        pixels = scene.read(scene.scaled_size(run.settings.scale))[:TIMED_TILE_PX, :TIMED_TILE_PX]
    return np.pad(pixels, [(0, TIMED_TILE_PX - side) for side in pixels.shape[:2]] + [(0, 0)], "symmetric")


def _write_tables(rows: dict[str, Row], classes: Sequence[str], scored_on: str, out: Path) -> str:
    scenes = len(next(iter(rows.values())).results)
    # Every model is scored on the same resampled sets, so the luck they share cancels in a difference.
    resamples = np.random.default_rng(0).multinomial(scenes, np.full(scenes, 1 / scenes), RESAMPLES).astype(float)
    maps = {name: np.array([row.scores.mean_ap(50, weights=w) for w in resamples]) for name, row in rows.items()}
    reference = next(iter(maps.values()))
    figures: list[dict[str, object]] = []
    for name, row in rows.items():
        scores = row.scores
        figures.append(
            {"mAP50": scores.mean_ap(50), "mAP50 interval": _interval(maps[name])}
            | {"gain over first": _interval(maps[name] - reference)}
            | {f"mAP{iou}": scores.mean_ap(iou) for iou in REPORTED_IOUS[1:]}
            | {"mAP50 VOC12": scores.mean_ap(50, "voc12"), "bow %": scores.bow_accuracy()}
            | {"bow interval": _interval(np.array([scores.bow_accuracy(weights=w) for w in resamples]))}
            | {"parameters M": sum(p.numel() for p in row.run.detector.parameters()) / 1e6}
            | row.times_ms
            | {"steps trained": row.run.steps or math.nan}
        )
    per_class = [
        dict(zip((f"AP50 {name}" for name in classes), r.scores.class_aps(50), strict=True)) for r in rows.values()
    ]

    flat = [_flattened(main | extra) for main, extra in zip(figures, per_class, strict=True)]
    write_csv(
        out / "compare.csv", ["model", *flat[0]], ([name, *row.values()] for name, row in zip(rows, flat, strict=True))
    )
    tables = [
        markdown_table(["model", *table[0]], [[name, *row.values()] for name, row in zip(rows, table, strict=True)])
        for table in (figures, per_class)
    ]
    device = torch.cuda.get_device_name() if get_device() == "cuda" else f"{torch.get_num_threads()} CPU thread(s)"
    note = (
        f"AP is VOC07 unless marked. Intervals hold 95 % of {RESAMPLES} resamples of the {scenes} test images; a gain "
        f"whose interval spans 0 may be noise. Latency is for one {TIMED_TILE_PX} px tile, and scene ms for the test "
        f"image of median size, from its file to its ships; both in PyTorch on {device}."
    )
    markdown = "\n\n".join([*tables, f"{scored_on} {note}"])
    write_text(out / "compare.md", markdown + "\n")
    return markdown


def _interval(values: np.ndarray) -> tuple[float, float]:
    low, high = np.nanpercentile(values, [2.5, 97.5]) if np.isfinite(values).any() else (np.nan, np.nan)
    return float(low), float(high)


def _flattened(figures: dict) -> dict[str, float | None]:
    """A number a cell, and an empty one where there is none."""
    cells = {}
    for name, value in figures.items():
        cells.update({f"{name} low": value[0], f"{name} high": value[1]} if isinstance(value, tuple) else {name: value})
    return {name: None if np.isnan(value) else round(value, 2) for name, value in cells.items()}


def _draw_scenes(rows: dict[str, Row], path: Path) -> None:
    """The busiest scenes down, the models across."""
    counts = [len(result.truth) for result in next(iter(rows.values())).results]
    pictures = []
    for index in np.argsort(counts)[::-1][:SCENES_DRAWN]:
        for name, row in rows.items():
            run = row.run
            picture = draw_result(
                run.samples[index].img_path, row.results[index], run.classes, run.settings.score_thr, 640
            )
            drawing.draw_legend(picture, {name: drawing.WHITE}, line=1)
            pictures.append(picture)
    drawing.save_picture(drawing.contact_sheet(pictures, columns=len(rows)), path)
