import math

import numpy as np
import pytest
import torch
from helpers import CONFIGS, box
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from test_targets import ships

from chpdet_plugin import geometry
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models import refiner
from chpdet_plugin.models.codings import CODINGS
from chpdet_plugin.models.decoding import snap_to_heads, top_peaks
from chpdet_plugin.models.head import Branch, CHPDetHead, patches_at
from chpdet_plugin.models.losses import HeatmapFocalLoss, heatmap_loss
from chpdet_plugin.models.tile_model import tile_model


def passes_channels(branch, first, count):
    """Wire a branch to output `count` channels of its input, from `first` on."""
    for parameter in branch.parameters():
        parameter.data.zero_()
    for index in range(count):
        for hidden, sign in ((2 * index, 1), (2 * index + 1, -1)):
            branch.hidden.weight.data[hidden, first + index, 1, 1] = sign
            branch.output.weight.data[index, hidden] = sign


@pytest.mark.parametrize("degrees", range(0, 360, 15))
def test_encoding_then_decoding_returns_the_ships(degrees):
    truth = [box(81.3, 70.9, 90, 14, degrees), box(190.2, 180.6, 30, 44, degrees + 187)]
    head = CHPDetHead(num_classes=2, in_channels=11, feat_channels=4)
    features = torch.zeros(1, 11, 64, 64)
    targets = head.get_targets(ships(*truth, labels=[1, 0]), ships(), features)
    features[:, :3] = torch.cat([targets.centre_heatmap, targets.head_heatmap], 1).clamp(1e-4, 0.99).logit()
    for (_, x, y), (cx, cy, length, beam, angle, _) in zip(targets.cells, targets.boxes, strict=True):
        # The regressed head is a little off, as in practice. Snapping to the head peak must mend it.
        bow = cx + length / 2 * angle.cos() + 0.4, cy + length / 2 * angle.sin() - 0.4
        features[0, 3:9, y, x] = torch.tensor([cx - x, cy - y, beam, length, bow[0] - x, bow[1] - y])
    features[0, 9:, targets.head_cells[:, 2], targets.head_cells[:, 1]] = targets.head_offsets.T
    layout = dict(
        centre_heatmap=(0, 2), head_heatmap=(2, 1), offset=(3, 2), size=(5, 2), head=(7, 2), head_offset=(9, 2)
    )
    for name, channels in layout.items():
        passes_channels(head.stacks[0][name], *channels)

    boxes, scores, labels = head.predict_by_feat(features, torch.tensor(0.05))
    boxes, truth = boxes[labels.argsort(descending=True)].detach().numpy(), np.array(truth)
    assert scores.tolist() == pytest.approx([0.99, 0.99])
    assert boxes[:, :4] == pytest.approx(truth[:, :4], abs=1e-3)
    assert geometry.angle_between_deg(boxes[:, 4], truth[:, 4]).max() < 0.01


@pytest.mark.parametrize("name", CODINGS)
def test_the_values_with_no_loss_decode_to_the_ship_at_every_heading(name):
    coding = CODINGS[name]()
    truth = torch.tensor([box(10.3, 20.6, 12, 3, degrees) for degrees in range(5, 360, 30)], dtype=torch.float32)
    cells = torch.tensor([[10.0, 20]]).expand(len(truth), 2)
    values = {key: torch.zeros(len(truth), width, requires_grad=True) for key, width in coding.branches.items()}
    optimiser = torch.optim.Adam(values.values())
    for rate in np.geomspace(5, 0.002, 400):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        sum(errors.sum() for errors in coding.errors(values, cells, truth).values()).backward()
        optimiser.step()
    decoded, turns = coding.decode(values, cells).detach().numpy(), 1 if coding.directed else 2
    assert decoded[:, :4] == pytest.approx(truth[:, :4].numpy(), abs=0.1)
    assert geometry.angle_between_deg(turns * decoded[:, 4], turns * truth[:, 4].numpy()).max() < 1


