"""What only Darknet's GPU builds do, or do right, against its description."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from darknet_py import DarknetLoss, load
from darknet_py.cfg.layers.softmax import NO_TRUTH
from darknet_py.training.optimizer import Optimizer

from ..support import TREE, conv, net, section, write_cfg, write_model


def gradient(network, images, truths, **options):
    """Of the images."""
    images = images.clone().requires_grad_()
    DarknetLoss(network.train())(images, truths, **options).backward()
    return images.grad * len(images)


def test_dropblock_drops_one_growing_square_from_a_channel_and_keeps_the_mean(tmp_path):
    block = section("dropout", probability=0.3, dropblock=1, dropblock_size_abs=4)
    layer = load(write_cfg(tmp_path, net(8, 10, 200) + block)).train().layers[0]
    for strength, side in ((1, 4), (0.5, 2)):
        y = layer(torch.ones(4, 200, 10, 8), strength)
        holes = y == 0
        assert {*holes.sum((2, 3)).flatten().tolist()} == {0, side**2}
        assert {*holes.any(2).sum(2).flatten().tolist()} == {0, side}
        chance = 1 - (1 - 0.3 * strength / side**2) ** 80
        assert holes.flatten(2).any(2).float().mean().item() == pytest.approx(chance, abs=0.05)
        torch.testing.assert_close(y.mean((1, 2, 3)), torch.ones(4))


def test_dropblock_starts_from_nothing(tmp_path):
    network = load(write_cfg(tmp_path, net(8, 8, 9, max_batches=10) + section("dropout", dropblock=1) + "[cost]"))
    images = torch.ones(4, 9, 8, 8)
    assert gradient(network, images, 0 * images, iteration=0).all()
    assert not gradient(network, images, 0 * images, iteration=9).all()


def test_a_training_crop_is_a_window_of_each_image_flipped_or_not(tmp_path):
    network = load(write_cfg(tmp_path, net(12, 10) + section("crop", crop_width=5, crop_height=4, flip=1))).train()
    down, across = torch.meshgrid(torch.arange(10.0), torch.arange(12.0), indexing="ij")
    (crops,) = network(torch.stack([across, down, across]).expand(200, -1, -1, -1))
    xs, ys, _ = ((crops + 1) / 2).unbind(1)
    torch.testing.assert_close((xs.diff(dim=2).abs(), ys.diff(dim=1)), (torch.ones(200, 4, 4), torch.ones(200, 3, 5)))
    assert 70 < (xs[:, 0, 1] > xs[:, 0, 0]).sum() < 130
    assert [round(float(value)) for value in (xs.min(), xs.max(), ys.min(), ys.max())] == [0, 11, 0, 9]


def test_a_training_crop_turns_and_recolours_within_its_limits(tmp_path):
    keys = {"crop_width": 2, "crop_height": 1, "noadjust": 1}
    turning = load(write_cfg(tmp_path, net(40, 40, 1) + section("crop", angle=30, **keys))).train()
    (crops,) = turning(torch.arange(1.0, 41).expand(300, 1, 40, 40))
    assert crops.diff(dim=3).median().item() == pytest.approx(np.cos(np.radians(15)), abs=0.02)
    colouring = load(write_cfg(tmp_path, net(2, 1) + section("crop", saturation=2, exposure=1.5, **keys))).train()
    (crops,) = colouring(torch.tensor([0.5, 0.4, 0.3]).view(3, 1, 1).expand(500, 3, 1, 2))
    exposure, saturation = crops[:, 0] / 0.5, (1 - crops[:, 2] / crops[:, 0]) / 0.4
    limits = [float(limit) for factors in (exposure, saturation) for limit in factors.aminmax()]
    assert limits == pytest.approx([1 / 1.5, 1.5, 1 / 2, 2], rel=0.03)


@pytest.mark.parametrize("key", ["binary", "xnor"])
def test_binary_convolutions_pass_gradients_through_their_signs(key, tmp_path):
    network = load(*write_model(tmp_path, net(5, 5) + conv(2, activation="linear", **{key: 1}) + "[cost]"))
    layer, images = network.layers[0], 2 * torch.randn(2, 3, 5, 5)
    x = (images.sign() if key == "xnor" else images.clone()).requires_grad_()
    weight = (layer.weight.sign() * layer.weight.abs().mean((1, 2, 3), keepdim=True)).detach().requires_grad_()
    (F.conv2d(x, weight, layer.bias.detach(), padding=1).square().sum() / 2).backward()
    ours = gradient(network, images, torch.zeros(2, 50))
    torch.testing.assert_close(ours, x.grad * (images.abs() < 1) if key == "xnor" else x.grad)
    torch.testing.assert_close(2 * layer.weight.grad, weight.grad)


def test_a_tree_learns_nothing_where_there_is_no_truth(tmp_path):
    network = load(write_cfg(tmp_path, net(1, 1, len(TREE)) + section("softmax", tree="net.tree")))
    images, truths = torch.randn(1, len(TREE), 1, 1), torch.tensor([[0, 1, 0] + [NO_TRUTH] * 7])
    expected = torch.where(truths == NO_TRUTH, 0, network(images)[0].flatten(1) - truths)
    torch.testing.assert_close(gradient(network, images, truths).flatten(1), expected)


def test_a_smoothed_cost(tmp_path):
    network = load(write_cfg(tmp_path, net(1, 1, 2) + section("cost", smooth=0.2)))
    ours = gradient(network, torch.zeros(1, 2, 1, 1), torch.tensor([[1.0, 0.0]]))
    assert ours.flatten().tolist() == pytest.approx([-0.9, -0.1])


def test_a_spatial_gate_gets_the_mean_over_the_pixels(tmp_path):
    gate = conv(3) + conv(1, activation="logistic") + section("scale_channels", from_=0, scale_wh=1) + "[cost]"
    model, images, truths = write_model(tmp_path, net(4, 5) + gate), torch.rand(2, 3, 5, 4), torch.rand(2, 60)
    on_gpu, on_cpu = (load(*model, cpu_parity=parity) for parity in (False, True))
    for network in (on_gpu, on_cpu):
        gradient(network, images, truths)
    torch.testing.assert_close(20 * on_gpu.layers[1].weight.grad, on_cpu.layers[1].weight.grad)


@pytest.mark.parametrize("normalization, slope", [("relu", 1 / 2), ("softmax", 1 / 4)])
@pytest.mark.parametrize("truth", [1.1, 100])
def test_a_shortcuts_weights_move_by_a_bounded_update_without_decay(normalization, slope, truth, tmp_path):
    join = section("shortcut", from_=0, weights_type="per_feature", weights_normalization=normalization)
    network = load(write_cfg(tmp_path, net(1, 1, 1, batch=2, decay=0.5, momentum=0.9) + "[empty]\n" + join + "[cost]"))
    optimizer, scale, update = Optimizer(network), network.layers[1].scale, 0
    for iteration in (1, 2):
        before = scale.detach().clone()
        gradient(network, torch.ones(2, 1, 1, 1), torch.full((2, 1), truth))
        optimizer.step(iteration, 0.1, 1)
        update = min(1, 0.9 * update + 2 * (truth - 1) * slope)
        assert (scale - before).flatten().tolist() == pytest.approx([0.1 * update / 2] * 2, rel=2e-3)


def test_shared_weights_stay_one_through_copies_and_casts_and_are_saved_once(tmp_path):
    cfg, weights = write_model(
        tmp_path, net(6, 6) + conv(3, batch_normalize=1) + conv(3, batch_normalize=1, share_index=0)
    )
    network = copy.deepcopy(load(cfg, weights)).double()
    first, second = network.layers
    assert first.weight is second.weight and first.rolling_mean is second.rolling_mean
    network.save_weights(tmp_path / "again.weights")
    assert (tmp_path / "again.weights").read_bytes() == weights.read_bytes()


@pytest.mark.parametrize("dialect, floats", [("pjreddie", 9), ("alexeyab", 12)])
def test_the_length_of_the_weights_tells_whose_batchnorm_it_is(dialect, floats, tmp_path):
    network = load(*write_model(tmp_path, net(4, 4) + "[batchnorm]", dialect=dialect))
    assert (network.graph.dialect.name, network.graph.weight_floats) == (dialect, floats)
    layer, images = network.layers[0], torch.rand(2, 3, 4, 4)
    expected = F.batch_norm(images, layer.rolling_mean, layer.rolling_variance, layer.scale, layer.bias)
    torch.testing.assert_close(network(images)[0], expected)
    assert layer.bias.any() == layer.scale.requires_grad == (dialect == "alexeyab")
