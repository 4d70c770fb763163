"""Changes to a training crop's look, which leave its labels as they are."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmrotate.registry import TRANSFORMS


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


@TRANSFORMS.register_module()
class DeliveryJitter(BaseTransform):
    """What befalls imagery between the sensor and the user. Each argument but the last is a share of the crops.

    Args:
        swap: Red and blue change places.
        soften: Blurred, as if enlarged from a coarser sensor.
        overexpose: White hulls bloom into their neighbours and clip, over darker water.
        haze: Up to half of the light is an even veil.
        gamma: Another tone curve.
        noise: Grain.
        jpeg: Compressed at a quality of 20 to 80.
        max_blur_px: The largest sigma of the blur.
    """

    def __init__(
        self,
        swap: float = 0.2,
        soften: float = 0.2,
        overexpose: float = 0.15,
        haze: float = 0.12,
        gamma: float = 0.3,
        noise: float = 0.08,
        jpeg: float = 0.15,
        max_blur_px: float = 1.7,
    ) -> None:
        self.max_blur_px = max_blur_px
        self.shares = np.array([swap, soften, overexpose, haze, gamma, noise, jpeg])

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image, uniform = results["img"], np.random.uniform
        imaged = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        swap, soften, overexpose, haze, gamma, noise, jpeg = np.random.rand(len(self.shares)) < self.shares
        if swap:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        if soften or (overexpose and np.random.rand() < 0.6):  # blooming needs both
            image = cv2.GaussianBlur(image, (0, 0), uniform(0.5, self.max_blur_px))
        levels = np.linspace(0, 1, 256)
        if overexpose:
            black = uniform(0, 0.8) * np.percentile(imaged[::4, ::4], 20) / 255
            levels = np.clip((levels - black) * uniform(1.3, 2.4), 0, uniform(0.88, 1))
        if gamma:
            levels = levels ** np.exp(uniform(-0.45, 0.45))
        if haze:
            levels = levels + uniform(0.15, 0.55) * (uniform(0.6, 0.95) - levels)
        image = cv2.LUT(image, np.maximum(255 * levels, 1).round().astype(np.uint8))
        if noise:
            grain = np.random.normal(0, uniform(2, 8), (*imaged.shape, 1))
            image = np.clip(image + grain, 1, 255).astype(np.uint8)
        if jpeg:
            encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, np.random.randint(20, 80)])[1]
            image = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        results["img"] = cv2.copyTo(image, imaged)  # nodata stays black
        return results
