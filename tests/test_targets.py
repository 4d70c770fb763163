import math

import pytest
import torch
from helpers import box

from chpdet_plugin.models import assigner
from chpdet_plugin.models.assigner import RotatedGaussianAssigner, ShipBatch


def ships(*boxes, labels=None, images=None):
    zeros = [0] * len(boxes)
    rows = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 6)
    return ShipBatch(rows, torch.tensor(labels or zeros).long(), torch.tensor(images or zeros).long())


def assign(found, ignored=None, shape=(1, 1, 64, 64), **options):
    return RotatedGaussianAssigner(**options).assign(found, ignored or ships(), shape)


@pytest.mark.parametrize(
    ("beam", "length", "rho", "radii", "sigmas", "head_radius"),
    [
        (6.25, 39.5, 3.399, [3, 7], [1.167, 2.5], 3),
        (3, 24.5, 1.546, [2, 4], [0.833, 1.5], 1),
        (21.75, 84.25, 9.840, [9, 17], [3.167, 5.833], 9),
    ],
)
def test_radii_match_the_worked_values(beam, length, rho, radii, sigmas, head_radius):
    sizes = torch.tensor([[beam, length]])
    assert float(assigner.gaussian_radius(sizes)) == pytest.approx(rho, abs=1e-3)
    assert assigner.rotated_radii(sizes)[0].tolist() == radii
    assert assigner.sigmas_of(assigner.rotated_radii(sizes))[0].tolist() == pytest.approx(sigmas, abs=1e-3)
    assert assigner.round_radii(sizes)[0].tolist() == [head_radius] * 2


def test_the_gaussian_lies_along_the_hull_and_the_head_is_round():
    targets = assign(ships(box(30.7, 20.2, 39.5, 6.25, 90)))
    centre, head = targets.centre_heatmap[0, 0], targets.head_heatmap[0, 0]
    assert centre[20, 30] == 1
    assert float(centre[23, 30]) == pytest.approx(math.exp(-9 / (2 * 2.5**2)))
    assert float(centre[20, 32]) == pytest.approx(math.exp(-4 / (2 * (7 / 6) ** 2)), rel=1e-5)
    assert (centre > 0).sum() == 15 * 7
    assert head[39, 30] == 1
    assert float(head[39, 31]) == float(head[40, 30]) == pytest.approx(math.exp(-1 / (2 * (7 / 6) ** 2)))
    assert targets.cells.tolist() == [[0, 30, 20]]
    assert targets.head_offsets[0].tolist() == pytest.approx([0.7, 0.95], abs=1e-4)


def test_a_diagonal_gaussian_turns_clockwise_and_a_round_one_does_not():
    diagonal = ships(box(30, 30, 39.5, 6.25, 45))
    rotated, plain = (assign(diagonal, rotated=flag).centre_heatmap[0, 0] for flag in (True, False))
    assert float(rotated[32, 32]) == pytest.approx(math.exp(-8 / 12.5))
    assert rotated[28, 32] < 0.06
    assert plain[32, 32] == plain[28, 32]


def test_overlaps_merge_by_maximum_within_their_own_image_and_class():
    pair = [box(30, 30, 40, 6, 0), box(33, 30, 40, 6, 0)]
    alone = [assign(ships(one)).centre_heatmap[0, 0] for one in pair]
    heatmap = assign(ships(*pair, pair[0], labels=[1, 1, 0], images=[1, 1, 0]), shape=(2, 2, 64, 64)).centre_heatmap
    assert torch.equal(heatmap[1, 1], torch.maximum(*alone))
    assert torch.equal(heatmap[0, 0], alone[0])
    assert heatmap[0, 1].sum() == heatmap[1, 0].sum() == 0


def test_a_centre_off_the_map_drops_the_ship_and_a_head_off_it_only_the_head():
    targets = assign(ships(box(-1, 10, 20, 4, 0), box(60, 30, 20, 4, 0)))
    assert targets.cells.tolist() == [[0, 60, 30]]
    assert targets.head_heatmap.sum() == len(targets.head_cells) == 0


def test_an_unknown_bow_masks_both_ends_and_an_ignored_ship_its_centre():
    targets = assign(ships(box(30, 30, 20, 4, 0, bow_known=0)), ignored=ships(box(10, 50, 12, 4, 0)))
    assert targets.head_heatmap.sum() == 0
    assert targets.head_mask[0, 0, 30, [20, 30, 40]].tolist() == [False, True, False]
    assert not targets.centre_mask[0, 0, 50, 10]
    assert targets.centre_mask[0, 0, 30, 33]


def test_dense_cells_lie_in_the_hull_and_weigh_one_per_ship():
    targets = assign(ships(box(30.5, 30.5, 40, 6, 0), box(10, 10, 2, 1, 30)), dense_ratios=(0.15, 0.22))
    large = targets.boxes[:, 2] == 40
    assert large.sum() == 25 * 5
    assert (targets.cells[large, 1:] - 30).abs().amax(0).tolist() == [12, 2]
    assert [float(targets.weights[rows].sum()) for rows in (large, ~large)] == pytest.approx([1, 1])


def test_without_rotation_the_gaussian_is_a_circle_also_with_sigma_ratios():
    assigner = RotatedGaussianAssigner(rotated=False, sigma_ratios=(0.1, 0.1))
    heatmap = assigner.assign(ships(box(20, 20, 40, 10, 30)), ships(), (1, 1, 41, 41)).centre_heatmap[0, 0]
    assert [heatmap[20, 22], heatmap[22, 20]] == pytest.approx([0.60653] * 2, abs=1e-4)
