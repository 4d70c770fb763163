"""Checks that a config's parts agree, before any time is spent on it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mmengine.config import Config

from chpdet_plugin.bridge import OPS_MISSING, has_compiled_ops
from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.datasets.checks import resolution_fault
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.scenes.settings import SceneSettings


def values_named(key: str, tree: Any) -> Iterator[Any]:
    """Every value stored under `key`, at any depth of a config."""
    if isinstance(tree, Mapping):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from values_named(key, branch)


def require_runnable(cfg: Config) -> None:
    if cfg.get("needs_compiled_ops") and not has_compiled_ops():
        raise ChpdetError(f"{cfg.model.type} {OPS_MISSING}")
    # The shipped configs delete these variables after use, so one that is left was set too late to act.
    for role in ("train", "test"):
        split = cfg.get(f"{role}_split")
        if split is not None and split not in values_named("split", cfg.get(f"{role}_dataloader")):
            raise ChpdetError(f"{role}_split={split} has no effect here; set {role}_dataloader.dataset.split={split}")


def require_consistent(cfg: Config, dataset: Any, training: bool) -> None:
    if isinstance(dataset, ShipDataset):
        records = map(dataset.get_data_info, range(len(dataset)))
        if faults := config_faults(cfg, dataset, records, training):
            raise ChpdetError("\n".join(faults))


def config_faults(cfg: Config, dataset: Any, records: Iterable[dict[str, Any]], training: bool) -> list[str]:
    settings, classes = SceneSettings.from_dict(cfg.get("scene", {})), dataset.classes
    faults = [
        f"the model has num_classes={count}, but the dataset has {len(classes)}: {list(classes)}; "
        "make them agree, and write `classes` as a list"
        for count in set(values_named("num_classes", cfg.model)) - {len(classes)}
    ]
    if settings.length_tolerance and settings.class_lengths_m.keys().isdisjoint(classes):
        faults.append("scene.class_lengths_m names none of the classes; add them or set scene.length_tolerance=None")
    if fault := resolution_fault(records, classes, settings):
        faults.append(fault)
    crop_scales = [step.scale for step in dataset.pipeline.transforms if type(step).__name__ == "SceneCrop"]
    faults += [
        f"SceneCrop trains at scale={scale:g}, but scene.scale={settings.scale:g} is used for testing; make them agree"
        for scale in crop_scales
        if training and abs(scale / settings.scale - 1) > 0.01
    ]
    return faults
