"""A scene with its predictions coloured by outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from chpdet_plugin import drawing
from chpdet_plugin.evaluation.matching import BOW_TOLERANCE_DEG, SceneResult, match
from chpdet_plugin.imagery.raster import RasterScene


def draw_result(
    image_path: str,
    result: SceneResult,
    classes: Sequence[str],
    score_thr: float,
    max_side_px: int = drawing.MAX_SIDE_PX,
) -> Image.Image:
    with RasterScene(image_path) as scene:
        scale = drawing.overview_scale(scene.size, max_side_px)
        picture = drawing.overview(scene, max_side_px)
    shown = result.predicted[result.predicted.scores >= score_thr]
    matches = match([replace(result, predicted=shown)])
    hit, false_alarm = matches.outcomes(0.5)
    error = matches.heading_error_deg
    missed = np.setdiff1d(np.arange(len(result.truth)), matches.truth[hit])
    outcomes = {
        "right bow": (drawing.GREEN, hit & (error <= BOW_TOLERANCE_DEG)),
        "wrong bow": (drawing.ORANGE, hit & (error > BOW_TOLERANCE_DEG)),
        "bow not judged": (drawing.BLUE, ~false_alarm & ~(hit & np.isfinite(error))),
        "false alarm": (drawing.PINK, false_alarm),
    }
    drawing.draw_boxes(picture, result.truth.boxes[missed], drawing.YELLOW, scale=scale)
    for colour, rows in outcomes.values():
        group = shown[matches.row[rows]]
        captions = list(map(drawing.caption, np.take(classes, group.labels), group.scores, strict=True))
        drawing.draw_boxes(picture, group.boxes, colour, captions, scale)
    drawing.draw_legend(picture, {name: colour for name, (colour, _) in outcomes.items()} | {"missed": drawing.YELLOW})
    return picture
