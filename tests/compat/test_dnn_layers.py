"""Nets of a layer or two, called as OpenCV's own importer tests call theirs. Most have no weights file."""

import numpy as np
import pytest

from darknet_py import DarknetError
from darknet_py.compat import dnn

from ..support import conv, net, section, write_cfg, write_model

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(not hasattr(cv2.dnn, "readNetFromDarknet"), reason="needs OpenCV 4")


def pool(size=1, stride=1, **keys):
    return section("maxpool", size=size, stride=stride, **keys)


SMALL = net(7, 5, 6)
TWICE = SMALL + pool() + pool(3) + section("route", layers=[0, 1])
WITHOUT_WEIGHTS = {
    "shortcut": SMALL + pool(3) + section("shortcut", from_=-1, activation="linear"),
    "shortcut with alpha": SMALL + pool() + pool(3) + section("shortcut", from_=0, activation="leaky", alpha=2.5),
    "shortcut with relu": SMALL + pool() + section("shortcut", from_=-1, activation="relu"),
    "shortcut from fewer channels": TWICE + section("shortcut", from_=0),
    "shortcut from more channels": TWICE + section("route", layers=0) + section("shortcut", from_=-2),
    "upsample": SMALL + section("upsample", stride=3),
    "activation in a pool": SMALL + pool(activation="tanh"),
    "avgpool and softmax": SMALL + section("avgpool") + section("softmax"),
    "crop": SMALL + section("crop", crop_height=2, crop_width=4, flip=1, exposure=1, saturation=1, angle=0),
    "region": net(4, 3, 16) + section("region", anchors=[1, 2, 3, 1.5], classes=3, coords=4, num=2, softmax=1),
    "reorg": net(6, 4, 8) + section("reorg", stride=2),
    "route of a group": SMALL + pool(2, 2) + section("route", layers=-1, groups=3, group_id=1),
    "route of several groups": SMALL
    + pool()
    + pool(3)
    + section("route", layers=[-2, -1], groups=2, group_id=1)
    + pool(),
    "maxpool": SMALL + pool(3, 2, padding=2),
    "scale_channels": net(4, 4, 2) + pool() + pool(4, padding=0) + section("scale_channels", from_=0),
    "activations anywhere, and routes past them": SMALL
    + pool(activation="mish")
    + pool(3, activation="linear")
    + section("route", layers=[0, -1], activation="logistic")
    + section("shortcut", from_=-3)
    + section("route", layers=[2, 3])
    + section("upsample", stride=2, activation="swish"),
}
WITH_WEIGHTS = {
    "mish": SMALL + conv(3, activation="mish"),
    "convolutional": SMALL + conv(6, stride=2) + conv(6, activation="swish", groups=3) + conv(6, groups=6),
    "connected": SMALL
    + section("connected", output=5, activation="leaky")
    + section("dropout", probability=0.2)
    + section("connected", output=3, activation="leaky"),
    "sam": SMALL + conv(3) + conv(3, 1, "logistic") + section("sam", from_=-2),
}


@pytest.mark.parametrize("name", WITHOUT_WEIGHTS | WITH_WEIGHTS)
def test_as_in_opencv(name, tmp_path):
    if name in WITH_WEIGHTS:
        files = write_model(tmp_path, WITH_WEIGHTS[name])
    else:
        files = write_cfg(tmp_path, WITHOUT_WEIGHTS[name]), ""
    ours, theirs = (module.readNet(*map(str, files)) for module in (dnn, cv2.dnn))
    assert ours.getLayerNames() == theirs.getLayerNames() and ours.getLayerTypes() == theirs.getLayerTypes()
    assert ours.getUnconnectedOutLayersNames() == theirs.getUnconnectedOutLayersNames()
    blob = np.random.default_rng(0).standard_normal((1, *ours.graph.input), np.float32)
    theirs.setInput(blob)
    expected = theirs.forward()
    ours.setInput(blob)
    np.testing.assert_allclose(ours.forward(), expected, atol=1e-5, rtol=1e-5, strict=True)
    ours.setInput(blob.repeat(2, 0))
    first, second = ours.forward()
    np.testing.assert_allclose(first.reshape(expected.shape), expected, atol=1e-5, rtol=1e-5)
    np.testing.assert_array_equal(first, second)


def test_a_bad_layer_number_after_an_added_activation(tmp_path):
    with pytest.raises(DarknetError, match=r"net\.cfg:10: layers must name earlier layers"):
        dnn.readNet(write_cfg(tmp_path, SMALL + pool(activation="tanh") + section("route", layers=1)))
