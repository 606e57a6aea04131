import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from darknet_py.augment.detector_rendering import render
from darknet_py.augment.upload import upload

from ..support import noise

META = torch.device("meta")


def test_packed_arrays_come_out_as_they_went_in(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: tensor.clone())
    arrays = [noise(3, 5, 1), np.arange(7), np.zeros((2, 0, 5), "f4"), np.arange(6, dtype="f4").reshape(2, 3).T]
    for array, tensor in zip(arrays, upload(arrays, META), strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


@pytest.mark.parametrize("keys, most", [({"hue": 0.1}, 3), ({"mosaic": 1, "hue": 0.1}, 12)])
def test_a_minibatch_takes_few_copies(keys, most, draw):
    copies = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function, _, arguments, keywords=None):
            if function == torch.ops.aten._to_copy.default and arguments[0].is_cpu:
                copies.append(arguments[0].dtype)
            return function(*arguments, **keywords or {})

    samples = draw(noise(50, 30), "0 .5 .5 .5 .5", **keys)
    with Counting():
        render(samples, 3, True, META)
    assert 0 < len(copies) <= most and set(copies) == {torch.uint8}
