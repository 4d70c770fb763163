"""Searches one input, or several as a mosaic, and says for each what was found and assumed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.api import OUTSIDE_AREA, Detector
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.area import Area
from chpdet_plugin.imagery.mosaic import MosaicScene, Tile
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import RawScene
from chpdet_plugin.inference.search import NOTHING_SEARCHED, Progress
from chpdet_plugin.inference.ships import Ship
from chpdet_plugin.results.records import NOT_SEARCHED, SEARCHED, Findings


@dataclass(frozen=True)
class Searcher:
    detector: Detector
    gsd: float | None
    score_thr: float | None
    bands: Sequence[int] | None
    area: Area | None
    min_length: float | None

    def search_file(self, path: str, progress: Progress, doubt: str | None = None) -> Findings:
        with RasterScene(path, self.bands, georeferenced=True) as scene:
            if doubt:
                scene.warn(doubt)
            return self._search(scene, progress)

    def search_mosaic(self, tiles: Sequence[Tile], progress: Progress) -> list[Findings]:
        """Each tile gets the ships whose centre it holds, in its own pixels."""
        with MosaicScene(tiles, self.bands) as mosaic:
            whole = self._search(mosaic, progress)
        owners = mosaic.tiles_at(np.array([ship.box[:2] for ship in whole.ships]).reshape(-1, 2))
        parts, georeference = [], mosaic.georeference
        windows = (
            self.area.windows(georeference, mosaic.size, 0) if self.area and georeference else [(0, 0, *mosaic.size)]
        )
        for index, tile in enumerate(tiles):
            matrix = mosaic.tile_from_mosaic(index)
            ships = [_moved(whole.ships[row], matrix, tile.time) for row in np.flatnonzero(owners == index)]
            notes = [f"searched as one of {len(tiles)} tiles of a mosaic", *tile.notes, *whole.notes]
            low, high = mosaic.bounds[index].reshape(2, 2)
            if not any((low < window[2:]).all() and (high > window[:2]).all() for window in windows):
                parts.append(Findings(size=tile.size, georeferenced=True, notes=[OUTSIDE_AREA]))
                continue
            parts.append(replace(whole, ships=ships, size=tile.size, bands=tile.bands, time=tile.time, notes=notes))
        return parts

    def _search(self, scene: RawScene, progress: Progress) -> Findings:
        ships = self.detector.detect_scene(scene, self.gsd, self.score_thr, progress, self.area, self.min_length)
        is_searched = ships or {OUTSIDE_AREA, NOTHING_SEARCHED}.isdisjoint(scene.notes)
        notes = list(scene.notes)
        if not ships.gsd_m:
            notes.append(f"the scale is unknown; vessels under {ships.min_length_px:g} px are not found")
        return Findings(
            ships=list(ships),
            size=scene.size,
            georeferenced=scene.georeference is not None,
            status=SEARCHED if is_searched else NOT_SEARCHED,
            gsd_m=ships.gsd_m and float(f"{ships.gsd_m:.4g}"),
            gsd_source="--gsd" if self.gsd else "georeferencing" if ships.gsd_m else "unknown",
            bands=scene.bands,
            min_length_m=ships.min_length_m,
            time=scene.time,
            notes=notes,
            classes=list(self.detector.card.classes),
        )


def _moved(ship: Ship, matrix: Array, time: str | None) -> Ship:
    boxes = geometry.transform_boxes(np.array([ship.box]), matrix)
    cx, cy, length, beam = boxes[0, :4].round(2).tolist()
    bow_x, bow_y = geometry.bows(boxes)[0].round(2).tolist() if ship.bow_x_px is not None else (None, None)
    return replace(ship, cx_px=cx, cy_px=cy, length_px=length, beam_px=beam, bow_x_px=bow_x, bow_y_px=bow_y, time=time)
