import pytest
import torch
from helpers import needs_ops
from mmrotate.registry import MODELS
from torchvision.ops import deform_conv2d

from chpdet_plugin.engine.muon import MuonAdamW, orthogonalised
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.models import backbone
from chpdet_plugin.models.deform import deform_by_lookup
from chpdet_plugin.models.oim import OIMNeck, rotated_filters


def test_a_turn_moves_the_outer_taps_one_step_round_the_ring():
    turned = rotated_filters(torch.arange(9.0).view(1, 1, 3, 3))[:, 0, 0]
    assert turned[1].tolist() == [[3, 0, 1], [6, 4, 2], [7, 8, 5]]
    assert torch.equal(turned[2], turned[0].rot90(-1))


def test_the_oim_and_its_gradients_are_those_of_the_strongest_of_eight_convolutions():
    layer, features = OIMNeck(6, 4).stacks[0], torch.randn(2, 6, 9, 11, requires_grad=True)
    responses = [torch.conv2d(features, turned, layer.bias, padding=1) for turned in rotated_filters(layer.weight)]
    ours, plain = (
        [output, *torch.autograd.grad(output.square().mean(), [features, layer.weight, layer.bias])]
        for output in (layer(features), torch.stack(responses).amax(0))
    )
    torch.testing.assert_close(ours, plain)


def test_the_oims_output_turns_with_its_input_and_two_plain_convolutions_do_not():
    features = torch.randn(1, 6, 9, 9)
    for rotating in (True, False):
        neck = OIMNeck(6, 4, rotating=rotating)
        turned_first, turned_last = neck([features.rot90(1, (2, 3))])[0], neck([features])[0].rot90(1, (2, 3))
        assert torch.allclose(turned_first, turned_last, atol=1e-5) == rotating


@needs_ops
def test_the_oim_matches_mmrotates_orconv_and_pooling():
    from mmrotate.models.utils import ORConv2d, RotationInvariantPooling

    ours, theirs = OIMNeck(6, 4).stacks[0], ORConv2d(6, 4, kernel_size=3, padding=1, arf_config=(1, 8))
    theirs.weight.data = ours.weight.data[:, :, None].clone()
    theirs.bias.data = ours.bias.data.repeat_interleave(8)
    features = torch.randn(2, 6, 9, 11)
    assert torch.allclose(ours(features), RotationInvariantPooling(32, 8)(theirs(features)), atol=1e-5)


def test_the_looked_up_deformable_convolution_and_its_gradients_match_torchvision(monkeypatch):
    monkeypatch.setattr("chpdet_plugin.models.deform.CELLS_AT_ONCE", 50)
    inputs = torch.randn(2, 5, 7, 9), 2 * torch.randn(2, 18, 7, 9), torch.rand(2, 9, 7, 9), torch.randn(4, 5, 3, 3)
    features, offsets, mask, weight = (tensor.requires_grad_() for tensor in inputs)
    outputs = deform_by_lookup(*inputs), deform_conv2d(features, offsets, weight, padding=(1, 1), mask=mask)
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(one.sin().sum(), inputs) for one in outputs), atol=1e-3, rtol=0)


@needs_ops
def test_the_looked_up_alignment_is_mmrotates():
    settings = dict(feat_channels=4, kernel_size=3, strides=[8])
    stock, ours = (MODELS.build(dict(settings, type=kind)) for kind in ("AlignConv", "LookupAlignConv"))
    ours.load_state_dict(stock.state_dict())
    maps, anchors = [torch.randn(2, 4, 5, 6)], [[torch.rand(30, 5) * torch.tensor([48, 40, 60, 20, 3])] for _ in "ab"]
    torch.testing.assert_close(ours(maps, anchors), stock(maps, anchors), atol=1e-4, rtol=0)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_backbones_maps_are_laid_out_as_its_images(layout):
    maps = backbone.TimmBackbone("resnet10t", pretrained=False)(torch.randn(2, 3, 64, 64).to(memory_format=layout))
    assert [level.is_contiguous(memory_format=layout) for level in maps] == [True] * 4


@pytest.mark.parametrize("deform", [True, False])
def test_the_dla_path_ends_at_stride_4(deform):
    neck = MODELS.build(dict(type="DLAUpNeck", in_channels=[4, 8, 16, 32], deform=deform))
    pyramid = [torch.randn(1, 4 << level, 16 >> level, 24 >> level) for level in range(4)]
    assert neck(pyramid)[0].shape == (1, 4, 16, 24)


def test_frozen_stages_keep_their_weights_and_statistics():
    model = backbone.TimmBackbone("resnet10t", pretrained=False, frozen=["conv1", "bn1"]).train()
    model(torch.randn(2, 3, 32, 32) + 1)[-1].sum().backward()
    assert model.body.bn1.running_mean.abs().sum() == 0
    assert model.body.bn1.weight.grad is None
    assert model.body.layer1[0].bn1.running_mean.abs().sum() > 0


def test_a_failed_download_is_an_error_not_a_random_start(monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no route")

    model = backbone.TimmBackbone("resnet10t")
    monkeypatch.setattr(backbone.timm, "create_model", offline)
    with pytest.raises(ChpdetError, match=r"resnet10t.*no route.*pretrained=False"):
        model.init_weights()


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_their_values(shape):
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    middle = left.T @ orthogonalised([matrix])[0] @ right.T
    assert torch.allclose(middle, middle.diag().diag(), atol=1e-4)
    assert 0.6 < middle.diag().min() < middle.diag().max() < 1.2


def test_orthogonalising_a_nearly_singular_matrix_equals_the_plain_iteration():
    matrix = torch.randn(48, 48) @ torch.logspace(0, -7, 48).diag() @ torch.randn(48, 400)
    expected = (matrix / matrix.norm()).double()
    for _ in range(5):
        gram = expected @ expected.T
        expected = 3.4445 * expected + (2.0315 * gram - 4.775 * torch.eye(48)) @ gram @ expected
    assert torch.linalg.matrix_norm(orthogonalised([matrix])[0] - expected, 2) < 0.02


def test_matrices_orthogonalised_together_do_not_affect_each_other():
    matrices = [torch.randn(16, 40), 1e-4 * torch.randn(90, 16), torch.randn(24, 24), torch.zeros(16, 16)]
    torch.testing.assert_close(
        orthogonalised(matrices), [orthogonalised([one])[0] for one in matrices], atol=1e-4, rtol=0
    )


def test_muon_fits_a_linear_map_with_its_bias():
    layer, wanted, inputs = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16), torch.randn(64, 16)
    optimiser = MuonAdamW(layer.parameters(), lr=0.05, weight_decay=0)
    for _ in range(200):
        optimiser.zero_grad()
        (layer(inputs) - wanted(inputs).detach()).square().mean().backward()
        optimiser.step()
        optimiser.param_groups[0]["lr"] *= 0.98
    assert torch.allclose(layer.weight, wanted.weight, atol=0.01)
    assert torch.allclose(layer.bias, wanted.bias, atol=0.01)


def test_with_local_context_the_far_side_of_a_tile_changes_nothing():
    image = torch.randn(1, 3, 64, 1536)
    changed = torch.cat([image[..., :1280], 5 + image[..., 1280:]], dim=3)
    for context_px in (None, 192):
        model = backbone.TimmBackbone("mobilenetv3_small_050", pretrained=False, context_px=context_px).eval()
        first, second = (model(pixels)[1][..., :8] for pixels in (image, changed))
        assert torch.equal(first, second) == bool(context_px)
