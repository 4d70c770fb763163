"""The paper's length prior: a detection is believed less the further it is from its class's known length."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.settings import SceneSettings


def apply_length_prior(found: Detections, classes: Sequence[str], settings: SceneSettings) -> Detections:
    """Rescore boxes given in model pixels. Classes without a known length keep their scores."""
    if not (settings.length_tolerance and settings.class_lengths_m and settings.model_gsd_m):
        return found
    expected_m = np.array([settings.class_lengths_m.get(name) or np.nan for name in classes])[found.labels]
    sigmas = np.abs(found.boxes[:, 2] * settings.model_gsd_m - expected_m) / (settings.length_tolerance * expected_m)
    belief = [math.erfc(distance / math.sqrt(2)) for distance in np.nan_to_num(sigmas)]
    return replace(found, scores=found.scores * belief)
