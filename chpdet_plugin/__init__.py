"""Finds ships in overhead images and tells which way each points."""

# Every interpreter start imports this module for the bridge, so it loads nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from chpdet_plugin.api import ChpdetError, ChpdetWarning, Detector, Ship

__all__ = ["ChpdetError", "ChpdetWarning", "Detector", "Ship"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from chpdet_plugin import api

    return getattr(api, name)
