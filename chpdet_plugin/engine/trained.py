"""A trained CHPDet, outside the runner."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from mmengine.config import ConfigDict
from mmrotate.registry import MODELS
from torch import nn

from chpdet_plugin.engine.checkpoint import (
    directed_classes,
    load_all_weights,
    read_checkpoint,
    trained_classes,
    warn_of_another_scale,
)
from chpdet_plugin.engine.completion import fill_num_classes
from chpdet_plugin.engine.config import blamed_on, register_everything
from chpdet_plugin.engine.fitting import read_for_model
from chpdet_plugin.engine.idle_settings import values_named
from chpdet_plugin.engine.preflight import require_known_networks
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.launch import Launch
from chpdet_plugin.inference.model_card import ModelCard
from chpdet_plugin.inference.search import Predict
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models.tile_model import max_per_tile, networks_of, tile_model

OUR_DETECTORS = ("CHPDet", "MultiLevelCHPDet")
# The registry imports and calls any dotted name, so a description from a file may use only these.
TRUSTED_TYPES = frozenset(
    {*OUR_DETECTORS, "CHPDetHead", "HullRefiner", "OIMNeck", "RotatedGaussianAssigner", "DLAUpNeck", "TopDownNeck"}
    | {"ScoutHead", "PlainBackbone", "TimmBackbone", "mmdet.HourglassNet", "mmdet.DetDataPreprocessor", "BN"}
)


def build_trained(model_cfg: Any, scene: Any, path: str | Path) -> tuple[nn.Module, ModelCard]:
    if model_cfg.get("type") not in OUR_DETECTORS:
        raise ChpdetError(f"{path}: is for a {model_cfg.get('type')}; only a CHPDet can be used here. Use `mim test`")
    model_cfg = ConfigDict(model_cfg)
    if None in values_named("num_classes", model_cfg):
        fill_num_classes(model_cfg, len(trained_classes(read_checkpoint(path))) or 1)
    with blamed_on(path):
        model = MODELS.build(model_cfg)
    checkpoint = read_for_model(path, model)
    classes = trained_classes(checkpoint)
    if not classes:
        raise ChpdetError(f"{path}: does not name its classes; give a checkpoint from `mim train` with our configs")
    load_all_weights(model, checkpoint, path)
    settings, networks = SceneSettings.from_dict(scene), networks_of(model)
    require_known_networks(settings, model_cfg)
    warn_of_another_scale(checkpoint, path, settings)
    has_bows = all(network.bbox_head.coding.directed for network in networks.values())
    directed = [known and has_bows for known in directed_classes(checkpoint) or [True] * len(classes)]
    return model.eval(), ModelCard(classes, directed, settings, max_per_tile(model), list(filter(None, networks)))


def load_for_detection(path: Path, threads: int | None = None, device: str | None = None) -> tuple[Predict, ModelCard]:
    """The model that a checkpoint describes, by default on a GPU if there is one."""
    described = read_checkpoint(path)["meta"].get("chpdet")
    if not described:
        raise ChpdetError(f"{path}: does not describe its model; run `chpdet export CONFIG {path} model.onnx`")
    if described["model"].get("type") in OUR_DETECTORS:
        _refuse_untrusted(described["model"], path)
    register_everything()
    model, card = build_trained(described["model"], described["scene"], path)
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if device and device.lower() not in devices:
        raise ChpdetError(f"this PyTorch has no device {device!r}; choose from {', '.join(devices)}")
    if threads:
        torch.set_num_threads(threads)
    if (device or devices[-1]).lower() == "cuda":
        model.to(torch.device("cuda", Launch.from_environment().local_rank % torch.cuda.device_count()))
    return tile_model(model, card.classes, card.scene).predict, card


def _refuse_untrusted(model_cfg: dict[str, Any], path: Path) -> None:
    untrusted = [name for name in values_named("type", model_cfg) if str(name) not in TRUSTED_TYPES]
    untrusted += [name for name in values_named("model_name", model_cfg) if ":" in name or not timm.is_model(name)]
    untrusted += values_named("_scope_", model_cfg)
    for arguments in values_named("timm_args", model_cfg):  # text there could name a file or a URL
        untrusted += [name for name, value in (arguments or {}).items() if np.asarray(value).dtype.kind not in "bif"]
    if untrusted:
        raise ChpdetError(
            f"{path}: asks for {untrusted[0]!r}, which is not built on a file's word; if you trust its config, "
            "run `chpdet export` with it and use the .onnx file"
        )
