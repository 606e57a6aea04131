import numpy as np
import pytest
import torch

from darknet_py.backends import forking
from darknet_py.backends.openvino.resampler import Resampler
from darknet_py.cfg.graph import read_graph
from darknet_py.ops.resize import FITS, to_batch

from ..support import conv, net, noise, write_cfg


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_it_resizes_as_torch_does(channels, tmp_path):
    graph = read_graph(write_cfg(tmp_path, net(37, 70, channels) + conv(1)))
    with forking.building:
        resampler = Resampler(graph.input, 1)
    sizes = [(1, 1), (70, 37), (1, 300), (300, 1), *np.random.default_rng(0).integers(2, 400, (12, 2))]
    images = [noise(height, width, channels) for height, width in sizes]
    images += [view for pixels in images[-2:] for view in (pixels[:, :, ::-1], pixels[1:, 1:], pixels[::-1])]
    images.append(np.frombuffer(bytes(range(120)), np.uint8).reshape(5, -1, channels))
    for fit in FITS:
        ours, expected = (to_batch(images, graph, fit=fit, resample=way)[0] for way in (resampler, None))
        torch.testing.assert_close(ours, expected, atol=1e-6, rtol=0)
