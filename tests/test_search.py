import math
from dataclasses import replace

import numpy as np
import pytest
from helpers import box, paint_ships, painted_card, painted_predict

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.imagery.scene import ArrayScene
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.inference.plan import plan_search
from chpdet_plugin.inference.search import TileModel, find_ships, select_ships
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.inference.tiling import TileGrid, spans
from chpdet_plugin.inference.views import VIEWS, in_views

SETTINGS = painted_card().scene  # on 448 px, tiles span 0-256 and 192-448


def search(pixels, predict=painted_predict, **options):
    scene = ArrayScene(pixels)
    return find_ships(scene, plan_search(scene, SETTINGS), TileModel(predict, ["ship"], SETTINGS, **options))


@pytest.mark.parametrize(("tile", "overlap"), [(256, 64), (512, 102), (672, 192), (1408, 320), (256, 0)])
def test_tiles_cover_any_length_with_the_overlap(tile, overlap):
    for length in [1, tile, tile + 1, *np.random.default_rng(0).integers(1, 20_000, 300)]:
        starts, ends = spans(length, SceneSettings(tile_px=tile, overlap_px=overlap)).T
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends[:-1] - starts[1:] >= overlap).all()
        assert 0 < (ends - starts).min() <= (ends - starts).max() <= tile + 32


def test_tiles_hold_the_scenes_pixels_whatever_the_strips():
    pixels = np.random.default_rng(0).integers(1, 255, (500, 300, 3), dtype=np.uint8)
    grid = TileGrid.over((300, 500), SETTINGS)
    tiles = list(grid.tiles(lambda top: iter(np.split(pixels, [7, 300, 301])), 32, np.ones((3, 2), bool)))
    assert len(tiles) == 6
    for column, row, tile in tiles:
        expected = pixels[slice(*grid.rows[row]), slice(*grid.columns[column])]
        assert np.array_equal(tile[: len(expected), : expected.shape[1]], expected)
        assert tile.sum() == expected.sum() and tile.shape[0] % 32 == tile.shape[1] % 32 == 0


def test_two_peaks_on_one_hull_are_one_ship_and_two_moored_hulls_are_two():
    beside = 11 / math.sqrt(2)
    boxes = [
        box(50, 50, 80, 10, 0),
        box(65, 50, 80, 10, 0),
        box(150, 150, 80, 10, 45),
        box(150 + beside, 150 - beside, 80, 10, 45),
    ]
    assert select_ships(Detections.of(boxes, [0.9, 0.8, 0.7, 0.6], [0] * 4), ["ship"], SETTINGS).scores.tolist() == [
        0.9,
        0.7,
        0.6,
    ]


@pytest.mark.parametrize(
    "ship",
    [
        box(250, 100, 50, 12, 0),  # across one tile's edge
        box(224, 100, 40, 12, 359),  # whole in two tiles
        box(250, 250, 50, 12, 45),  # on a four-tile corner
        box(224, 100, 180, 14, 180),  # longer than the overlap
        box(224, 224, 220, 14, 225),  # longer, through the corner
        box(224, 254, 200, 14, 0),  # longer, and along a seam
        box(320, 100, 520, 16, 8),  # longer than a tile
    ],
)
def test_a_ship_on_a_seam_is_found_once_at_full_length(ship):
    found = search(paint_ships((640, 448), [ship]))
    assert len(found) == 1
    assert found.boxes[0, :4] == pytest.approx(ship[:4], abs=3)
    assert geometry.angle_between_deg(found.boxes[0, 4], ship[4]) < 1.5 or ship[2] > 64  # a fragment may lack the bow


def test_long_ships_moored_together_across_a_seam_stay_two():
    assert len(search(paint_ships((448, 200), [box(224, y, 200, 12, 0) for y in (100, 115)]))) == 2


