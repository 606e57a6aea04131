"""The adversarial pass against a loop over the boxes. Only AlexeyAB's GPU build runs it."""

from itertools import product

import pytest
import torch

import darknet_py

from ..support import conv, net, section, write_model

ANCHORS = [6, 8, 14, 10]


def naive_delta(x, is_gaussian):
    rows = x.unflatten(1, (2, -1))
    delta, step = torch.zeros_like(rows), 2 if is_gaussian else 1
    for image, anchor, y, column in product(range(len(x)), range(2), range(x.shape[2]), range(x.shape[3])):
        raw, out = rows[image, anchor, :, y, column], delta[image, anchor, :, y, column]
        size = raw[2 * step].exp() * ANCHORS[2 * anchor] / 8 * raw[3 * step].exp() * ANCHORS[2 * anchor + 1] / 6
        scale, objectness, classes = size.sqrt(), raw[4 * step].sigmoid(), raw[4 * step + 1 :].sigmoid()
        out[4 * step] = scale * 0.5 * -objectness
        detected = [bool(objectness * p > 0.25) for p in classes]
        for index, p in enumerate(classes):
            if detected[index]:
                out[4 * step + 1 + index] = scale * -p
            elif any(detected) and not is_gaussian:
                out[5 + index] = scale * (1 - p)
        if any(detected) and not is_gaussian:
            out[:4] = scale * -torch.cat([raw[:2].sigmoid(), raw[2:4]])
    return delta.flatten(1, 2)


@pytest.mark.parametrize("kind, filters", [("yolo", 14), ("Gaussian_yolo", 22)])
def test_the_delta_at_the_image(kind, filters, tmp_path):
    head = section(kind, classes=2, num=2, anchors=ANCHORS, obj_normalizer=0.5)
    text = net(8, 6) + conv(4, stride=2, batch_normalize=1) + conv(filters, 1, "linear") + head
    network, images = darknet_py.load(*write_model(tmp_path, text)), torch.rand(2, 3, 6, 8, requires_grad=True)
    x = network.layer_outputs(images)[1]
    (expected,) = torch.autograd.grad(x, images, naive_delta(x.detach(), kind != "yolo"))
    before = {name: value.clone() for name, value in network.state_dict().items()}
    torch.testing.assert_close(darknet_py.DarknetLoss(network.train()).adversarial_delta(images, 2, 1), expected)
    torch.testing.assert_close(dict(network.state_dict()), before)
    assert all(layer.training for layer in network.layers) and all(p.grad is None for p in network.parameters())
