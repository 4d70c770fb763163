"""From an image's pixels to the ground."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.transform import RPCTransformer

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file
from chpdet_plugin.geometry import Array

Placement = Callable[[Array], Array]  # from (N, 2) pixels to map coordinates
MAX_ERROR_GROWTH = 1.5  # from a misplaced control point to the image's corners
MAX_OVERHANG_PX = 5000  # of a ship over the edge of its image
_POWERS = [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 1), (1, 2), (3, 0), (0, 3)]  # of x and y


@dataclass(frozen=True)
class GroundBoxes:
    """Positions are WGS 84 longitude and latitude; sizes and headings are geodesic."""

    centres: Array  # (N, 2)
    bows: Array
    corners: Array  # (N, 4, 2)
    length_m: Array
    beam_m: Array
    true_heading_deg: Array


def _esri_crs(path: Path) -> CRS | None:
    """ArcGIS keeps a world file's CRS in a sidecar that GDAL does not read for images."""
    try:
        return CRS.from_wkt(path.read_text(encoding="utf-8-sig")) if is_file(path) else None
    except ValueError:
        raise ChpdetError(f"{path}: is not a CRS in WKT; correct or remove it") from None


def _is_on_earth(crs: CRS | None) -> bool:
    return bool(crs and (crs.is_geographic or crs.is_projected))


def _fitted_to(control_points: list[Any], is_geographic: bool, size: Array, name: str) -> Placement:
    """The richest polynomial that the points pin down over the whole image. GDAL goes by their number alone."""
    pixels, ground = np.array([[(point.col, point.row), (point.x, point.y)] for point in control_points]).swapaxes(0, 1)
    if is_geographic:  # without a jump at the antimeridian
        ground[:, 0] = geometry.wrapped_deg(ground[:, 0] - ground[0, 0]) + ground[0, 0]

    def terms(points: Array, count: int) -> Array:
        return ((2 * points / size - 1)[:, None] ** np.array(_POWERS[:count])).prod(axis=2)

    for count in (10, 6, 4, 3) if np.isfinite(pixels + ground).all() else ():
        if len(pixels) >= count and np.linalg.cond(terms(pixels, count)) < 1e5:
            solver = np.linalg.pinv(terms(pixels, count))
            corners = terms(size * [(0, 0), (0, 1), (1, 0), (1, 1)], count)
            if count == 3 or np.linalg.norm(corners @ solver, axis=1).max() < MAX_ERROR_GROWTH:
                return lambda points: terms(points, count) @ (solver @ ground)
    raise ChpdetError(f"{name}: its control points lie on one line, so they do not place it; add one off that line")


def _at_sea_level(rpcs: Any, name: str) -> Placement:
    def place(points: Array) -> Array:
        try:
            with RPCTransformer(rpcs, RPC_PIXEL_ERROR_THRESHOLD=0.001, RPC_MAX_ITERATIONS=50) as transformer:
                return np.column_stack(transformer.xy(points[:, 1], points[:, 0], np.zeros(len(points)), offset="ul"))
        except (RasterioError, ValueError, TypeError) as error:
            raise ChpdetError(f"{name}: its RPCs cannot be solved ({error}); correct or remove them") from None

    return place


