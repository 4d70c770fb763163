"""Finds ships in overhead images and tells which way each points."""

from typing import TYPE_CHECKING

# Loaded on first use, so that `chpdet --help` and the bridge need not wait for GDAL and ONNX Runtime.
if TYPE_CHECKING:
    from chpdet_plugin.api import ChpdetError, ChpdetWarning, Detector, Ship

__all__ = ["ChpdetError", "ChpdetWarning", "Detector", "Ship"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from chpdet_plugin import api

    return getattr(api, name)
