"""The checkpoint format: tensors and plain data only, so that loading one never runs code."""

import math
import pickle
import warnings
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook

from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.files import bundled_file, is_file
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.labels.base import name_key
from chpdet_plugin.models.detector import with_current_names

FORMAT_VERSION = 2


def plain(value: Any) -> Any:
    """`value` in types that `torch.load(weights_only=True)` accepts. Anything else becomes its text."""
    if isinstance(value, Counter):  # MultiStepLR's milestones
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return (tuple if isinstance(value, tuple) else list)(map(plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value if value is None or isinstance(value, torch.Tensor | int | float) else str(value)


class PlainCheckpointHook(Hook):
    """Runs after every other hook has had its say on a checkpoint."""

    priority = "LOWEST"

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"]["chpdet"] = dict(
            format_version=FORMAT_VERSION, model=runner.cfg.model, scene=runner.cfg.get("scene", {})
        )
        checkpoint["meta"]["dataset_meta"] = checkpoint["meta"].get("dataset_meta", {}) | dict(directed=runner.directed)
        hub = checkpoint["message_hub"]
        hub["log_scalars"] = {}  # pickled loss histories, which only smooth the first lines of the log
        hub["resumed_keys"] = dict.fromkeys(hub["runtime_info"], True)
        for key in checkpoint.keys() - {"state_dict"}:
            checkpoint[key] = plain(checkpoint[key])


def latest_checkpoint(work_dir: str | Path) -> str | None:
    """MMEngine's pointer to it is absolute, and the folder may have been moved or copied."""
    pointer = Path(work_dir, "last_checkpoint")
    if not is_file(pointer):
        return None
    stated = Path(pointer.read_text().strip())
    beside = pointer.with_name(stated.name or pointer.name)
    # CheckpointHook's `out_dir` keeps them elsewhere. A folder with a pointer of its own is another run's.
    return str(beside if is_file(beside) or is_file(stated.parent / pointer.name) else stated)


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """A checkpoint on the CPU, with `state_dict` and `meta` always present."""
    file = bundled_file(path, ".pth") or Path(path).expanduser()
    if not is_file(file):
        raise ChpdetError(f"{path}: no such checkpoint; give the path of a local .pth file")
    try:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ChpdetError(
            f"{path}: is not a checkpoint of plain tensors, and loading anything else could run code. If you "
            "trust it, load it yourself and save only its `state_dict` with torch.save"
        ) from None
    except Exception as error:  # torch's zip and legacy readers raise many kinds
        raise ChpdetError(f"{path}: is not a whole checkpoint ({error}); copy it again") from None
    if not isinstance(checkpoint, dict):
        raise ChpdetError(f"{path}: holds no weights by name; give a checkpoint from `mim train`")
    if "state_dict" not in checkpoint:
        checkpoint = {"state_dict": checkpoint}
    meta = checkpoint.setdefault("meta", {})
    meta.pop("config", None)  # MMEngine would execute this text on resuming
    if meta.get("chpdet", {}).get("format_version", 0) > FORMAT_VERSION:
        raise ChpdetError(f"{path}: was written by a newer chpdet_plugin; upgrade to open it")
    for key in checkpoint.keys() & {"state_dict", "ema_state_dict"}:
        checkpoint[key] = with_current_names(checkpoint[key])
    return checkpoint


def trained_classes(checkpoint: dict[str, Any]) -> list[str]:
    return list(checkpoint["meta"].get("dataset_meta", {}).get("classes", ()))


def directed_classes(checkpoint: dict[str, Any]) -> list[bool] | None:
    """For each class, whether it was trained with bows."""
    return checkpoint["meta"].get("dataset_meta", {}).get("directed")


def warn_of_another_scale(checkpoint: dict[str, Any], path: str | Path, settings: SceneSettings) -> None:
    """Testing at another scale can be meant, but is more often the wrong one of two like configs."""
    trained = SceneSettings.from_dict(checkpoint["meta"].get("chpdet", {}).get("scene"))
    if "chpdet" not in checkpoint["meta"] or trained.levels:
        return
    suited = trained.scale * (settings.gsd_m / trained.gsd_m if settings.gsd_m and trained.gsd_m else 1)
    if not math.isclose(settings.scale, suited, rel_tol=0.01):
        message = f"{path}: was trained for scene.scale={suited:g}, but the config has {settings.scale:g}"
        warnings.warn(message, ChpdetWarning, stacklevel=2)


def load_all_weights(
    model: torch.nn.Module, checkpoint: dict[str, Any], path: str | Path, classes: Sequence[str] | None = None
) -> None:
    """MMEngine only warns of weights that do not fit, and then scores a half-random model."""
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()[:200]
        raise ChpdetError(f"{path}: does not fit this model ({cause}); use the config it was trained with") from None
    trained = trained_classes(checkpoint)
    if classes and len(trained) > 1 and list(map(name_key, trained)) != list(map(name_key, classes)):
        raise ChpdetError(f"{path}: was trained on {trained}, not {list(classes)}; list the same classes in order")
