import numpy as np
import pytest
import torch

from darknet_py.cfg.graph import read_graph
from darknet_py.inference.postprocess import Postprocessor

from ..support import conv, detector_cfg, net, section, write_cfg, yolo

ANCHORS = {"classes": 3, "num": 2, "anchors": [2, 3, 4, 2]}
CFGS = {
    "two yolo": detector_cfg(3) + section("route", layers=0) + conv(16, stride=3) + yolo(3, scale_x_y=1.1),
    "diounms": detector_cfg(nms_kind="diounms", new_coords=1),
    "gaussian": net(8, 6) + conv(24) + section("Gaussian_yolo", **ANCHORS),
    "region": net(9, 7) + conv(16) + section("region", softmax=1, **ANCHORS),
    "detection": net(7, 7) + conv(13) + section("detection", classes=3, num=2, coords=4, sqrt=1),
}


@pytest.mark.parametrize("text", CFGS.values(), ids=CFGS)
@torch.inference_mode()
def test_the_traced_selection_equals_the_plain_one(text, tmp_path):
    graph = read_graph(write_cfg(tmp_path, text))
    plain, traced = Postprocessor(graph), Postprocessor(graph)
    traced.prepare()
    counts = []
    for batch, threshold, overlap in [(1, 0.25, 0.1), (3, 0.01, 0.45), (2, 0.45, 0.05), (2, 0.7, 0), (1, 1, 0.45)]:
        outputs = [torch.rand(batch, *head.input) * 2 - 1 for head in graph.heads]
        for head, x in zip(graph.heads, outputs, strict=True):
            if head.kind != "detection":
                x[0, 2, 0] = 1e30  # a width that overflows
        arguments = outputs, 1 + torch.rand(batch, 2), threshold, overlap
        for ours, expected in zip(traced.select(*arguments), plain.select(*arguments), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5, strict=True)
        counts.append(len(expected))
    assert counts[0] > 3 and counts[-1] == 0
