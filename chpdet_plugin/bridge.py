"""Lets `mim train mmrotate` start after a plain pip install.

MMRotate's scripts import `mmcv._ext` before they read any config, and mim looks for a distribution named
`mmrotate`, which the maintained fork is not. A `.pth` file appends one finder that answers both. It is last
in line, so a real `mmcv._ext` or `mmrotate` wins, and it imports this module only when one of the two is asked for.
"""

import os
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution, PackageNotFoundError, distributions, version
from importlib.util import find_spec, spec_from_file_location, spec_from_loader
from types import ModuleType

OPS_MODULE = "mmcv._ext"
OPS_MISSING = "needs MMCV's compiled ops. Run `chpdet build-ops` once, then try again."


def built_ops_path() -> str:
    """Where `chpdet build-ops` keeps the library for this Python, torch and MMCV, with or without a GPU."""
    import torch

    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    build = f"{sys.implementation.cache_tag}-torch{version('torch')}-mmcv{version('onedl-mmcv')}"
    return os.path.join(cache, "chpdet", "ops", build + "-cuda" * torch.cuda.is_available(), "_ext.so")


def has_compiled_ops() -> bool:
    spec = find_spec(OPS_MODULE)
    return spec is not None and not isinstance(spec.loader, _MissingOps)


def ops_spec() -> ModuleSpec | None:
    try:
        library = built_ops_path()
    except PackageNotFoundError:  # someone else's MMCV is not ours to complete
        return None
    if os.path.exists(library):
        return spec_from_file_location(OPS_MODULE, library)
    return spec_from_loader(OPS_MODULE, _MissingOps())  # type: ignore[arg-type]


def mmrotate_distributions() -> Iterable[Distribution]:
    return distributions(name="onedl-mmrotate")


class _MissingOps:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _missing_op


def _missing_op(name: str) -> Callable[..., str]:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*args: object, **kwargs: object) -> str:
        if name in ("get_compiler_version", "get_compiling_cuda_version"):  # which `collect_env` asks for
            return "not built"
        raise RuntimeError(f"{name} {OPS_MISSING}")

    return refuse
