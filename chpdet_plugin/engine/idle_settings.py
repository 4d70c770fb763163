"""Finds a top-level setting of a config that has no effect: a variable that was set too late, or a misspelt name."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from difflib import get_close_matches
from io import StringIO
from pathlib import Path
from typing import Any

from mmengine.config import Config

from chpdet_plugin.errors import ChpdetError

# What MMEngine's runner, MMRotate's scripts and we read.
SECTIONS = (
    *("model", "data_preprocessor", "model_wrapper_cfg", "find_unused_parameters", "sync_bn", "compile"),
    *("activation_checkpointing", "efficient_conv_bn_eval", "tta_model", "tta_pipeline", "train_cfg"),
    *(f"{role}_{part}" for role in ("val", "test") for part in ("cfg", "evaluator", "dataloader")),
    *("train_dataloader", "optim_wrapper", "param_scheduler", "auto_scale_lr", "default_hooks", "custom_hooks"),
    *("work_dir", "load_from", "resume", "launcher", "env_cfg", "log_processor", "log_level", "visualizer"),
    *("default_scope", "randomness", "experiment_name", "runner_type", "custom_imports"),
    *("scene", "needs_compiled_ops", "share_batch"),
)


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
    if not (getattr(cfg, "filename", None) and Path(cfg.filename).is_file()):
        return cfg
    with redirect_stdout(StringIO()):  # MMEngine prints each variable that it substitutes
        return Config.fromfile(cfg.filename, import_custom_modules=False)


def require_no_idle_setting(cfg: Config) -> None:
    """A config's variables act as its file is read, so a child or the command line sets them in vain."""
    extra = [name for name in cfg if name not in SECTIONS and not name.startswith("_")]
    if not extra or (written := as_in_file(cfg)) is cfg:
        return
    unread, sections = _unread_names(Path(cfg.filename)), {name: cfg[name] for name in SECTIONS if name in cfg}
    for name in extra:
        if name not in unread and name in written and cfg[name] == written[name]:
            continue
        key = name.removeprefix("train_").removeprefix("val_").removeprefix("test_").removeprefix("dataset_")
        places = dict(places_of(name, sections)) or dict(places_of(key, sections))
        if cfg[name] not in places.values() or key == "split":
            shown = f"{name}={cfg[name]}" if len(str(cfg[name])) < 80 else name
            meant = list(places)[:6] or get_close_matches(name, SECTIONS)
            remedy = (
                f"set {', '.join(meant)} instead"
                if meant
                else f"delete it, or if your own code reads it, call it _{name}"
            )
            raise ChpdetError(f"{shown} has no effect, as nothing reads it; {remedy}")


def _unread_names(path: Path) -> set[str]:
    """The names that a file with bases sets and never uses. One without bases may be a dump of a whole run."""
    nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" and path.is_file() else []
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    listed = [node.value for node in assignments if getattr(node.targets[0], "id", "") == "_base_"]
    if not listed:
        return set()
    bases = [node.value for node in ast.walk(listed[0]) if isinstance(node, ast.Constant)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    stored, loaded = ({name.id for name in names if isinstance(name.ctx, kind)} for kind in (ast.Store, ast.Load))
    inherited = {name for base in bases for name in _unread_names(path.parent / str(base))} - stored
    return (stored - loaded) | (inherited - {node.attr for node in nodes if isinstance(node, ast.Attribute)})
