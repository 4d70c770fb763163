import numpy as np
import pytest
import torch
from helpers import box, paint_ships
from mmrotate.registry import TRANSFORMS

from chpdet_plugin import geometry
from chpdet_plugin.datasets.boxes import DirectedBoxes


def heading(boxes):
    return float(boxes.tensor[0, 4].rad2deg() % 360)


@pytest.mark.parametrize(("direction", "expected"), [("horizontal", 150), ("vertical", 330), ("diagonal", 210)])
def test_flips_keep_the_bow(direction, expected):
    boxes = DirectedBoxes([box(30, 20, 20, 4, 30)])
    boxes.flip_((100, 200), direction)
    assert heading(boxes) == pytest.approx(expected, abs=1e-3)
    assert (
        boxes.centers[0].tolist() == {"horizontal": [170, 20], "vertical": [30, 80], "diagonal": [170, 80]}[direction]
    )


def test_unequal_scaling_turns_the_heading():
    boxes = DirectedBoxes([box(30, 20, 20, 4, 45)])
    boxes.rescale_((2, 1))
    assert heading(boxes) == pytest.approx(26.565, abs=0.01)
    assert float(boxes.areas) == pytest.approx(160)


def test_a_baseline_gets_the_same_outline_without_the_bow():
    boxes = DirectedBoxes([box(30, 20, 20, 4, 210), box(50, 50, 10, 30, 0)])
    plain = boxes.convert_to("rbox").tensor
    assert plain[:, 2:].numpy() == pytest.approx(np.array([[20, 4, np.radians(30)], [30, 10, -np.pi / 2]]))


def test_overlaps_and_containment():
    first, second = DirectedBoxes([box(10, 10, 20, 4, 0)]), DirectedBoxes([box(15, 10, 10, 8, 180)])
    assert float(DirectedBoxes.overlaps(first, second)) == pytest.approx(40 / 120)
    assert float(DirectedBoxes.overlaps(first, second, mode="iof")) == pytest.approx(40 / 80)
    assert first.is_inside((15, 15)).tolist() == [True]
    assert first.is_inside((15, 15), all_inside=True).tolist() == [False]
    assert first.find_inside_points(torch.tensor([[19.0, 11], [10, 13]]).double()).tolist() == [[True], [False]]


STOCK_TRANSFORMS = [
    dict(type="mmdet.Resize", scale=(420, 300), keep_ratio=False),
    dict(type="mmdet.RandomCrop", crop_size=(230, 230), allow_negative_crop=True),
    dict(type="mmdet.Pad", size_divisor=64),
    dict(type="RandomRotate", prob=1, angle_range=180),
    dict(type="mmdet.RandomFlip", prob=1.0, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="mmdet.RandomAffine", max_rotate_degree=60, scaling_ratio_range=(0.9, 1.2)),
    dict(type="mmdet.CachedMosaic", img_scale=(320, 320), max_cached_images=4),
]
SHIPS = [box(90, 90, 90, 30, 30, 1), box(220, 200, 90, 30, 250, 0), box(90, 230, 70, 36, 170, 1)]


def painted_sample():
    return dict(
        img=paint_ships((320, 320), SHIPS),
        img_shape=(320, 320),
        gt_bboxes=DirectedBoxes(SHIPS, dtype=torch.float32),
        gt_bboxes_labels=np.array([0, 1, 2]),
        gt_ignore_flags=np.array([False, False, True]),
    )


def test_the_bow_stays_on_its_paint_through_any_chain_of_stock_transforms():
    on_paint = seen = 0
    for seed in range(40):
        np.random.seed(seed)
        sample = painted_sample()
        for index in np.random.permutation(len(STOCK_TRANSFORMS))[:4]:
            transform = TRANSFORMS.build(STOCK_TRANSFORMS[index])
            for _ in range(5 * hasattr(transform, "results_cache")):
                transform.results_cache.append(painted_sample())
            sample = transform(sample)
        boxes, labels = sample["gt_bboxes"].numpy().astype(float), sample["gt_bboxes_labels"]
        assert (boxes[:, 5] == (labels != 1)).all()
        assert (sample["gt_ignore_flags"] == (labels == 2)).all()
        for points in geometry.hull_points(boxes, [0.8, 0, -0.8], [0, 0, 0]).astype(int):
            if (points >= 0).all() and (points < sample["img"].shape[1::-1]).all():
                colours = sample["img"][points[:, 1], points[:, 0]]
                seen += 1
                if (colours[:, 1] > 200).all():  # a crop or a mosaic may have covered one end
                    on_paint += 1
                    assert (colours[:, 0] > 150).tolist() == [True, False, False]
    assert on_paint > 0.8 * seen > 60


def test_boxes_leave_their_device_before_they_become_double():
    class OnMps(torch.Tensor):
        """Apple's MPS has no float64."""

        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def double(self):
            raise TypeError("no float64 here")

    boxes = DirectedBoxes(torch.tensor([[10.0, 20, 8, 2, 0, 1]]).as_subclass(OnMps))
    boxes.rescale_((2, 2))
    assert boxes.tensor[0, :4].tolist() == [20, 40, 16, 4]
