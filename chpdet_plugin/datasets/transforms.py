"""Training crops, cut from whole scenes on the fly."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmrotate.registry import TRANSFORMS
from numpy.typing import NDArray

from chpdet_plugin import geometry
from chpdet_plugin.datasets.boxes import DirectedBoxes
from chpdet_plugin.datasets.sampler import crop_weights
from chpdet_plugin.datasets.scene_cache import SceneCache
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.inference.search import resize_matrix

MAX_FILLS = 3

Record = dict[str, Any]


@TRANSFORMS.register_module()
class SceneCrop(BaseTransform):
    """Loads one turned, mirrored and rescaled square of a scene. It follows `LoadAnnotations`.

    Args:
        size_px: Side of the crop.
        scale: Crop pixels per scene pixel; the same as `scene.scale`.
        gsd_m: The metres per pixel that `scale` is meant for; the same as `scene.gsd_m`. A dataset that states
            another resolution is first brought to this one.
        zoom: Range of a further random factor.
        max_turn_deg: The crop turns by up to this much either way.
        mirror: Mirror half of the crops.
        near_ship: Share of crops placed round a ship. The rest fall anywhere.
        near_mistake: Share placed round one of the scene's `hard_negatives` first; twice that if it has no ship.
        fill: Share of crops in which the room that a small scene leaves is filled with others of its dataset.
        gsd_range_m: For a model with levels, the same as `scene.gsd_range_m`: a scene outside is brought into it.
        network: The one that learns from this crop, in a model with several.
    """

    def __init__(
        self,
        size_px: int,
        scale: float = 1.0,
        zoom: tuple[float, float] = (1.0, 1.0),
        max_turn_deg: float = 180,
        mirror: bool = True,
        near_ship: float = 0.85,
        gsd_m: float | None = None,
        fill: float = 0.0,
        near_mistake: float = 0.3,
        gsd_range_m: tuple[float, float] | None = None,
        network: str | None = None,
    ) -> None:
        self.near_mistake, self.gsd_range_m, self.network = near_mistake, gsd_range_m, network
        self.size_px, self.scale, self.zoom, self.gsd_m, self.fill = size_px, scale, zoom, gsd_m, fill
        self.max_turn_deg, self.mirror, self.near_ship = max_turn_deg, mirror, near_ship
        self.scenes = SceneCache()

    def scale_for(self, gsd_m: float | None) -> float:
        """Crop pixels per pixel of a dataset with this resolution, before the zoom."""
        wanted_m = float(np.clip(gsd_m, *self.gsd_range_m)) if gsd_m and self.gsd_range_m else self.gsd_m
        return self.scale * (gsd_m / wanted_m if gsd_m and wanted_m else 1)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        anchor, lands_at = self._anchor(results)
        zoom = np.exp(np.random.uniform(*np.log(self.zoom)))
        results["img"], crop_from_scene = self._cut(results, anchor, lands_at, zoom)
        results["img_shape"], results["network"] = (self.size_px, self.size_px), self.network
        results["gt_bboxes"].project_(crop_from_scene)
        if results.get("unlabelled_below_px"):
            results["unlabelled_below_px"] *= self.scale_for(results.get("gsd_m")) * zoom
        if self.fill and np.random.rand() < self.fill:
            self._fill(results, self._footprint(results, crop_from_scene), zoom)
        kept = results["gt_bboxes"].is_inside(results["img_shape"]).numpy()
        for key in ("gt_bboxes", "gt_bboxes_labels", "gt_ignore_flags"):
            results[key] = results[key][kept]
        return results

    def _anchor(self, record: Record) -> tuple[Array, Array]:
        """A point of the scene, and where in the crop it lands."""
        weights, mistakes = np.array(crop_weights(record)), record.get("hard_negatives")
        if mistakes and np.random.rand() < (self.near_mistake if weights.any() else 2 * self.near_mistake):
            return mistakes[np.random.randint(len(mistakes))], np.random.uniform(0.15, 0.85, 2) * self.size_px
        if weights.any() and np.random.rand() < self.near_ship:
            ship = record["instances"][np.random.choice(len(weights), p=weights / weights.sum())]
            return ship["bbox"][:2], np.random.uniform(0.15, 0.85, 2) * self.size_px
        return np.random.uniform(0.1, 0.9, 2) * (record["width"], record["height"]), np.full(2, self.size_px / 2)

    def _cut(self, record: Record, anchor: Array, lands_at: Array, zoom: float) -> tuple[Pixels, Array]:
        """The crop, and the matrix from the scene's pixels to its own."""
        scale = self.scale_for(record.get("gsd_m"))
        matrix = geometry.rotation_about((0, 0), np.random.uniform(-1, 1) * self.max_turn_deg, scale * zoom)
        if self.mirror and np.random.rand() < 0.5:
            matrix[0] *= -1
        matrix[:2, 2] = lands_at - matrix[:2, :2] @ anchor
        # Cached a little finer than needed: enough for zooming in, not so much that zooming out aliases.
        cached = min(scale * min(self.zoom[1], 1.3), 1)
        while cached > 2 * scale * zoom:
            cached /= 2
        pixels = self.scenes.read(record["img_path"], cached)
        scene_from_cache = resize_matrix((pixels.shape[1], pixels.shape[0]), (record["width"], record["height"]))
        return warp(pixels, matrix @ scene_from_cache, self.size_px), matrix

    def _footprint(self, record: Record, crop_from_scene: Array) -> NDArray[np.bool_]:
        width, height = record["width"], record["height"]
        corners = np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]]) @ crop_from_scene[:2].T
        return cv2.fillConvexPoly(np.zeros((self.size_px,) * 2, np.uint8), corners.astype(np.int32), (1,)) > 0

    def _fill(self, results: Record, taken: NDArray[np.bool_], zoom: float) -> None:
        """Each further scene goes behind the earlier ones, with its anchor in the widest gap."""
        for _ in range(MAX_FILLS):
            room = cv2.distanceTransform(np.pad(~taken, 1).view(np.uint8), cv2.DIST_L2, 3)
            _, widest, _, middle = cv2.minMaxLoc(room)
            if widest < self.size_px / 10:
                return
            record = results["draw_record"]()
            pixels, crop_from_scene = self._cut(record, self._anchor(record)[0], np.array(middle), zoom)
            cv2.copyTo(pixels, (~taken).view(np.uint8), results["img"])
            ships = record["instances"]
            boxes = geometry.transform_boxes(np.array([s["bbox"] for s in ships]).reshape(-1, 6), crop_from_scene)
            keels = geometry.hull_points(boxes, [-0.8, 0, 0.8], [0, 0, 0]).clip(0, self.size_px - 1).astype(int)
            hidden = taken[keels[..., 1], keels[..., 0]]
            shown = ~hidden.all(axis=1)
            labels, ignored = (np.array([s[key] for s in ships], int) for key in ("bbox_label", "ignore_flag"))
            results["gt_bboxes"] = DirectedBoxes.cat([results["gt_bboxes"], DirectedBoxes(boxes[shown].astype("f4"))])
            results["gt_bboxes_labels"] = np.append(results["gt_bboxes_labels"], labels[shown])
            results["gt_ignore_flags"] = np.append(results["gt_ignore_flags"], ((ignored > 0) | hidden.any(1))[shown])
            taken |= self._footprint(record, crop_from_scene)


def warp(pixels: Pixels, matrix: Array, side: int) -> Pixels:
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