class Georeference:
    @classmethod
    def of(
        cls, file: DatasetReader, stored_from_upright: Array, name: str, warn: Callable[[str], None]
    ) -> Georeference | None:
        """None unless the file says both where its pixels lie and in which system on Earth."""
        control_points, control_crs = file.gcps
        crs = file.crs or _esri_crs(Path(name).with_suffix(".prj")) if not file.transform.is_identity else None
        if _is_on_earth(crs):
            return cls.of_grid(crs, np.reshape(file.transform, (3, 3)) @ stored_from_upright, name)
        if len(control_points) >= 3 and _is_on_earth(control_crs):
            crs, place = (
                control_crs,
                _fitted_to(control_points, control_crs.is_geographic, np.array(file.shape[::-1]), name),
            )
        elif file.rpcs:
            crs, place = CRS.from_epsg(4326), _at_sea_level(file.rpcs, name)
        else:
            if 0 < len(control_points) < 3:
                warn("has fewer than three control points, so they are not used; add more, or give --gsd")
            elif control_points or not file.transform.is_identity:
                warn("has map coordinates but no CRS on Earth, so they are not used; assign one, or give --gsd")
            return None
        return cls(crs, lambda points: place(geometry.transform_points(points, stored_from_upright)), name)

    @classmethod
    def of_grid(cls, crs: CRS, map_from_pixels: Array, name: str) -> Georeference:
        return cls(crs, lambda points: geometry.transform_points(points, map_from_pixels), name, map_from_pixels)

    def __init__(self, crs: CRS, place: Placement, name: str, map_from_pixels: Array | None = None) -> None:
        import pyproj  # a tenth of a second that plain images need not pay

        self.crs, self.map_from_pixels, self._place, self._name = crs, map_from_pixels, place, name
        self._geod = pyproj.Geod(ellps="WGS84")
        try:
            self._to_wgs84 = pyproj.Transformer.from_crs(crs.to_wkt(), "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            raise ChpdetError(f"{name}: its CRS cannot be turned into WGS 84 ({error}); assign the right one") from None

    def lonlat(self, points: Array) -> Array:
        """(..., 2) pixels to (..., 2) degrees."""
        x, y = self._place(points.reshape(-1, 2)).T
        lon, lat = np.array(self._to_wgs84.transform(x.tolist(), y.tolist()))
        if not (np.isfinite(lon).all() and (np.abs(lat) <= 90).all()):
            raise ChpdetError(f"{self._name}: its georeferencing points off the Earth; assign the right CRS")
        return np.stack([geometry.wrapped_deg(lon), lat], axis=-1).reshape(points.shape)

    def pixels(self, lonlat: Array, size: tuple[int, int]) -> Array:
        """The inverse of `lonlat` for (N, 2) degrees, by Newton's method. NaN for those far from the image."""
        middle = np.array(size) / 2
        here, *neighbours = self.lonlat(middle + [(0, 0), (1, 0), (0, 1)])

        def apart(first: Array, second: Array) -> Array:
            return geometry.wrapped_deg(first - second)

        pixels_per_degree = np.linalg.pinv(apart(np.array(neighbours), here))
        points = middle + apart(lonlat, here) @ pixels_per_degree
        is_near = (np.abs(points - middle) < 1.2 * middle + MAX_OVERHANG_PX).all(axis=1)
        for _ in range(20 * is_near.any()):
            steps = apart(lonlat[is_near], self.lonlat(points[is_near])) @ pixels_per_degree
            points[is_near] += steps
            if np.abs(steps).max() < 1e-3:
                break
        return np.where(is_near[:, None], points, np.nan)

    def pixel_size_m(self, x: float, y: float) -> tuple[float, float]:
        """Ground width and height of the pixel at a point. Map units would be wrong in Mercator or degrees."""
        here, *neighbours = self.lonlat(np.array([[x, y], [x + 1, y], [x, y + 1]], dtype=float))
        width, height = (self._geod.inv(*here, *there)[2] for there in neighbours)
        return width, height

    def locate(self, boxes: Array, pixels_from_boxes: Array) -> GroundBoxes:
        """`boxes` are in a frame where ships keep their shape, which lon/lat pixels are not."""
        marks = geometry.hull_points(boxes, [0, 1, -1, 0, 0], [0, 0, 0, -1, 1])
        points = np.concatenate([marks, geometry.corners(boxes)], axis=1)
        ground = self.lonlat(geometry.transform_points(points, pixels_from_boxes))
        centre, bow, stern, port, starboard = ground[:, :5].transpose(1, 2, 0)
        return GroundBoxes(
            centres=centre.T,
            bows=bow.T,
            corners=ground[:, 5:],
            length_m=self._geod.inv(*stern, *bow)[2],
            beam_m=self._geod.inv(*port, *starboard)[2],
            true_heading_deg=self._geod.inv(*centre, *bow)[0] % 360,
        )