def test_ships_anywhere_are_found_once():
    random = np.random.default_rng(0)
    for _ in range(40):
        ship = box(*random.uniform(120, 330, 2), random.uniform(30, 220), 12, random.uniform(0, 360))
        found = search(paint_ships((448, 448), [ship]))
        assert len(found) == 1, ship
        assert geometry.paired_iou(found.boxes, np.array([ship]))[0] > 0.8, ship


def test_empty_tiles_are_skipped_and_nothing_is_found_on_nodata():
    pixels, shown = np.zeros((448, 448, 3), np.uint8), []
    pixels[:100, :100] = 50

    def predict(tile, min_score):
        shown.append(tile)
        return Detections.of(
            [box(50, 50, 30, 8, 0), box(150, 50, 30, 8, 0), box(np.nan, 50, 30, 8, 0)], [1, 1, 1], [0, 0, 0]
        )

    assert search(pixels, predict).boxes[:, 0].tolist() == [50]
    assert len(shown) == 1


def test_reaching_the_cap_and_a_blank_scene_are_reported():
    with pytest.warns(ChpdetWarning, match="reached the cap of 1"):
        search(paint_ships((200, 200), [box(100, 100, 50, 12, 0)]), max_per_tile=1)
    with pytest.warns(ChpdetWarning, match="all black or nodata"):
        search(np.zeros((64, 64, 3), np.uint8))


def test_the_length_prior_lets_the_class_of_the_right_length_overtake():
    classes = ["Per", "Air", "Oth"]
    settings = SceneSettings(scale=0.5, gsd_m=0.5, class_lengths_m=dict(Per=135, Air=330), length_tolerance=0.4)
    found = Detections.of([box(0, 0, 189, 20, 0)] * 2 + [box(0, 90, 50, 20, 0)], [0.8, 0.85, 0.2], [0, 1, 2])
    ships = select_ships(found, classes, settings)
    assert ships.labels.tolist() == [0, 2]
    assert ships.scores == pytest.approx([0.8 * 0.3173, 0.2], abs=1e-4)  # 189 m is one sigma from 135 m
    assert select_ships(found, classes, replace(settings, length_tolerance=None)).labels.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (dict(tile=512), "not a setting"),
        (dict(scale=0), "a number from"),
        (dict(overlap_px=None), "whole number"),
        (dict(score_thr=40), "from 0 to 1"),
        (dict(class_lengths_m=[30]), "map each class"),
        (dict(overlap_px=900), "half"),
        (dict(length_tolerance=0.4, class_lengths_m=dict(a=1)), "metres per pixel"),
    ],
)
def test_wrong_settings_are_refused(values, cause):
    with pytest.raises(ChpdetError, match=cause):
        SceneSettings.from_dict(values)


@pytest.mark.parametrize("view", VIEWS)
def test_each_view_maps_its_boxes_back(view):
    ship = box(70, 40, 60, 16, 350)
    found = in_views(lambda pixels: painted_predict(pixels, 0), paint_ships((160, 96), [ship]), [view])
    assert found.boxes[0, :4] == pytest.approx(ship[:4], abs=0.5) and len(found) == 1
    assert geometry.angle_between_deg(found.boxes[:, 4], ship[4]) < 0.5


def test_views_merge_headings_on_the_circle_vote_on_the_bow_and_share_their_scores():
    # As each view sees it: 358, then 2 degrees, then reversed. The first also sees something else.
    seen = iter(
        [[box(50, 50, 40, 10, 358), box(10, 10, 9, 5, 0)], [box(50, 50, 40, 10, 178)], [box(50, 50, 40, 10, 0)]]
    )

    def predict(pixels):
        boxes = next(seen)
        return Detections.of(boxes, [0.6] * len(boxes), [0] * len(boxes))

    found = in_views(predict, np.ones((100, 100, 3), np.uint8), ["flip_x", "turn_180"])
    assert geometry.angle_between_deg(found.boxes[:1, 4], 0) < 1e-6 and found.scores == pytest.approx([0.6, 0.2])
