import pytest
import torch
import torch.nn.functional as F

from darknet_py.training.cpu_batch_norm import wide_batch_norm


def plain(*arguments):
    return F.batch_norm(*arguments, training=True, momentum=0.01)


@pytest.mark.parametrize(
    "shape", [(4, 8, 16, 16), (2, 24, 6, 10), (3, 5, 7, 7), (2, 1, 4, 4), (4, 300, 1, 1), (2, 256, 3, 3)]
)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize("offset, tolerance", [(1, 1e-5), (300, 2e-4)])
def test_it_equals_torchs_in_double_precision(shape, layout, offset, tolerance):
    x, gradient = (torch.randn(shape) * 2 + offset).contiguous(memory_format=layout), torch.randn(shape)
    by_channel = torch.randn(4, shape[1])
    by_channel[2, 1:2] = 0  # a scale that pruning has left at 0

    def outcome(function, dtype):
        inputs, mean, variance, scale, bias = (each.to(dtype, copy=True) for each in (x, *by_channel))
        learned = [each.requires_grad_() for each in (inputs, scale, bias)]
        y = function(inputs, mean, variance, scale, bias).mul_(2)
        return y, mean, variance, *torch.autograd.grad(y, learned, gradient.to(dtype))

    for ours, exact in zip(outcome(wide_batch_norm, torch.float32), outcome(plain, torch.float64), strict=True):
        assert (ours - exact).abs().max() <= tolerance * exact.abs().max()
