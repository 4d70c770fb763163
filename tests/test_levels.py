"""The search at several levels, with a detector that reads painted ships."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import box, paint_ships, painted_predict

from chpdet_plugin import ChpdetError, geometry
from chpdet_plugin.imagery import scene as scene_module
from chpdet_plugin.imagery.scene import ArrayScene
from chpdet_plugin.inference import scouting
from chpdet_plugin.inference.detections import Detections, of_tile
from chpdet_plugin.inference.level_merge import merge_levels
from chpdet_plugin.inference.plan import plan_search
from chpdet_plugin.inference.search import TileModel, find_ships
from chpdet_plugin.inference.settings import Level, SceneSettings

LEVELS = [Level(0.16, (70, 240), "coarse"), Level(0.4, (20, 240), "coarse"), Level(1, (5, 110), "fine", 0.5)]
SETTINGS = SceneSettings(tile_px=640, overlap_px=256, nms_iou=0.3, score_thr=0.5, levels=LEVELS)


def search(pixels, gsd_m=None):
    """The ships, and how many pixels each network was shown."""
    shown = dict(coarse=0, fine=0)

    def predict(tile, min_score, network):
        shown[network] += tile[..., 0].size
        greenest = tile[..., 1].reshape(len(tile) // 8, 8, -1, 8).max(axis=(1, 3))
        return of_tile(painted_predict(tile, min_score), 1.0 * (greenest > 50) if network == "coarse" else ())

    scene = ArrayScene(pixels)
    plan = plan_search(scene, SETTINGS, gsd_m and (gsd_m, gsd_m))
    return find_ships(scene, plan, TileModel(predict, ["ship"], SETTINGS)), shown


@pytest.mark.parametrize("held_pixels", [0, 1 << 30], ids=["streamed", "held"])
def test_boats_of_10_px_and_ships_of_900_are_each_found_once(monkeypatch, held_pixels):
    monkeypatch.setattr(scene_module, "HELD_PIXELS", held_pixels)
    ships = [
        box(700, 200, 900, 120, 5),
        box(300, 500, 300, 40, 200),
        box(1000, 1400, 80, 20, 90),
        box(1300, 640, 10, 4, 0),
    ]
    found, _ = search(paint_ships((1400, 1700), ships))
    assert len(found) == 4
    ious = geometry.iou_matrix(np.array(ships), found.boxes)
    assert ious.max(axis=1).min() > 0.85
    assert geometry.angle_between_deg(found.boxes[ious.argmax(axis=1), 4], np.array(ships)[:, 4]).max() < 2


def test_the_fine_network_sees_little_of_an_empty_sea_and_misses_no_boat():
    random = np.random.default_rng(0)
    for _ in range(8):
        boats = [
            box(x + random.uniform(0, 150), random.uniform(50, 950), random.uniform(12, 60), 8, 40)
            for x in (60, 500, 950)
        ]
        found, shown = search(paint_ships((1200, 1000), boats))
        assert len(found) == 3 and geometry.iou_matrix(np.array(boats), found.boxes).max(axis=1).min() > 0.7
        assert shown["fine"] < 0.3 * 1200 * 1000
    assert search(paint_ships((1200, 1000), []))[1]["fine"] == 0


def test_the_scouts_doubt_lowers_a_score_and_its_silence_ends_it():
    cells = scouting.cell_scores(np.array([[16, 16, 0.9], [48, 16, 0.3 / 16], [112, 16, 0.9]]), (128, 32))
    points = np.array([[10, 10], [40, 10], [70, 10], [110, 10]])
    assert scouting.support(points, cells, np.array([0, 0, 96, 32])) == pytest.approx([1, 0.5, 0, 0])


def test_windows_hold_every_marked_cell_once_and_with_its_margin():
    random = np.random.default_rng(0)
    for share in (0.002, 0.02, 0.2, 1):
        marked, claims = random.random((30, 44)) < share, np.zeros((30, 44), int)
        for window, own in scouting.windows(marked):
            left, top, right, bottom = own // 32
            claims[top:bottom, left:right] += 1
            assert window.tolist() == (own + (-32, -32, 32, 32)).clip(0, [44 * 32, 30 * 32] * 2).tolist()
        assert (claims[marked] == 1).all()


@pytest.mark.parametrize(
    ("gsd_m", "width", "scales", "min_length_px"),
    [
        (None, 3000, [0.16, 0.4, 1], 10),
        (0.5, 3000, [0.16, 0.4, 1], 10),
        (0.015, 300, [0.4, 1], 100),  # a drone's pixels are shrunk to 0.15 m
        (3, 3000, [0.4, 1], 10),  # no ship is 437 px long there
        (12, 9000, [0.4, 1], 10),
    ],
)
def test_a_known_resolution_only_leaves_out_work(gsd_m, width, scales, min_length_px):
    plan = plan_search(ArrayScene(np.ones((1000, 3000), np.uint8)), SETTINGS, gsd_m and (gsd_m, gsd_m))
    assert (plan.size[0], [level.scale for level in plan.levels]) == (width, scales)
    assert plan.min_length_px == pytest.approx(min_length_px)


def test_imagery_over_12_m_is_refused_and_no_ship_is_a_kilometre_long():
    pixels = paint_ships((400, 200), [box(200, 100, 340, 40, 0)])
    with pytest.raises(ChpdetError, match="accepts up to 12 m"):
        search(pixels, 15)
    assert (len(search(pixels, 1)[0]), len(search(pixels, 3)[0])) == (1, 0)


def merged(boxes, scores, bow_scores=None):
    return merge_levels(Detections.of(boxes, scores, [0] * len(boxes), bow_scores), SETTINGS)


def test_a_lifeboat_is_no_ship_but_a_tug_alongside_is():
    boxes = [box(0, 0, 400, 60, 0), box(50, 20, 25, 8, 0), box(0, 38, 50, 18, 0)]
    assert merged(boxes, [0.6, 0.9, 0.7]).scores.tolist() == [0.7, 0.6]
    assert merged(boxes, [0.3, 0.9, 0.7]).scores.tolist() == [0.9, 0.7]  # a doubtful hull hides nothing


def test_a_row_of_boats_taken_for_a_hull_stays_boats():
    boats = [box(x, 0, 30, 10, 90) for x in range(-90, 100, 12)]
    assert merged([box(0, 0, 200, 36, 0), *boats], [0.6] + [0.8] * 16).scores.tolist() == [0.8] * 16


def test_two_levels_outlines_are_averaged_and_the_surer_bow_wins():
    ship = merged([box(0, 0, 100, 20, 2), box(4, 0, 90, 24, 178)], [0.8, 0.8], [0.5, 0.9])
    assert ship.boxes[0] == pytest.approx(box(2, 0, 95, 22, 180))
    assert ship.scores == pytest.approx([0.8 + 0.2 * 0.4 * 0.8])
    assert ship.bow_scores == pytest.approx([0.75])  # the mean of the logits of 0.5 and 0.9


def test_crowding_pairs_equal_all_pairs_by_shapely():
    random = np.random.default_rng(0)
    boxes = random.uniform((0, 0, 5, 2, 0), (200, 200, 80, 20, 7), (150, 5))
    outlines = shapely.polygons(geometry.corners(boxes))
    shares = shapely.area(shapely.intersection(outlines[:, None], outlines)) / np.minimum.outer(
        *[shapely.area(outlines)] * 2
    )
    first, second, _ = geometry.crowding_pairs(boxes, 0.3)
    assert sorted(zip(first, second, strict=True)) == list(map(tuple, np.argwhere(np.triu(shares, 1) > 0.3)))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (dict(levels=[dict(size=1)]), "not a setting"),
        (dict(levels=[dict(lengths_px=(9, 3))]), "shortest, longest"),
        (dict(levels=LEVELS, gsd_m=1), "move scene.gsd_m"),
    ],
)
def test_wrong_levels_are_refused(values, cause):
    with pytest.raises(ChpdetError, match=cause):
        replace(SETTINGS, **values)
