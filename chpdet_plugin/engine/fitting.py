"""Which weights of a checkpoint go where in a model, when either may have several networks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import BUNDLED_NAME
from chpdet_plugin.models.tile_model import networks_of

Weights = Mapping[str, Tensor]


def read_for_model(path: str | Path, model: nn.Module) -> dict[str, Any]:
    """A checkpoint, with its weights under the model's names. "bundled" is the packaged one that fits best."""
    choices = ["bundled:hrsc", "bundled:vessels"] if str(path) == BUNDLED_NAME else [path]
    checkpoints = [read_checkpoint(choice) for choice in choices]
    own = model.state_dict()
    for checkpoint in checkpoints:
        readings = _readings(checkpoint["state_dict"], model)
        checkpoint["state_dict"] = max(readings, key=lambda weights: _fit(weights, own))
    return max(checkpoints, key=lambda checkpoint: _fit(checkpoint["state_dict"], own))


def _readings(weights: Weights, model: nn.Module) -> list[Weights]:
    """The weights as they are, each of their networks alone, and all of them as each of the model's networks."""
    names = sorted({key.split(".")[1] for key in weights if key.startswith("networks.")})
    parts = [_under(_prefix(name), weights) for name in names]
    placed = [{_prefix(name) + key: value for key, value in weights.items()} for name in networks_of(model) if name]
    return [weights, *parts, *placed]


def _prefix(network: str) -> str:
    return f"networks.{network}." if network else ""


def _under(prefix: str, weights: Weights) -> Weights:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def _share_given(weights: Weights, own: Weights) -> float:
    given = sum(value.numel() for key, value in own.items() if getattr(weights.get(key), "shape", 0) == value.shape)
    return given / max(sum(value.numel() for value in own.values()), 1)


def _fit(weights: Weights, own: Weights) -> tuple[float, int]:
    return _share_given(weights, own), -len(weights)


def prepare_backbones(model: nn.Module, weights: Weights, path: str | Path) -> None:
    """Refuse a start that leaves a backbone random, and skip the download of one that it would overwrite."""
    addressed = {name: part for name in networks_of(model) if (part := _under(_prefix(name), weights))}
    if not addressed:
        raise ChpdetError(f"{path}: shares no weights with this model; check load_from")
    for name, part in addressed.items():
        network = networks_of(model)[name]
        backbone = network.backbone
        share = _share_given(_under("backbone.", part), backbone.state_dict())
        has_own_start = getattr(backbone, "pretrained", None) or getattr(backbone, "init_cfg", None)
        rest = {key: value for key, value in network.state_dict().items() if not key.startswith("backbone.")}
        if share < 0.5 and not (has_own_start and _share_given(part, rest) >= 0.25):
            raise ChpdetError(
                f"{path}: holds only {share:.0%} of this model's backbone, so it is no start for it; "
                "give a checkpoint of the same model, or set load_from=None"
            )
        if share == 1 and hasattr(backbone, "pretrained"):
            backbone.pretrained = False