def test_cells_along_the_keel_outvote_the_peak_and_none_is_read_off_the_map():
    votes = dict(test_cfg=dict(hull_votes=(-0.2, 0, 0.2), snap_limit=None))
    head = CHPDetHead(
        1,
        in_channels=7,
        feat_channels=4,
        assigner=dict(type="RotatedGaussianAssigner", dense_ratios=(0.15, 0.22)),
        **votes,
    )
    for name, channels in dict(centre_heatmap=(0, 1), offset=(1, 2), size=(3, 2), head=(5, 2)).items():
        passes_channels(head.stacks[0][name], *channels)
    features = torch.zeros(1, 7, 8, 12)
    features[0, 0] = -9
    features[0, 0, 4, 10] = 3
    # The peak sees a ship of 10 x 2 cells at (10.5, 4.5), heading west.
    # Its votes fall on x = 8, 10 and 12, which is off the map.
    features[0, 1:, 4, 10] = torch.tensor([0.5, 0.5, 2, 10, -4.5, 0.5])
    features[0, 1:, 4, 8] = torch.tensor([2.8, 0.5, 3, 11, 7.8, 0.5])
    features[0, 1:, 4, 11] = torch.tensor([0.1, 0.5, 4, 12, 5.1, 0.5])
    boxes, _, _ = head.predict_by_feat(features, torch.tensor(0.05))
    assert boxes.tolist() == [pytest.approx([4 * 10.8, 4 * 4.5, 4 * 11, 4 * 3, 0], abs=1e-4)]
    with pytest.raises(ChpdetError, match="only the assigner's dense_ratios trains"):
        CHPDetHead(1, **votes)
    with pytest.raises(ChpdetError, match=r"reads past 0\.1 of"):
        CHPDetHead(1, assigner=dict(type="RotatedGaussianAssigner", dense_ratios=(0.05, 0.2)), **votes)
    with pytest.raises(ChpdetError, match="angles that wrap at 180"):
        CHPDetHead(1, coding="angle", assigner=dict(type="RotatedGaussianAssigner", dense_ratios=(0.1, 0.2)), **votes)


def test_an_unknown_bow_costs_the_nearer_end():
    values = dict(offset=torch.zeros(2, 2), size=torch.tensor([[2.0, 10]] * 2), head=torch.tensor([[-5.0, 1]] * 2))
    boxes = torch.tensor([box(0, 0, 10, 2, 0, 1), box(0, 0, 10, 2, 0, 0)], dtype=torch.float32)
    assert CODINGS["head_point"]().errors(values, torch.zeros(2, 2), boxes)["head"].tolist() == [5.5, 0.5]


def test_the_axis_sets_the_line_and_a_timid_head_point_only_the_end():
    coding, cells = CODINGS["axis_first"](), torch.zeros(2, 2)
    axis, heads = torch.tensor([[0.0, 1]] * 2), torch.tensor([[0.1, -0.05], [-0.1, 0.05]])  # the axis is at 45 degrees
    values = dict(offset=torch.zeros(2, 2), size=torch.zeros(2, 2), axis=axis, head=heads)
    assert (coding.decode(values, cells)[:, 4].rad2deg() % 360).tolist() == pytest.approx([45, 225])
    long_and_short = torch.tensor([box(0, 0, 100, 2, 0, 1), box(0, 0, 10, 2, 0, 0)], dtype=torch.float32)
    assert coding.errors(values, cells, long_and_short)["head"].tolist() == pytest.approx([0.475, 0.475])


def test_a_hidden_bow_does_not_snap_to_the_neighbours():
    ship = torch.tensor([box(0, 0, 40, 6, 45)[:5]], dtype=torch.float32)
    beside, ahead = (
        [(20 + along + across) / 2**0.5, (20 + along - across) / 2**0.5] for along, across in ((0, 6), (6, 1))
    )
    for heads, expected in (([beside], 45), ([beside, ahead], 45 - math.degrees(math.atan(1 / 26)))):
        snapped = snap_to_heads(ship, torch.tensor(heads), torch.ones(len(heads), dtype=torch.bool), (0.3, 0.5))
        assert math.degrees(snapped[0, 4]) == pytest.approx(expected, abs=1e-3)


def test_peaks_are_local_maxima_and_small_maps_are_padded():
    logits = torch.full((1, 2, 4, 5), -30.0)
    logits[0, 1, 2, 3], logits[0, 1, 2, 2], logits[0, 0, 0, 0] = 2, 1, 0
    scores, channels, cells = top_peaks(logits, 100)
    assert scores[0, :3].tolist() == pytest.approx([0.8808, 0.5, 0], abs=1e-4)
    assert (channels[0, :2].tolist(), cells[0, :2].tolist()) == ([1, 0], [[3, 2], [0, 0]])


def test_a_branch_read_at_cells_equals_its_full_map():
    branch, features = Branch(5, 7, 2), torch.randn(2, 5, 4, 6)
    cells = torch.cartesian_prod(torch.arange(2), torch.arange(6), torch.arange(4))
    expected = branch(features)[cells[:, 0], :, cells[:, 2], cells[:, 1]]
    assert torch.allclose(branch.at(patches_at(features, cells)), expected, atol=1e-5)


