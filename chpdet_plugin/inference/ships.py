"""A ship as users get it."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely.affinity import translate
from shapely.geometry.polygon import orient

from chpdet_plugin import drawing, geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.georeference import Georeference
from chpdet_plugin.imagery.scene import Size, scaled_size
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.sources import PREVIEW_SIDE_PX, Preview


@dataclass(frozen=True)
class Ship:
    """Pixels are the input's own, with (0, 0) at the top-left corner of the first. What is unknown is None.

    Without a bow, both headings give the axis, in [0, 180).
    """

    label: str
    score: float
    cx_px: float
    cy_px: float
    length_px: float
    beam_px: float
    bow_x_px: float | None
    bow_y_px: float | None
    heading_deg: float  # centre to bow, clockwise from the top of the image
    length_m: float | None = None
    beam_m: float | None = None
    lon: float | None = None  # WGS 84
    lat: float | None = None
    true_heading_deg: float | None = None  # clockwise from true north
    outline_lonlat: list[list[float]] | None = None  # four corners, the front edge first
    id: str | None = None  # given by `chpdet detect`, and the same on every rerun
    bow_score: float | None = None  # the chance that the bow is the right end
    at_edge: bool | None = None  # cut by the edge of the imagery, so perhaps longer
    bow_lon: float | None = None
    bow_lat: float | None = None
    time: str | None = None  # ISO 8601, if the file states it

    @property
    def box(self) -> tuple[float, ...]:
        """`(cx, cy, length, beam, angle, bow_known)`, as in `geometry`."""
        angle = float(np.radians(self.heading_deg - 90))
        return self.cx_px, self.cy_px, self.length_px, self.beam_px, angle, float(self.bow_x_px is not None)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        """A GeoJSON feature. It has no geometry unless the image was georeferenced."""
        outline = self.outline_lonlat and _geojson_polygon(self.outline_lonlat)
        return dict(type="Feature", geometry=outline, properties={name: getattr(self, name) for name in COLUMNS})

    def reversed(self) -> Ship:
        """With the bow at the other end, and no `bow_score`, since the model did not say so."""
        if self.bow_x_px is None or self.bow_y_px is None:
            return self
        changes: dict[str, Any] = dict(bow_score=None, heading_deg=round((self.heading_deg + 180) % 360, 2))
        changes.update(
            bow_x_px=round(2 * self.cx_px - self.bow_x_px, 2), bow_y_px=round(2 * self.cy_px - self.bow_y_px, 2)
        )
        if self.outline_lonlat and self.true_heading_deg is not None:
            outline = self.outline_lonlat[2:] + self.outline_lonlat[:2]
            (lon, lat), (other_lon, other_lat) = outline[:2]
            middle_lon = lon + geometry.wrapped_deg(other_lon - lon) / 2
            changes.update(outline_lonlat=outline, true_heading_deg=round((self.true_heading_deg + 180) % 360, 2))
            changes.update(bow_lon=round(geometry.wrapped_deg(middle_lon), 7), bow_lat=round((lat + other_lat) / 2, 7))
        return replace(self, **changes)


def _geojson_polygon(corners: list[list[float]]) -> dict[str, Any]:
    """As RFC 7946 asks: anticlockwise, and cut in two across the antimeridian."""
    points = np.array(corners)
    if np.ptp(points[:, 0]) < 180:
        return orient(shapely.Polygon(points)).__geo_interface__
    points[:, 0] %= 360
    halves = [translate(shapely.Polygon(points), shift) & shapely.box(-180, -90, 180, 90) for shift in (0, -360)]
    return shapely.MultiPolygon([orient(half) for half in halves if half.area]).__geo_interface__


class Ships(list[Ship]):
    """A scene's ships, and the shortest vessel that could have been found in it."""

    def __init__(self, ships: Iterable[Ship], size: Size, min_length_px: float, gsd_m: float | None) -> None:
        super().__init__(ships)
        self.size, self.gsd_m, self.min_length_px = size, gsd_m, round(min_length_px, 1)
        self.min_length_m = gsd_m and round(min_length_px * gsd_m, 1)
        self.preview: Preview | None = None

    def picture(self) -> Image.Image:
        """The ships on their image, or on black if that can no longer be read."""
        scale = drawing.overview_scale(self.size, PREVIEW_SIDE_PX)
        picture = Image.new("RGB", scaled_size(self.size, scale))
        try:
            picture = self.preview() if self.preview else picture
        except ChpdetError:
            drawing.draw_legend(picture, {"The image is closed or gone.": drawing.WHITE})
        draw_ships(picture, self, scale)
        return picture

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        self.picture().save(encoded := io.BytesIO(), "PNG", compress_level=3)
        return encoded.getvalue()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict(preview=None)  # it may hold an open dataset


COLUMNS = [column.name for column in fields(Ship) if column.name != "outline_lonlat"]


def boxes_of(ships: Iterable[Ship]) -> Array:
    return np.array([ship.box for ship in ships]).reshape(-1, 6)


def draw_ships(picture: Image.Image, ships: Sequence[Ship], scale: float) -> None:
    captions = [drawing.caption(ship.label, ship.score) for ship in ships]
    drawing.draw_boxes(picture, boxes_of(ships), drawing.YELLOW, captions, scale)


def describe_ships(
    found: Detections,
    classes: Sequence[str],
    pixels_from_model: Array,
    georeference: Georeference | None,
    gsd_m: float | None,
    time: str | None = None,
) -> list[Ship]:
    """Ships from detections in model pixels, rounded well below their error so that files compare equal."""
    boxes = geometry.transform_boxes(found.boxes, pixels_from_model)
    has_bow = boxes[:, 5] > 0
    bows = np.where(has_bow[:, None], geometry.bows(boxes).round(2), np.array(None))

    def heading(degrees: Array) -> Array:
        return (degrees.round(2) % np.where(has_bow, 360, 180)).round(2)

    columns = dict(zip(("cx_px", "cy_px", "length_px", "beam_px"), boxes.round(2).T, strict=False))
    columns.update(label=np.array(classes, dtype=object)[found.labels], score=found.scores.round(4))
    columns.update(bow_x_px=bows[:, 0], bow_y_px=bows[:, 1], heading_deg=heading(geometry.compass_deg(boxes[:, 4])))
    columns.update(bow_score=np.where(has_bow & ~np.isnan(found.bow_scores), found.bow_scores.round(3), np.array(None)))
    columns.update(at_edge=found.at_edge)
    if georeference and len(found):
        ground = georeference.locate(found.boxes, pixels_from_model)
        columns.update(lon=ground.centres[:, 0].round(7), lat=ground.centres[:, 1].round(7))
        columns.update(length_m=ground.length_m.round(2), beam_m=ground.beam_m.round(2))
        columns.update(true_heading_deg=heading(ground.true_heading_deg), outline_lonlat=ground.corners.round(7))
        bow_lon, bow_lat = np.where(has_bow, ground.bows.T.round(7), np.array(None))
        columns.update(bow_lon=bow_lon, bow_lat=bow_lat)
    if gsd_m:
        columns.update(length_m=(boxes[:, 2] * gsd_m).round(2), beam_m=(boxes[:, 3] * gsd_m).round(2))
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [Ship(**dict(zip(columns, row, strict=True)), time=time) for row in rows]
