"""Fills in what a config may leave unsaid, before anything is built from it."""

import os
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.datasets.wrappers import leaf_datasets
from chpdet_plugin.engine.idle_settings import values_named
from chpdet_plugin.files import is_folder

DATA_FOLDER_KEY = "_data_folder"  # in a saved config: what CHPDET_DATA stood for in its paths


def complete(cfg: Config) -> None:
    loaders = {role: cfg.get(f"{role}_dataloader") for role in ("train", "val", "test")}
    leaves = {role: leaf_datasets(loader["dataset"]) for role, loader in loaders.items() if loader}
    for role in leaves.keys() - {"train"}:
        ours = [leaf for leaf in leaves[role] if issubclass(DATASETS.get(leaf["type"]) or object, ShipDataset)]
        for leaf in ours:
            leaf["test_mode"] = True
        loop = cfg.get(f"{role}_cfg")
        # Our datasets hand over whole scenes, which the loops that MMRotate's schedules name cannot search.
        if ours and loop is not None and loop.get("type") in (None, f"{role.title()}Loop"):
            loop["type"] = f"Scene{role.title()}Loop"
    datasets = [leaf for group in leaves.values() for leaf in group]
    _follow_the_data(cfg, datasets)
    if None in values_named("num_classes", cfg.model):
        _take_classes_from(datasets, cfg.model)


def data_folder() -> str:
    return os.environ.get("CHPDET_DATA", "data")


def _follow_the_data(cfg: Config, datasets: list[Any]) -> None:
    """A saved config has the paths of the machine that trained it. Those that are gone go by CHPDET_DATA again."""
    then = cfg[DATA_FOLDER_KEY] = cfg.get(DATA_FOLDER_KEY, data_folder())
    for dataset in datasets:
        root = str(dataset.get("data_root"))
        if root.startswith(f"{then}/") and not is_folder(root):
            dataset["data_root"] = data_folder() + root.removeprefix(then)
            cfg[DATA_FOLDER_KEY] = data_folder()


def _take_classes_from(datasets: list[Any], model_cfg: Any) -> None:
    """Those of the first go to the model, and to each dataset that states none."""
    with DefaultScope.overwrite_default_scope("mmrotate"):
        classes = list(DATASETS.build(dict(datasets[0], lazy_init=True, pipeline=[])).classes)
    for dataset in datasets:
        if not (dataset.get("classes") or dataset.get("metainfo")):
            dataset["classes"] = classes
    fill_num_classes(model_cfg, len(classes))


def fill_num_classes(model_cfg: Any, count: int) -> None:
    """Wherever it is None."""
    if isinstance(model_cfg, dict):
        if model_cfg.get("num_classes", count) is None:
            model_cfg["num_classes"] = count
        model_cfg = list(model_cfg.values())
    for branch in model_cfg if isinstance(model_cfg, list) else ():
        fill_num_classes(branch, count)
