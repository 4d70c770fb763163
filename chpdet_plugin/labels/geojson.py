"""GeoJSON outlines over georeferenced images, as drawn in a GIS or written by `chpdet detect`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.area import GEOJSON_ERRORS, in_lonlat
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import base
from chpdet_plugin.labels.base import Drawn, LabelFile, LabelSource, name_key
from chpdet_plugin.labels.fitting import fit_boxes

CLASS_FIELDS = ("label", "class", "class_name", "category", "type")  # a "name" is more often the vessel's own
DEFAULT_CLASS = "ship"
MAX_CONVERGENCE_DEG = 5  # between true north and a map grid's


@dataclass(frozen=True)
class _Feature:
    place: str
    properties: dict[str, Any]
    outline: Array  # (K, 2), in longitude and latitude
    keel: Array  # (2, 2): the centre and the bow; (0, 2) if it has no bow

    @property
    def is_north_up(self) -> bool:
        """Whether it is a rectangle as a GIS draws them in longitude and latitude."""
        return shapely.MultiPoint(self.outline).convex_hull.area > 0.999 * np.ptp(self.outline, axis=0).prod()

    @property
    def image(self) -> tuple[str, ...]:
        """The parts of the path that it was detected in, if it was."""
        return _parts(PureWindowsPath(str(self.properties.get("image") or "")))  # which takes either slash


def sources(path: Path, images: Sequence[Path]) -> list[LabelSource]:
    """One for each of the images that an outline falls on, or for the only one."""
    features, found, used = _features(path), [], set()
    first_corners = np.array([feature.outline[0] for feature in features]).reshape(-1, 2)
    middles: dict[Path, tuple[Array, set[str]]] = {}
    owners = {named: _best_matches(named, images) for named in {feature.image for feature in features if feature.image}}
    for image in images:
        with RasterScene(image, georeferenced=True) as scene:
            georeference, size = scene.georeference, scene.size
        if not georeference:
            continue
        near = np.flatnonzero(np.isfinite(georeference.pixels(first_corners, size)[:, 0]))
        near = np.array([row for row in near if image in owners.get(features[row].image, [image])], int)
        parts = [part for row in near for part in (features[row].outline, features[row].keel)]
        points = georeference.pixels(np.vstack([np.zeros((0, 2)), *parts]), size)
        placed = np.split(points, np.cumsum(list(map(len, parts)), dtype=int))
        shown = [
            (features[row].place, (features[row], outline, keel))
            for row, outline, keel in zip(near, placed[::2], placed[1::2], strict=False)
            if np.isfinite(outline).all()
            and shapely.MultiPoint(outline).convex_hull.intersects(shapely.box(0, 0, *size))
        ]
        used |= {place for place, _ in shown}
        unassigned = {place for place, (feature, *_) in shown if not feature.image}
        for other, (middle, its_places) in middles.items():
            is_same_place = (np.abs(georeference.pixels(middle, size) / size - 0.5) < 0.25).all()
            if unassigned & its_places and is_same_place:
                raise ChpdetError(
                    f"{path}: its outlines lie on both {other} and {image}, which show one place, perhaps on two "
                    "dates; name it after the image that it was drawn on"
                )
        if unassigned:
            middles[image] = georeference.lonlat(np.array([size]) / 2), unassigned
        if shown or (len(images) == 1 and not features):
            found.append((image, shown))
    if features and not found:
        raise ChpdetError(
            f"{path}: none of its outlines lies on a georeferenced image beside it; put the GeoTIFFs that it was "
            "drawn on there, and check its CRS"
        )
    unused = [feature.place for feature in features if feature.place not in used]
    warnings = (
        [f"{path}: {len(unused)} outline(s), such as {unused[0]}, lie on no image, so they are left out"]
        if unused
        else []
    )
    return [LabelSource(path, image, partial(_read, path, shown, warnings)) for image, shown in found]


def _parts(path: Any) -> tuple[str, ...]:
    return tuple(map(name_key, path.parts))


def _best_matches(named: tuple[str, ...], images: Sequence[Path]) -> list[Path]:
    """The images whose paths end most like this one. If none has its name, it is of another date."""
    shared = [sum(_parts(image)[-count:] == named[-count:] for count in range(1, len(named) + 1)) for image in images]
    most = max([1, *shared])
    return [image for image, count in zip(images, shared, strict=True) if count == most]


def _features(path: Path) -> list[_Feature]:
    document, entries, place = base.read_json(path), [], "its top level"
    try:
        for index, feature in enumerate(document.get("features", [document]), start=1):
            place, properties = f"feature {index}", feature.get("properties") or {}
            if not feature["geometry"]:  # a row that a GIS user has not drawn
                continue
            shape = shapely.force_2d(shapely.geometry.shape(feature["geometry"]))
            if not shape.area:
                raise ValueError(f"it is a {shape.geom_type} without area")
            ends = [properties.get(name) for name in ("lon", "lat", "bow_lon", "bow_lat")]
            keel = np.array([] if None in ends or "" in ends else ends, float).reshape(-1, 2)
            is_cut_at_180 = np.ptp(shape.bounds[::2]) == 360
            entries += [
                (place, properties, part, keel) for part in ([shape] if is_cut_at_180 else shapely.get_parts(shape))
            ]
        place = "its CRS"
        shapes = in_lonlat(np.array([entry[2] for entry in entries], object), document)
    except GEOJSON_ERRORS as error:
        raise ChpdetError(f"{path}: {place}: is not usable ({error}); draw each ship as a polygon") from None
    if len(shapes) and not (np.abs(shapely.total_bounds(shapes)) <= (360, 90, 360, 90)).all():
        raise ChpdetError(f"{path}: is not in longitude and latitude, and names no other CRS; export it in EPSG:4326")
    outlines = (np.unique(shapely.get_coordinates(shape), axis=0) for shape in shapes)
    return [
        _Feature(place, properties, outline, keel)
        for (place, properties, _, keel), outline in zip(entries, outlines, strict=True)
    ]


def _read(
    path: Path, shown: list[tuple[str, tuple[_Feature, Array, Array]]], warnings: list[str], size: Size
) -> LabelFile:
    has_classes = any(feature.properties.get(key) for _, (feature, *_) in shown for key in CLASS_FIELDS)

    def parse(placed: tuple[_Feature, Array, Array]) -> Drawn:
        feature, outline, keel = placed
        names = (str(feature.properties[key]) for key in CLASS_FIELDS if feature.properties.get(key) not in (None, ""))
        difficult = base.flag(str(feature.properties.get("difficult") or ""), "difficult")
        # Only its direction is used, since the outline may have been moved in a GIS.
        bow = outline.mean(axis=0) + keel[1] - keel[0] if len(keel) and np.isfinite(keel).all() else None
        name = next(names, "" if has_classes else DEFAULT_CLASS)
        return Drawn(name, _levelled(outline) if feature.is_north_up and bow is None else outline, difficult, bow)

    labels = base.collect(path, shown, parse)
    labels.warnings = warnings
    return labels


def _levelled(outline: Array) -> Array | list[float]:
    """An upright box is still one, although the image's grid is turned a little from north."""
    *place_and_size, angle = fit_boxes([outline])[0].tolist()
    level = round(angle / (np.pi / 2)) * np.pi / 2
    return [*place_and_size, level] if np.degrees(abs(angle - level)) < MAX_CONVERGENCE_DEG else outline
