"""A row of the comparison: one model, trained with one seed or several."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from chpdet_plugin.engine.learning_curve import COLUMNS
from chpdet_plugin.engine.runs import Run
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.geometry import Array


@dataclass
class ScoredRun:
    name: str
    run: Run
    results: list[SceneResult]
    scores: Scores


@dataclass
class Row:
    seeds: list[ScoredRun]
    times_ms: dict[str, float]

    @property
    def first(self) -> ScoredRun:
        return self.seeds[0]

    def each(self, figure: Callable[[Scores], float | Array]) -> Array:
        """A figure of each seed, along the first axis."""
        return np.array([figure(seed.scores) for seed in self.seeds])


def pooled_curves(runs: Iterable[Run]) -> dict[str, Array]:
    """Each column of the learning curves as (seeds, points), at the steps where all that have one were scored."""
    curves = [run.curve for run in runs if run.curve]
    if not curves:
        return {}
    steps = set.intersection(*({point["steps"] for point in curve} for curve in curves))
    return {
        name: np.array([[point[name] for point in curve if point["steps"] in steps] for curve in curves])
        for name in COLUMNS
    }


def by_recipe(runs: Mapping[str, Run]) -> dict[str, dict[str, Run]]:
    """The runs in groups that differ only in their seed, each under its first run's name.

    A second run with the same seed is no new evidence, so it starts another group.
    """
    groups: dict[str, dict[str, Run]] = {}
    for name, run in runs.items():
        for group in groups.values():
            if run.recipe and all(run.recipe == other.recipe and run.seed != other.seed for other in group.values()):
                group[name] = run
                break
        else:
            groups[name] = {name: run}
    return groups
