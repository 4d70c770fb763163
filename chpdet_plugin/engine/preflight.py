"""Checks that a config's parts agree, before any time is spent on it."""

from collections.abc import Iterable
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from mmrotate.registry import MODELS

from chpdet_plugin.bridge import OPS_MISSING, has_compiled_ops
from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.datasets.resolution import resolution_fault
from chpdet_plugin.datasets.transforms import SceneCrop
from chpdet_plugin.datasets.wrappers import leaf_datasets, records_of
from chpdet_plugin.engine.idle_settings import require_no_idle_setting, values_named
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.settings import Level, SceneSettings
from chpdet_plugin.labels.base import class_key
from chpdet_plugin.models.detector import CHPDet


def require_runnable(cfg: Config) -> None:
    if cfg.get("needs_compiled_ops") and not has_compiled_ops():
        raise ChpdetError(f"{cfg.model.type} {OPS_MISSING}")
    require_no_idle_setting(cfg)


def require_trainable(cfg: Config) -> None:
    joins_crops = "join_crops" in values_named("type", (cfg.get("train_dataloader") or {}).get("collate_fn"))
    if joins_crops and not issubclass(MODELS.get(cfg.model.type), CHPDet):
        raise ChpdetError(f"join_crops is for a CHPDet, not a {cfg.model.type}; remove train_dataloader.collate_fn")
    if get_device() != "cpu":
        return
    if (cfg.get("optim_wrapper") or {}).get("type") == "AmpOptimWrapper":
        raise ChpdetError("mixed precision needs a GPU, and none was found; train without --amp")
    if "RotatedIoULoss" in values_named("type", cfg.model):
        raise ChpdetError("this model trains with RotatedIoULoss, which needs a GPU; on a CPU, choose another baseline")


def require_known_networks(settings: SceneSettings, model_cfg: Any) -> None:
    known = list(model_cfg.get("networks") or [None])
    if not {level.network for level in settings.levels or [Level()]} <= set(known):
        raise ChpdetError(f"each of scene.levels must have a `network` among the model's: {known}")


def require_consistent(cfg: Config, dataset: Any, training: bool) -> None:
    require_known_networks(SceneSettings.from_dict(cfg.get("scene")), cfg.model)
    ours = [leaf for leaf in leaf_datasets(dataset) if isinstance(leaf, ShipDataset)]
    if faults := [fault for leaf in ours for fault in config_faults(cfg, leaf, records_of(leaf), training)]:
        raise ChpdetError("\n".join(dict.fromkeys(faults)))
    if training and ours and not any(ship for leaf in ours for one in records_of(leaf) for ship in one["instances"]):
        raise ChpdetError("no training dataset has a labelled object; add one that has")


def require_same_classes(train: Any, val: Any) -> None:
    first, second = (list(dataset.metainfo.get("classes", ())) for dataset in (train, val))
    if len(first + second) > 2 and list(map(class_key, first)) != list(map(class_key, second)):
        raise ChpdetError(
            f"the training classes are {first}, but those of val are {second}; give both the same `classes`"
        )


def config_faults(cfg: Config, dataset: Any, records: Iterable[dict[str, Any]], training: bool) -> list[str]:
    settings, classes = SceneSettings.from_dict(cfg.get("scene")), dataset.classes
    faults = [
        f"the model has num_classes={count}, but the dataset has {len(classes)}: {list(classes)}; "
        "make them agree, and write `classes` as a list"
        for count in set(values_named("num_classes", cfg.model)) - {len(classes), None}
    ]
    if settings.length_tolerance and settings.class_lengths_m.keys().isdisjoint(classes):
        faults.append("scene.class_lengths_m names none of the classes; add them or set scene.length_tolerance=None")
    if fault := resolution_fault(records, classes, settings, dataset.gsd_m):
        faults.append(fault)
    networks = list(cfg.model.get("networks") or [None])
    for network in {crop.network or dataset.network for crop in scene_crops(dataset)} or {dataset.network}:
        if training and network not in networks:
            faults.append(f"dataset {dataset.name} has network={network!r}; choose from the model's: {networks}")
    # With levels, a model learns every scale that its crops show.
    for crop in scene_crops(dataset) if training and not settings.levels else ():
        if abs(crop.scale / settings.scale - 1) > 0.01:
            faults.append(
                f"SceneCrop trains at scale={crop.scale:g}, but testing uses scene.scale={settings.scale:g}; "
                "make them agree"
            )
        elif dataset.gsd_m and settings.gsd_m and settings.gsd_m not in (dataset.gsd_m, crop.gsd_m):
            faults.append(
                f"dataset {dataset.name} is at {dataset.gsd_m:g} m, and the model at scene.gsd_m={settings.gsd_m:g}; "
                f"give its SceneCrop gsd_m={settings.gsd_m:g}, so that it is resampled"
            )
    return faults


def scene_crops(dataset: ShipDataset) -> list[SceneCrop]:
    """Also those inside wrappers such as `RandomChoice`."""

    def within(step: Any) -> list[SceneCrop]:
        inner = step if isinstance(step, list) else getattr(step, "transforms", [])
        parts = inner if isinstance(inner, list) else [inner]
        return [step] if isinstance(step, SceneCrop) else [crop for part in parts for crop in within(part)]

    return within(dataset.pipeline)
