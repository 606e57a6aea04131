import pytest
import torch
import torch.nn.functional as F

import darknet_py
from darknet_py.deltas.heads import head_delta
from darknet_py.nn.activations import ACTIVATIONS

from ..support import conv, net, section, write_model, yolo

TRUTHS = [torch.tensor([[1, 0.3, 0.6, 0.2, 0.3], [0, 0.7, 0.2, 0.3, 0.3]]), torch.zeros(0, 5)]
V1 = net(8, 8) + section("connected", output=48, activation="linear")


def v1_head(**keys):
    return section("detection", side=2, num=2, classes=2, coords=4, coord_scale=50, **keys)


def test_a_users_own_loop_learns(model):
    network, images = darknet_py.load(*model).train(), torch.rand(2, 3, 32, 48)
    criterion, optimizer = darknet_py.DarknetLoss(network), torch.optim.SGD(network.parameters(), 0.01, momentum=0.9)
    losses = []
    for _ in range(150):
        optimizer.zero_grad()
        losses.append(criterion(images, TRUTHS))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 20 and criterion.statistics[0].iou > 0.7 and criterion.seen == 300


@pytest.mark.parametrize("scale", [1, 1024])
def test_deltas_into_a_connected_layer_are_clamped_whatever_scales_the_loss(scale, tmp_path):
    network, images = darknet_py.load(*write_model(tmp_path, V1 + v1_head())), torch.rand(2, 3, 8, 8)
    truths = torch.stack([TRUTHS[0]] * 2)
    delta = head_delta(network.layers[1], network.layer_outputs(images)[0], truths, (8, 8), 0).delta.flatten(1)
    (scale * darknet_py.DarknetLoss(network)(images, truths)).backward()
    assert delta.abs().max() > 2
    torch.testing.assert_close(network.layers[0].bias.grad / scale, -delta.clamp(-1, 1).mean(0))


@pytest.mark.parametrize(
    "body, factor",
    [
        (conv(14) + yolo(), 1),
        (conv(5) + section("avgpool") + section("softmax") + section("cost"), 1),
        (conv(14) + section("region", classes=2, num=2, anchors=[1, 1, 2, 2]), 1 / 8),
        (section("connected", output=48, activation="linear") + v1_head(), 1 / 8),
    ],
)
def test_loss_scale_cancels_out_where_darknet_multiplies_the_delta_by_it(body, factor, tmp_path):
    images, gradients = torch.rand(2, 3, 8, 8), []
    for scale in (1, 8):
        network = darknet_py.load(*write_model(tmp_path, net(8, 8, loss_scale=scale) + body))
        darknet_py.DarknetLoss(network)(images, TRUTHS if network.graph.heads else torch.eye(2, 5)).backward()
        gradients.append(network.layers[0].weight.grad)
    torch.testing.assert_close(gradients[1], factor * gradients[0])


def test_random_picks_any_box_but_only_at_first(tmp_path):
    head, x = darknet_py.load(*write_model(tmp_path, V1 + v1_head(random=1))).layers[1], torch.rand(1, 48, 1, 1)
    for seen, outcomes in ((63_999, 4), (64_000, 1)):
        assert len({head_delta(head, x, TRUTHS[0][None], (8, 8), seen).cost.item() for _ in range(50)}) == outcomes


def test_delta_normalizer_scales_the_gradient_but_not_the_loss(tmp_path):
    x, deltas = torch.rand(1, 14, 4, 4), []
    for factor in (1, 3):
        head = darknet_py.load(*write_model(tmp_path, net() + conv(14) + yolo(delta_normalizer=factor))).layers[1]
        deltas.append(head_delta(head, x, TRUTHS[0][None], (32, 32), 0))
    torch.testing.assert_close((3 * deltas[0].delta, deltas[0].cost), deltas[1][:2])


def test_dropout_works_in_place_for_later_readers(tmp_path):
    text = (
        net()
        + conv(4)
        + section("dropout", probability=1)
        + section("route", layers=0)
        + conv(14, 1, "linear")
        + yolo()
    )
    network = darknet_py.load(*write_model(tmp_path, text)).train()
    darknet_py.DarknetLoss(network)(torch.rand(2, 3, 32, 32), TRUTHS).backward()
    assert not network.layers[3].weight.grad.any() and network.layers[3].bias.grad.any()


def test_dropout_keeps_the_mean(tmp_path):
    layer = darknet_py.load(*write_model(tmp_path, net() + section("dropout", probability=0.2))).train().layers[0]
    dropped = layer(torch.ones(100_000))
    assert dropped.unique().tolist() == [0, 1.25] and dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_gelus_slope_is_taken_at_its_output():
    x = torch.linspace(-3, 3, 13, requires_grad=True)
    y = ACTIVATIONS["gelu"](x)
    at_output = y.detach().requires_grad_()
    torch.testing.assert_close(
        *(torch.autograd.grad(b.sum(), a) for a, b in ((x, y), (at_output, F.gelu(at_output, approximate="tanh"))))
    )
