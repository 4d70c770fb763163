"""Checks a dataset's stated resolution against the known lengths of its classes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chpdet_plugin.inference.settings import SceneSettings

MAX_LENGTH_MISMATCH = 1.25  # the named classes' labels spread by a few per cent


def resolution_fault(
    records: Iterable[dict[str, Any]], classes: Sequence[str], settings: SceneSettings, own_gsd_m: float | None = None
) -> str | None:
    """Whether the labelled lengths of classes with a known length contradict the dataset's stated resolution."""
    key, stated_m = ("the dataset's gsd_m", own_gsd_m) if own_gsd_m else ("scene.gsd_m", settings.gsd_m)
    if not (stated_m and settings.class_lengths_m):
        return None
    implied = [
        length_m / found["bbox"][2]
        for record in records
        for found in record["instances"]
        if not found["ignore_flag"] and (length_m := settings.class_lengths_m.get(classes[found["bbox_label"]]))
    ]
    gsd_m = float(np.median(implied)) if implied else stated_m
    if 1 / MAX_LENGTH_MISMATCH < gsd_m / stated_m < MAX_LENGTH_MISMATCH:
        return None
    return (
        f"{key} is {stated_m:g}, but the labelled lengths of {len(implied)} ship(s) put the images at "
        f"{gsd_m:.2f} m per pixel; set {key}={gsd_m:.2f}"
    )
