"""What a reader must know besides the comparison's figures."""

from collections.abc import Iterator, Mapping

import torch
from mmengine.device import get_device

from chpdet_plugin.datasets.wrappers import leaf_datasets
from chpdet_plugin.engine.runs import Run


def caveats(name: str, run: Run) -> Iterator[str]:
    """What may put a run's score too high or too low."""
    if count := run.images_trained_on():
        yield f"**The config of {name} trains on {count} of these images, which flatters it.**"
    elif count is None:
        yield f"The training images of {name} were not found, so whether it trained on these is not known."
    if run.steps and run.planned_steps and run.steps < run.planned_steps:
        yield f"**{name} is unfinished: its checkpoint is of step {run.steps:,} of {run.planned_steps:,}.**"


def unpooled_seeds(first_runs: Mapping[str, Run]) -> Iterator[str]:
    """On each run that looks like another seed of an earlier row's model: what keeps it from the likest of those."""
    earlier: dict[str, Run] = {}
    for name, run in first_runs.items():
        differences = {other: keys for other, seed in earlier.items() if (keys := _kept_apart_by(seed, run))}
        if differences:
            likest = min(differences, key=lambda other: len(differences[other]))
            yield f"{likest} and {name} are not pooled, as they differ in {', '.join(differences[likest])}."
        earlier[name] = run


def _kept_apart_by(first: Run, second: Run) -> list[str]:
    """The settings in which two seeds of one model differ. Empty for any other pair."""
    if not (first.recipe and second.recipe) or first.seed == second.seed:
        return []
    keys = sorted(key for key in first.recipe | second.recipe if first.recipe.get(key) != second.recipe.get(key))
    return [] if any(key.startswith("model.") and not key.startswith("model.test_cfg") for key in keys) else keys


def method(run: Run, diagnostics: str, tile_px: int) -> str:
    splits = " and ".join(sorted({repr(leaf.split) for leaf in leaf_datasets(run.dataset)}))
    device = torch.cuda.get_device_name() if get_device() == "cuda" else f"{torch.get_num_threads()} CPU thread(s)"
    return (
        f"Scored on {len(run.samples)} images of split {splits}{diagnostics}. Latency is for one {tile_px} px tile, "
        f"and scene ms for the test image of median size, from its file to its ships; both in PyTorch on {device}."
    )
