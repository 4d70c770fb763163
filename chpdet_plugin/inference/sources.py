"""What a program can hand over as an image, and how to see it again later."""

import io
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image

from chpdet_plugin import drawing
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.gdal_file import OpenDataset
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import ArrayScene, RawScene, Scene

PREVIEW_SIDE_PX = 1024

type ImageSource = str | os.PathLike[str] | np.ndarray | Image.Image | OpenDataset
Preview = Callable[[], Image.Image]


def open_scene(image: ImageSource, bands: Sequence[int] | None) -> RawScene:
    if isinstance(image, Image.Image):
        return ArrayScene(_array_of(image), bands, "image")
    if isinstance(image, np.ndarray):
        return ArrayScene(image, bands)
    if not isinstance(image, str | os.PathLike | OpenDataset):
        kinds = "a path, an open rasterio dataset, a PIL image or a NumPy array"
        raise ChpdetError(f"cannot search a {type(image).__name__}; pass {kinds}")
    return RasterScene(image if isinstance(image, OpenDataset) else os.fspath(image), bands, georeferenced=True)


def preview_of(image: ImageSource, scene: Scene, bands: Sequence[int] | None) -> Preview:
    """A file is read again when asked for. Pixels in memory are not held on to: they may be huge, or be reused."""
    if isinstance(image, np.ndarray | Image.Image):
        drawing.overview(scene, PREVIEW_SIDE_PX).save(encoded := io.BytesIO(), "JPEG", quality=88)
        return partial(_decoded, encoded.getvalue())
    return partial(_read_again, image if isinstance(image, OpenDataset) else os.path.abspath(image), bands)


def _decoded(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content))


def _read_again(source: str | OpenDataset, bands: Sequence[int] | None) -> Image.Image:
    with RasterScene(source.name if not isinstance(source, str) and source.closed else source, bands) as scene:
        return drawing.overview(scene, PREVIEW_SIDE_PX)


def _array_of(image: Image.Image) -> np.ndarray:
    try:
        if image.mode[0] in "IF":  # one band of over 8 bits
            return np.asarray(image)
        if not image.has_transparency_data:
            return np.asarray(image.convert("RGB"))
        pixels = np.asarray(image.convert("RGBA"))
    except (OSError, ValueError) as error:
        raise ChpdetError(f"the PIL image cannot be read ({error}); pass its path, or an image that is open") from None
    return pixels[..., :3] * (pixels[..., 3:] > 0)
