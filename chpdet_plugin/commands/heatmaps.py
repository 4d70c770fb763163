"""`chpdet heatmaps`: what the two heatmaps should be, and what the model makes of them."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image

from chpdet_plugin import drawing
from chpdet_plugin.engine.runs import Run, find_runs
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation.metric import scene_result
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.search import resize_matrix
from chpdet_plugin.models.assigner import ShipBatch
from chpdet_plugin.models.detector import CHPDet
from chpdet_plugin.models.tile_model import tile_batch


def draw_heatmaps(arguments: Sequence[str], out: Path, count: int, options: Sequence[str] = ()) -> list[Path]:
    _, config, checkpoint = next(find_runs(arguments))
    run = Run(config, checkpoint, options)
    if not isinstance(run.detector, CHPDet):
        raise ChpdetError(f"{config}: a {run.cfg.model.type} has no centre and head heatmaps; give a CHPDet config")
    paths = []
    for index, sample in enumerate(run.samples[:count]):
        with RasterScene(sample.img_path) as scene:
            size = scene.scaled_size(run.settings.scale)
            pixels = scene.read(size)
        truth = scene_result(sample).truth.transformed(resize_matrix(scene.size, size))
        # A large scene is shown by the tile round its first ship.
        side, middle = run.settings.tile_px, truth.boxes[0, :2] if len(truth) else np.zeros(2)
        left, top = np.clip(middle - side / 2, 0, np.maximum(np.subtract(size, side), 0)).astype(int)
        truth.boxes[:, :2] -= left, top
        panels = _panels(run.detector, pixels[top : top + side, left : left + side], truth.boxes, truth.labels)
        paths.append(out / f"{index:03}_{Path(sample.img_path).stem}.jpg")
        drawing.save_picture(drawing.contact_sheet(panels, columns=2), paths[-1])
    return paths


@torch.no_grad()
def _panels(detector: CHPDet, tile: Pixels, boxes: np.ndarray, labels: np.ndarray) -> list[Image.Image]:
    image = detector.data_preprocessor(tile_batch(tile))["inputs"]
    maps = detector.extract_feat(image)
    classes = torch.tensor(labels, device=image.device)
    ships = ShipBatch(image.new_tensor(boxes), classes, torch.zeros_like(classes))
    targets = detector.bbox_head.get_targets(ships, ships[classes < 0], maps[-1])
    predicted = detector.bbox_head(maps)[-1]
    panels = []
    for name in ("centre_heatmap", "head_heatmap"):
        if name in predicted:
            for kind, heat in (("target", getattr(targets, name)), ("predicted", predicted[name].sigmoid())):
                enlarged = torch.nn.functional.interpolate(heat.amax(1, keepdim=True), image.shape[2:])
                panels.append(_overlay(tile, enlarged[0, 0, : tile.shape[0], : tile.shape[1]].cpu().numpy()))
                drawing.draw_legend(panels[-1], {f"{name.replace('_', ' ')}, {kind}": drawing.WHITE})
    return panels


def _overlay(tile: Pixels, heat: np.ndarray) -> Image.Image:
    opacity = np.sqrt(heat)[..., None]
    blend = 0.6 * tile * (1 - opacity) + 255 * matplotlib.colormaps["autumn"](heat)[..., :3] * opacity
    return Image.fromarray(blend.astype(np.uint8))
