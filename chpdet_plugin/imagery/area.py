"""An area of interest: which windows of a scene it needs, and which positions lie in it."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file
from chpdet_plugin.geometry import Array, wrapped_deg
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.scene import Size, Window

CELL_PX = 160  # windows start on multiples of this, where the networks' grids at their usual scales meet
MAX_CELLS_ACROSS = 200
MAX_FILE_BYTES = 200 << 20
GEOJSON_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, shapely.errors.ShapelyError)


class Area:
    """The polygons of a GeoJSON file, in longitude and latitude."""

    def __init__(self, path: str | Path) -> None:
        if not is_file(path):
            raise ChpdetError(f"{path}: no such file; give the area as a GeoJSON file")
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ChpdetError(f"{path}: is over {MAX_FILE_BYTES >> 20} MB; simplify it, or clip it to the scenes")
        try:
            document = json.loads(Path(path).read_bytes())
            polygons = np.array([shapely.geometry.shape(found) for found in _polygons(document)], dtype=object)
            # Apart, or the overlap of two parts would become a hole.
            polygons = shapely.make_valid(in_lonlat(shapely.get_parts(polygons), document, has_long_edges=True))
        except GEOJSON_ERRORS as error:
            raise ChpdetError(f"{path}: is not usable GeoJSON ({error}); export the area as GeoJSON again") from None
        if not shapely.area(polygons).any():
            raise ChpdetError(f"{path}: holds no polygon; draw the area as one, not as points or lines")
        if not (np.abs(shapely.total_bounds(polygons)) <= (360, 90, 360, 90)).all():
            raise ChpdetError(f"{path}: is not in longitude and latitude, in that order; export it in EPSG:4326")
        self._polygons = polygons

    def contains(self, lonlat: Array) -> NDArray[np.bool_]:
        return self._meets(lonlat, shapely.points)

    def windows(self, georeference: Georeference, size: Size, margin_px: float) -> list[Window]:
        """Separate windows that hold the area's part of a scene with a margin round it."""
        step = CELL_PX * math.ceil(max(size) / CELL_PX / MAX_CELLS_ACROSS)
        x, y = (np.append(np.arange(0, side, step), side) for side in size)
        nodes = georeference.lonlat(np.stack(np.meshgrid(x, y), axis=-1).astype(float))
        nodes[..., 0] = wrapped_deg(nodes[..., 0] - nodes[0, 0, 0]) + nodes[0, 0, 0]
        cells = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=2)
        rows, columns = np.divmod(np.flatnonzero(self._meets(cells.reshape(-1, 4, 2), shapely.polygons)), len(x) - 1)
        margin = CELL_PX * math.ceil(margin_px / CELL_PX)
        boxes = shapely.box(x[columns] - margin, y[rows] - margin, x[columns + 1] + margin, y[rows + 1] + margin)
        while len(joined := shapely.envelope(shapely.get_parts(shapely.union_all(boxes)))) < len(boxes):
            boxes = joined
        return [tuple(bounds) for bounds in shapely.bounds(boxes).clip(0, (*size, *size)).astype(int).tolist()]

    def _meets(self, lonlat: Array, build: Any) -> NDArray[np.bool_]:
        """An area may run past 180 degrees, or be cut in two there."""
        meets = np.zeros(len(lonlat), bool)
        for turn in (-360, 0, 360) if len(lonlat) else ():
            shapes = shapely.STRtree(build(lonlat + (turn, 0)))
            meets[shapes.query(self._polygons, predicate="intersects")[1]] = True
        return meets


def _polygons(node: dict[str, Any] | None) -> list[dict[str, Any]]:
    if not node or node["type"] in ("Polygon", "MultiPolygon"):
        return [node] if node else []
    parts = node.get("features") or node.get("geometries") or [node.get("geometry")]
    return [polygon for part in parts for polygon in _polygons(part)]


def in_lonlat(polygons: NDArray, document: dict[str, Any], has_long_edges: bool = False) -> NDArray:
    """GIS programs still write GeoJSON in a layer's own CRS, and name it."""
    crs = str(((document.get("crs") or {}).get("properties") or {}).get("name", "CRS84"))
    if crs.upper().endswith("CRS84"):
        return polygons
    import pyproj

    if not (code := re.search(r"EPSG\b.*?(\d+)$", crs, re.IGNORECASE)):
        raise ValueError(f"its CRS, {crs}, has no EPSG code")
    transformer = pyproj.Transformer.from_crs(int(code[1]), 4326, always_xy=True)
    if has_long_edges:  # one that is straight on the map is not so in degrees
        polygons = shapely.segmentize(polygons, np.maximum(shapely.length(polygons) / 200, 1e-9))
    return shapely.transform(polygons, lambda points: np.column_stack(transformer.transform(*points.T)))
