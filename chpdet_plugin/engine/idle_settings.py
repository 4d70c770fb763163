"""Finds a top-level setting of a config that has no effect: a variable that was set too late, or a misspelt name."""

import ast
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from difflib import get_close_matches
from io import StringIO
from pathlib import Path
from typing import Any

from mmengine.config import Config

from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.files import is_file

# What MMEngine's runner, MMRotate's scripts and we read.
SECTIONS = (
    *("model", "model_wrapper_cfg", "find_unused_parameters", "sync_bn", "compile"),
    *("activation_checkpointing", "efficient_conv_bn_eval", "tta_model", "tta_pipeline", "train_cfg"),
    *(f"{role}_{part}" for role in ("val", "test") for part in ("cfg", "evaluator", "dataloader")),
    *("train_dataloader", "optim_wrapper", "param_scheduler", "auto_scale_lr", "default_hooks", "custom_hooks"),
    *("work_dir", "load_from", "resume", "launcher", "env_cfg", "log_processor", "log_level", "visualizer"),
    *("default_scope", "randomness", "experiment_name", "runner_type", "custom_imports"),
    *("scene", "needs_compiled_ops", "share_batch"),
)
USUAL_VARIABLES = ("data_root", "scale", "classes", "gsd_m")


def places_of(key: str, tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted path and the value of everything stored under `key`, at any depth of a config."""
    branches = tree.items() if isinstance(tree, Mapping) else enumerate(tree) if isinstance(tree, list | tuple) else ()
    for name, branch in branches:
        if name == key:
            yield f"{path}{name}", branch
        yield from places_of(key, branch, f"{path}{name}.")


def values_named(key: str, tree: Any) -> Iterator[Any]:
    return (value for _, value in places_of(key, tree))


def as_in_file(cfg: Config) -> Config:
    if not (getattr(cfg, "filename", None) and is_file(cfg.filename)):
        return cfg
    with redirect_stdout(StringIO()):  # MMEngine prints each variable that it substitutes
        return Config.fromfile(cfg.filename, import_custom_modules=False)


def require_no_idle_setting(cfg: Config) -> None:
    """A config's variables act as its file is read, so a child or the command line sets them in vain."""
    extra = [name for name in cfg if name not in SECTIONS and not name.startswith(("_", "backend_args"))]
    if not extra or (written := as_in_file(cfg)) is cfg:
        return
    unread, sections = _unread_names(Path(cfg.filename)), {name: cfg[name] for name in SECTIONS if name in cfg}
    for name in extra:
        was_read = name not in unread and name in written and cfg[name] == written[name]
        if was_read and not ("launcher" in written and name in USUAL_VARIABLES):
            continue
        places = _places_for(name, sections)
        if cfg[name] in places.values():
            continue
        shown = f"{name}={cfg[name]}" if len(str(cfg[name])) < 80 else name
        meant = list(places)[:6] or get_close_matches(name, SECTIONS)
        meant = [f"each dataloader's dataset.{name}"] if name in ("metainfo", "classes") and not places else meant
        remedy = (
            f"set {', '.join(meant)} instead" if meant else f"delete it, or if your own code reads it, call it _{name}"
        )
        if not was_read:
            raise ChpdetError(f"{shown} has no effect, as nothing reads it; {remedy}")
        if places:  # a work folder's copy, in which the key may have been overridden on purpose
            warnings.warn(f"{cfg.filename}: {shown} has no effect; {remedy}", ChpdetWarning, stacklevel=2)


def _places_for(name: str, sections: dict[str, Any]) -> dict[str, Any]:
    """The keys that a variable such as `scale`, `test_split` or `dataset_type` is likely meant for."""
    role, _, key = name.partition("_")
    if places := dict(places_of(name, sections)):
        return places
    if role == "dataset":
        return {place: value for place, value in places_of(key, sections) if place.endswith(f"dataset.{key}")}
    return {place: value for place, value in places_of(key, sections) if place.startswith(f"{role}_")}


def _unread_names(path: Path) -> set[str]:
    """The names that a file with bases sets and never uses. One without bases may be a dump of a whole run."""
    nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" and is_file(path) else []
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    listed = [node.value for node in assignments if getattr(node.targets[0], "id", "") == "_base_"]
    if not listed:
        return set()
    bases = [node.value for node in ast.walk(listed[0]) if isinstance(node, ast.Constant)]
    targets = [part for node in assignments for target in node.targets for part in getattr(target, "elts", [target])]
    stored = {target.id for target in targets if isinstance(target, ast.Name)}
    stored |= {
        one.attr for one in targets if isinstance(one, ast.Attribute) and getattr(one.value, "id", "") == "_base_"
    }
    reads = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    read_here, read_from_base = ({getattr(node, field, "") for node in reads} for field in ("id", "attr"))
    inherited = {name for base in bases for name in _unread_names(path.parent / str(base))}
    return (stored - read_here) | (inherited - stored - read_from_base)