def test_focal_loss_by_hand():
    loss = heatmap_loss(
        HeatmapFocalLoss(), torch.zeros(4), torch.tensor([1, 0.5, 0, 0]), torch.tensor([True, True, True, False])
    )
    assert float(loss) == pytest.approx(0.25 * math.log(2) * (1 + 0.5**4 + 1))


def test_half_precision_logits_of_20_give_a_finite_loss_and_gradient():
    logits = torch.tensor([20, -20, 20, -20], dtype=torch.float16, requires_grad=True)
    loss = heatmap_loss(HeatmapFocalLoss(), logits, torch.tensor([1.0, 1, 0, 0]), torch.tensor(True))
    loss.backward()
    assert loss.item() == pytest.approx(20)
    assert logits.grad.tolist() == pytest.approx([0, -0.5, 0.5, 0], abs=1e-3)


def test_the_refiners_window_lies_along_the_hull():
    y, x = torch.meshgrid(torch.arange(40.0), torch.arange(60.0), indexing="ij")
    coordinates = (torch.stack([x, y])[None] + 0.5) * 4
    window = refiner.sample_windows(coordinates, torch.tensor([[[100, 80, 40, 10, math.pi / 2]]]), 4, (2, 2))
    # A quarter of the window (54 by 20 px) towards the bow, which is down, and to starboard, which is left.
    assert window[0, :, 1, 1].tolist() == pytest.approx([95, 93.5], abs=1e-3)


def test_similarity_is_one_for_either_heading_and_falls_with_distance():
    ship = torch.tensor([0, 0, 40, 10, 0.5])
    others = torch.stack(
        [ship, refiner.reversed_where(ship, True), refiner.moved(ship, torch.tensor([0, 0.5, 0, 0, 0]))]
    )
    half_a_beam = 1 - math.sqrt(1 - math.exp(-(5**2) / (8 * 10**2 / 12)))
    assert refiner.similarity(ship, others).tolist() == pytest.approx([1, 1, half_a_beam], abs=2e-3)


def sample_with(boxes):
    def instances(rows):
        return InstanceData(bboxes=torch.tensor(rows).float().reshape(-1, 6), labels=torch.zeros(len(rows)).long())

    return DetDataSample(gt_instances=instances(boxes), ignored_instances=instances([]))


@pytest.mark.parametrize(
    "config", ["chpdet_demo.py", *(f"ablations/{name}.py" for name in ("oim", "centernet_rbb", "axis_first"))]
)
@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("boxes", [[], [box(30, 30, 40, 10, 20)]], ids=["open sea", "a ship"])
def test_the_loss_is_finite_and_reaches_every_parameter(config, half, boxes):
    model = MODELS.build(load_config(CONFIGS / config).model).train()
    with torch.autocast("cpu", enabled=half):
        losses = model.loss(torch.randn(2, 3, 64, 64), [sample_with(boxes), sample_with([])])
    sum(losses.values()).backward()
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_loss_weights_reach_every_stage_and_a_stock_loss_plugs_in():
    def losses(*options):
        torch.manual_seed(0)
        model = MODELS.build(load_config(CONFIGS / "chpdet_demo.py", options).model)
        return model.loss(torch.randn(2, 3, 64, 64), [sample_with([box(30, 30, 40, 10, 20)]), sample_with([])])

    head = "model.bbox_head"
    plain, changed = losses(), losses(f"{head}.loss_weights.refined_box=6", f"{head}.loss_weights.axis=1")
    ratios = {name: float(changed[name] / loss) for name, loss in plain.items() if changed[name] != loss}
    assert ratios == pytest.approx({"loss_refined_box": 2, "loss_axis": 0.5})
    assert 0 < losses(f"{head}.loss_bbox.type=GDLoss", f"{head}.loss_bbox.loss_type=gwd")["loss_bbox"] < 10


def test_a_tile_is_full_when_its_peaks_are_although_the_second_stage_drops_them():
    model = MODELS.build(load_config(CONFIGS / "chpdet_demo.py", ["model.test_cfg.max_per_img=5"]).model).eval()
    model.bbox_head.stacks[0]["centre_heatmap"].output.bias.data.fill_(3)
    model.roi_head.outputs[-1].bias.data[6] = -20
    pixels = np.random.default_rng(0).integers(1, 255, (64, 64, 3), np.uint8)
    found = tile_model(model, ["a"] * 4, SceneSettings()).predict(pixels, 0.3)
    assert len(found) == 0 and found.is_full
