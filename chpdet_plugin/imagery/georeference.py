"""From an image's pixels to the ground."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.io import DatasetReader
from rasterio.transform import GCPTransformer

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.geometry import Array


@dataclass(frozen=True)
class GroundBoxes:
    """Positions are WGS 84 longitude and latitude; sizes and headings are geodesic."""

    centres: Array  # (N, 2)
    corners: Array  # (N, 4, 2)
    length_m: Array
    beam_m: Array
    true_heading_deg: Array


def _esri_crs(path: Path) -> CRS | None:
    """ArcGIS keeps a world file's CRS in a sidecar that GDAL does not read for images."""
    try:
        return CRS.from_wkt(path.read_text(encoding="utf-8-sig")) if path.is_file() else None
    except ValueError:
        raise ChpdetError(f"{path}: is not a CRS in WKT; correct or remove it") from None


class Georeference:
    @classmethod
    def of(cls, file: DatasetReader, stored_from_upright: Array, name: str) -> "Georeference | None":
        """None unless the file says both where its pixels lie and in which system on Earth."""
        control_points, control_crs = file.gcps
        if not file.transform.is_identity:
            placement, crs = file.transform, file.crs or _esri_crs(Path(name).with_suffix(".prj"))
        elif len(control_points) >= 3:
            placement, crs = control_points, control_crs
        else:
            return None
        if crs and (crs.is_geographic or crs.is_projected):
            return cls(crs.to_wkt(), placement, stored_from_upright, name)
        message = f"{name}: has map coordinates but no CRS on Earth, so they are not used; assign one, or give --gsd"
        warnings.warn(message, ChpdetWarning, stacklevel=2)
        return None

    def __init__(self, crs_wkt: str, placement: Any, stored_from_upright: Array, name: str) -> None:
        import pyproj  # a tenth of a second that plain images need not pay

        self._placement, self._stored_from_upright, self._name = placement, stored_from_upright, name
        self._geod = pyproj.Geod(ellps="WGS84")
        try:
            self._to_wgs84 = pyproj.Transformer.from_crs(crs_wkt, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise ChpdetError(f"{name}: its CRS cannot be turned into WGS 84 ({error}); assign the right one") from None

    def lonlat(self, points: Array) -> Array:
        """(..., 2) pixels to (..., 2) degrees."""
        matrix = self._stored_from_upright
        x, y = (points.reshape(-1, 2) @ matrix[:2, :2].T + matrix[:2, 2]).T
        if isinstance(self._placement, list):
            with GCPTransformer(self._placement) as transformer:
                x, y = transformer.xy(y, x, offset="ul") if len(x) else (x, y)
        else:
            x, y = np.reshape(self._placement[:6], (2, 3)) @ np.stack([x, y, np.ones_like(x)])
        lon, lat = self._to_wgs84.transform(x, y)
        if not (np.isfinite(lon).all() and (np.abs(lat) <= 90).all()):
            raise ChpdetError(f"{self._name}: its georeferencing points off the Earth; assign the right CRS")
        return np.stack([(lon + 180) % 360 - 180, lat], axis=-1).reshape(points.shape)

    def pixel_size_m(self, x: float, y: float) -> tuple[float, float]:
        """Ground width and height of the pixel at a point. Map units would be wrong in Mercator or degrees."""
        here, *neighbours = self.lonlat(np.array([[x, y], [x + 1, y], [x, y + 1]], dtype=float))
        width, height = (self._geod.inv(*here, *there)[2] for there in neighbours)
        return width, height

    def locate(self, boxes: Array, pixels_from_boxes: Array) -> GroundBoxes:
        """`boxes` are in a frame where ships keep their shape, which lon/lat pixels are not."""
        marks = geometry.hull_points(boxes, [0, 1, -1, 0, 0], [0, 0, 0, -1, 1])
        points = np.concatenate([marks, geometry.corners(boxes)], axis=1)
        ground = self.lonlat(points @ pixels_from_boxes[:2, :2].T + pixels_from_boxes[:2, 2])
        centre, bow, stern, port, starboard = ground[:, :5].transpose(1, 2, 0)
        return GroundBoxes(
            centres=centre.T,
            corners=ground[:, 5:],
            length_m=self._geod.inv(*stern, *bow)[2],
            beam_m=self._geod.inv(*port, *starboard)[2],
            true_heading_deg=self._geod.inv(*centre, *bow)[0] % 360,
        )
