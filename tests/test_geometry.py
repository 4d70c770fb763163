import numpy as np
import pytest
from helpers import box, paint_ships

from chpdet_plugin import geometry


def random_boxes(count, seed=0):
    return np.random.default_rng(seed).uniform((60, 60, 20, 5, 0), (140, 140, 90, 40, 2 * np.pi), (count, 5))


def test_bow_and_corners_follow_the_convention():
    pointing_down = np.array([box(10, 20, 8, 2, 90)])
    assert geometry.bows(pointing_down)[0] == pytest.approx([10, 24])
    assert geometry.corners(pointing_down)[0] == pytest.approx(np.array([[11, 24], [9, 24], [9, 16], [11, 16]]))
    assert geometry.compass_deg(np.radians([0, 90, 270])) == pytest.approx([90, 180, 0])


def test_corners_give_back_the_box_also_when_it_is_wider_than_long():
    boxes = random_boxes(200)
    assert (boxes[:, 3] > boxes[:, 2]).any()
    assert geometry.boxes_from_corners(geometry.corners(boxes)) == pytest.approx(boxes)


def test_a_box_overlaps_itself_fully_and_a_hair_stays_in_range():
    tricky = np.array([[0, 0, 180.6422, 136.3634, 0.95596], [0, 0, 100, 1e-6, 0.3], [0, 0, 0, 0, 0]])
    ious = geometry.iou_matrix(tricky, tricky)
    assert ious.diagonal()[:2] == pytest.approx(1)
    assert ((ious >= 0) & (ious <= 1)).all()


def test_iou_agrees_with_counting_painted_pixels():
    first, second = random_boxes(20, 1), random_boxes(20, 2)
    for one, other, iou in zip(first, second, geometry.paired_iou(first, second), strict=True):
        a, b = (paint_ships((200, 200), [found])[..., 1] > 130 for found in (one, other))
        assert iou == pytest.approx((a & b).sum() / (a | b).sum(), abs=0.02)


def test_headings_359_and_1_are_two_degrees_apart():
    assert geometry.angle_between_deg(np.radians([359, 1, 30]), np.radians([1, 359, 210])) == pytest.approx([2, 2, 180])


def test_nms_is_greedy_so_a_suppressed_box_suppresses_nothing():
    chain = np.array([box(x, 0, 100, 10, 0) for x in (0, 60, 120)])
    assert geometry.nms(chain, np.array([0.9, 0.8, 0.7]), 0.15).tolist() == [0, 2]
    assert geometry.nms(chain, np.array([0.8, 0.9, 0.7]), 0.15).tolist() == [1]
