"""Training crops, cut from whole scenes on the fly."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmrotate.registry import TRANSFORMS

from chpdet_plugin import geometry
from chpdet_plugin.datasets.sampler import crop_weights
from chpdet_plugin.datasets.scene_cache import SceneCache
from chpdet_plugin.scenes.pixels import Pixels
from chpdet_plugin.scenes.search import resize_matrix


@TRANSFORMS.register_module()
class SceneCrop(BaseTransform):
    """Loads one turned, mirrored and rescaled square of a scene. It follows `LoadAnnotations`.

    Args:
        size_px: Side of the crop.
        scale: Crop pixels per scene pixel; the same as `scene.scale`.
        zoom: Range of a further random factor.
        max_turn_deg: The crop turns by up to this much either way.
        mirror: Mirror half of the crops.
        near_ship: Share of crops placed round a ship. The rest fall anywhere.
    """

    def __init__(
        self,
        size_px: int,
        scale: float = 1.0,
        zoom: tuple[float, float] = (1.0, 1.0),
        max_turn_deg: float = 180,
        mirror: bool = True,
        near_ship: float = 0.85,
    ) -> None:
        self.size_px, self.scale, self.zoom = size_px, scale, zoom
        self.max_turn_deg, self.mirror, self.near_ship = max_turn_deg, mirror, near_ship
        # Cached a little finer than needed: enough for zooming in, not so much that zooming out aliases.
        self.scenes = SceneCache(min(scale * min(zoom[1], 1.3), 1))

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        pixels, size = self.scenes[results["img_path"]], (results["width"], results["height"])
        crop_from_scene = self._placement(results)
        scene_from_cache = resize_matrix((pixels.shape[1], pixels.shape[0]), size)
        results["img"] = warp(pixels, crop_from_scene @ scene_from_cache, self.size_px)
        results["img_shape"] = (self.size_px, self.size_px)
        results["gt_bboxes"].project_(crop_from_scene)
        kept = results["gt_bboxes"].is_inside(results["img_shape"]).numpy()
        for key in ("gt_bboxes", "gt_bboxes_labels", "gt_ignore_flags"):
            results[key] = results[key][kept]
        return results

    def _placement(self, results: dict[str, Any]) -> geometry.Array:
        weights = np.array(crop_weights(results))
        if weights.any() and np.random.rand() < self.near_ship:
            anchor = results["instances"][np.random.choice(len(weights), p=weights / weights.sum())]["bbox"][:2]
            lands_at = np.random.uniform(0.15, 0.85, 2) * self.size_px
        else:
            anchor = np.random.uniform(0.1, 0.9, 2) * (results["width"], results["height"])
            lands_at = np.full(2, self.size_px / 2)
        zoom = np.exp(np.random.uniform(*np.log(self.zoom)))
        matrix = geometry.rotation_about((0, 0), np.random.uniform(-1, 1) * self.max_turn_deg, self.scale * zoom)
        if self.mirror and np.random.rand() < 0.5:
            matrix[0] *= -1
        matrix[:2, 2] = lands_at - matrix[:2, :2] @ anchor
        return matrix


def warp(pixels: Pixels, matrix: geometry.Array, side: int) -> Pixels:
    """A square of an image seen through `matrix`, black beyond its edges."""
    footprint = np.linalg.inv(matrix) @ np.array([[0, side, 0, side], [0, 0, side, side], [1, 1, 1, 1]])
    # OpenCV refuses sources over 32,767 px, so it gets only the part that shows.
    limits = np.array(pixels.shape[1::-1])
    low = np.clip(footprint[:2].min(axis=1).astype(int) - 2, 0, limits - 1)
    high = np.clip(footprint[:2].max(axis=1).astype(int) + 3, low + 1, limits)
    # It also counts from pixel centres, where boxes count from corners.
    shift = matrix[:2, :2] @ (low + 0.5) + matrix[:2, 2] - 0.5
    part = np.asarray(pixels[low[1] : high[1], low[0] : high[0]])
    return np.asarray(cv2.warpAffine(part, np.column_stack([matrix[:2, :2], shift]), (side, side)), np.uint8)


@TRANSFORMS.register_module()
class SensorJitter(BaseTransform):
    """Varies exposure, contrast, saturation, white balance and sharpness, as sensors do.

    Args:
        strength: The largest relative change of exposure, contrast and saturation.
        grey: Share of crops made panchromatic.
        blur: Share of crops softened, as if taken at a coarser resolution.
    """

    def __init__(self, strength: float = 0.4, grey: float = 0.0, blur: float = 0.0) -> None:
        self.strength, self.grey, self.blur = strength, grey, blur

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = results["img"]
        exposure, contrast, saturation = 1 + self.strength * np.random.uniform(-1, 1, 3)
        gains = exposure * (1 + self.strength / 5 * np.random.uniform(-1, 1, (3, 1)))
        if np.random.rand() < self.grey:
            saturation, gains = 0, np.full((3, 1), exposure)
        colour = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
        imaged = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        level = imaged.sum() / max(cv2.countNonZero(imaged), 1)
        matrix = gains * np.column_stack([contrast * colour, np.full(3, (1 - contrast) * level)])
        if np.random.rand() < self.blur:
            image = cv2.GaussianBlur(image, (0, 0), np.random.uniform(0.4, 1.0))
        results["img"] = cv2.copyTo(cv2.transform(image, matrix), imaged)  # nodata stays black
        return results
