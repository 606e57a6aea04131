"""cbn=1 against the formulas of AlexeyAB's GPU code."""

import torch

import darknet_py

from ..support import conv, net, section, write_model


def test_statistics_are_pooled_over_the_minibatches_of_each_batch(tmp_path):
    text = net(5, 4, batch=6, subdivisions=3) + conv(4, activation="linear", cbn=1) + section("cost")
    network = darknet_py.load(*write_model(tmp_path, text)).train()
    loss, layer = darknet_py.DarknetLoss(network), network.layers[0]
    rolling = torch.stack([layer.rolling_mean, layer.rolling_variance])
    scale, bias = layer.scale.detach()[:, None, None], layer.bias.detach()[:, None, None]
    mean = mean_square = 0

    def average(values):
        return values.mean((0, 2, 3))[:, None, None]

    for turn in (1, 2, 3, 1, 2):
        images, truths = torch.rand(2, 3, 4, 5) * turn, torch.rand(2, 4, 4, 5)
        product = layer.product(images)
        x = product.detach()
        mean = average(x) / turn + (1 - 1 / turn) * mean
        mean_square = average(x**2) * 40 / 39 / turn + (1 - 1 / turn) * mean_square
        variance = mean_square - mean**2
        rolling = 0.99 * rolling + 0.01 * torch.stack([mean.flatten(), variance.flatten()])
        normal = (x - mean) / (variance + 1e-5).sqrt()
        gradient = (normal * scale + bias - truths) / 2
        by_x = scale / (variance + 1e-5).sqrt() * (gradient - average(gradient) - normal * average(gradient * normal))
        expected = [*torch.autograd.grad(product, layer.weight, by_x), (gradient * normal).sum((0, 2, 3))]
        expected.append(gradient.sum((0, 2, 3)))

        network.zero_grad()
        loss(images, truths).backward()
        ours = [layer.weight.grad, layer.scale.grad, layer.bias.grad]
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(torch.stack([layer.rolling_mean, layer.rolling_variance]), rolling)
    assert loss.phase(0, 0) is None
