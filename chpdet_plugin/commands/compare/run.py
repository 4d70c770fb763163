"""`chpdet compare`: tables and plots for several trained models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from chpdet_plugin import drawing
from chpdet_plugin.commands.compare import remarks
from chpdet_plugin.commands.compare.rows import Row, ScoredRun, by_recipe, pooled_curves
from chpdet_plugin.commands.compare.tables import write_tables
from chpdet_plugin.engine.idle_settings import values_named
from chpdet_plugin.engine.learning_curve import COLUMNS, cells_of
from chpdet_plugin.engine.memory import keep_freed_memory
from chpdet_plugin.engine.runs import Run, find_runs, median_latency_ms
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation import plots
from chpdet_plugin.evaluation.pictures import draw_result
from chpdet_plugin.evaluation.scores import Scores, simplified
from chpdet_plugin.files import write_csv
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.raster import RasterScene

TIMED_TILE_PX = 512
TIMED_ROUNDS = 3
SCENES_DRAWN = 4


def compare(arguments: Sequence[str], out: Path, options: Sequence[str] = (), tolerances: Sequence[float] = ()) -> str:
    """Write the tables and plots, and return the Markdown."""
    keep_freed_memory()
    runs = _load_runs(arguments, options)
    first = next(iter(runs.values()))
    metric = first.cfg.get("test_evaluator")
    merge_classes, zero_angles = (any(values_named(key, metric)) for key in ("merge_classes", "zero_angles"))
    classes = ["all"] if merge_classes else first.classes
    groups, rows = by_recipe(runs), {}
    for name, run in runs.items():
        if tolerances and not run.settings.class_lengths_m:
            raise ChpdetError(f"{name}: has no class lengths to sweep a prior with; set scene.class_lengths_m")
    first_runs = {name: runs[name] for name in groups}
    times_ms = _times_ms(first_runs, _timed_tile(first))
    for name, run in first_runs.items():
        group = groups[name]
        variants = {f"{name} r={r:g}": replace(run.settings, length_tolerance=r or None) for r in tolerances}
        candidates = {seed_name: seed.candidates(out / "predictions") for seed_name, seed in group.items()}
        for label, settings in (variants or {name: run.settings}).items():
            rows[label] = Row([], times_ms[name])
            for seed_name, seed in group.items():
                results = seed.results(candidates[seed_name], settings)
                scores = Scores([simplified(result, merge_classes, zero_angles) for result in results], len(classes))
                rows[label].seeds.append(ScoredRun(seed_name, seed, results, scores))

    _draw(rows, out)
    _write_learning_curves(groups, out)
    diagnostics = ", classes merged" * merge_classes + ", angles zeroed" * zero_angles
    paragraphs = [
        *(caveat for name, run in runs.items() for caveat in remarks.caveats(name, run)),
        *remarks.unpooled_seeds(first_runs),
        remarks.method(first, diagnostics, TIMED_TILE_PX),
    ]
    return write_tables(rows, classes, "\n\n".join(paragraphs), out)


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


def _times_ms(runs: dict[str, Run], tile: Pixels) -> dict[str, dict[str, float]]:
    """The models take turns, so that a passing load on the machine does not fall on one alone."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for _, (name, run) in product(range(TIMED_ROUNDS), runs.items()):
        times[name].append((median_latency_ms(run.model, tile, run.settings.score_floor), run.scene_ms()))
    return {name: dict(zip(("latency ms", "scene ms"), np.median(times[name], axis=0), strict=True)) for name in runs}


def _timed_tile(run: Run) -> Pixels:
    """Real pixels, since the time after the network depends on what is found."""
    with RasterScene(run.samples[0].img_path) as scene:
        pixels = scene.read(scene.scaled_size(run.settings.scale))[:TIMED_TILE_PX, :TIMED_TILE_PX]
    return np.pad(pixels, [(0, TIMED_TILE_PX - side) for side in pixels.shape[:2]] + [(0, 0)], "symmetric")


def _write_learning_curves(models: dict[str, dict[str, Run]], out: Path) -> None:
    """By model and not by row: they were scored in training, which no sweep of the length prior reaches."""
    points = (
        [model, name, run.seed, *cells_of(point)]
        for model, group in models.items()
        for name, run in group.items()
        for point in run.curve
    )
    write_csv(out / "learning_curves.csv", ["model", "run", "seed", *COLUMNS], points)
    curves = {model: columns for model, group in models.items() if (columns := pooled_curves(group.values()))}
    plots.plot_learning_curves(out / "learning_curves.png", curves)


def _draw(rows: dict[str, Row], out: Path) -> None:
    """Each row's first run."""
    scores = {name: row.first.scores for name, row in rows.items()}
    plots.plot_precision_recall(out / "precision_recall.png", scores)
    plots.plot_heading_errors(out / "heading_errors.png", scores)
    _draw_scenes({name: row.first for name, row in rows.items()}, out / "scenes.jpg")


def _draw_scenes(rows: dict[str, ScoredRun], path: Path) -> None:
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
