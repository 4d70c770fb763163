"""Lets `mim train mmrotate` start after a plain pip install.

MMRotate's scripts import `mmcv._ext` before they read any config, and mim looks for a distribution named
`mmrotate`, which the maintained fork is not. A `.pth` file appends one finder that answers both. It is last
in line, so a real `mmcv._ext` or `mmrotate` wins. It runs at every interpreter start: imports stay local.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

OPS_MODULE = "mmcv._ext"
OPS_MISSING = "needs MMCV's compiled ops. Run `chpdet build-ops` once, then try again."


def built_ops_path() -> str:
    """Where `chpdet build-ops` keeps the library for this Python, torch and MMCV."""
    from importlib.metadata import version

    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    build = f"{sys.implementation.cache_tag}-torch{version('torch')}-mmcv{version('onedl-mmcv')}"
    return os.path.join(cache, "chpdet", "ops", build, "_ext.so")


def has_compiled_ops() -> bool:
    from importlib.util import find_spec

    spec = find_spec(OPS_MODULE)
    return spec is not None and not isinstance(spec.loader, _Bridge)


def _missing_op(name: str) -> Callable[..., None]:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*args: object, **kwargs: object) -> None:
        raise RuntimeError(f"{name} {OPS_MISSING}")

    return refuse


class _Bridge:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != OPS_MODULE:
            return None
        from importlib.metadata import PackageNotFoundError
        from importlib.util import spec_from_file_location, spec_from_loader

        try:
            library = built_ops_path()
        except PackageNotFoundError:  # someone else's MMCV is not ours to complete
            return None
        if os.path.exists(library):
            return spec_from_file_location(name, library)
        return spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _missing_op

    def find_distributions(self, context: DistributionFinder.Context) -> Iterable[Distribution]:
        if context.name != "mmrotate":
            return ()
        from importlib.metadata import distributions

        return distributions(name="onedl-mmrotate")


def install() -> None:
    if not any(isinstance(finder, _Bridge) for finder in sys.meta_path):
        sys.meta_path.append(_Bridge())
