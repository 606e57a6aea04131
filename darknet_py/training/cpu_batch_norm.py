"""Batch norm for the CPU, with the results of `F.batch_norm` in about a third of the time on narrow nets.

A channels-last tensor is a table with a row for each pixel. torch walks along each row with vector instructions, which
is slow if a row has only 8 or 24 channels. So we read the same memory as a table with several pixels in each row.
Every column then belongs to one channel, and a channel's statistics are combined from its columns.
"""

from typing import Any

import torch
from torch import Tensor

from ..nn.layers.base import ROLLING_MOMENTUM, TRAINING_EPSILON, Normalizing

_VECTOR, _LEAST_COLUMNS = 16, 256  # floats


def wide_batch_norm(x: Tensor, rolling_mean: Tensor, rolling_variance: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    if x.dtype != torch.float32 or not x.is_contiguous(memory_format=torch.channels_last):
        return Normalizing.batch_norm(x, rolling_mean, rolling_variance, scale, bias)
    y: Tensor = _WideBatchNorm.apply(x, rolling_mean, rolling_variance, scale, bias)  # type: ignore[no-untyped-call]
    return y


class _WideBatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, rolling_mean: Tensor, rolling_variance: Tensor, scale: Tensor, bias: Tensor
    ) -> Tensor:
        group, count = _pixels_per_row(x), x.numel() // len(scale)
        rows = _table(x, group)  # (pixels / group, group × C)
        means, variances = (each.view(group, -1) for each in torch.batch_norm_update_stats(rows, None, None, 0.0))
        mean = means.mean(0)  # (C,)
        variance = (variances + (means - mean).square()).mean(0)  # within the columns, plus between them
        rolling_mean.lerp_(mean, ROLLING_MOMENTUM)
        rolling_variance.lerp_(variance * (count / (count - 1)), ROLLING_MOMENTUM)

        inverse_deviation = (variance + TRAINING_EPSILON).rsqrt()
        factor = scale * inverse_deviation
        y = torch.empty_like(x)
        offsets, factors = _for_each_column(group, bias - mean * factor, factor)
        torch.addcmul(offsets, rows, factors, out=_table(y, group))
        context.save_for_backward(x, mean, inverse_deviation, factor)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """With g the gradient and x̂ the normalised x, the input's gradient is factor × (g − mean(g) − x̂ mean(g x̂))."""
        x, mean, inverse_deviation, factor = context.saved_tensors
        group, count = _pixels_per_row(x), x.numel() // len(mean)
        rows, gradients = _table(x, group), _table(gradient.contiguous(memory_format=torch.channels_last), group)
        means, inverse_deviations, factors = _for_each_column(group, mean, inverse_deviation, factor)
        # We ask torch's own backward pass only for its two sums, of g x̂ and of g, which it makes in one pass.
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            gradients, rows, factors, None, None, means, inverse_deviations, True, 0.0, [False, True, True]
        )
        scale_gradient, bias_gradient = (each.view(group, -1).sum(0) for each in sums)

        slope = scale_gradient * inverse_deviation / count
        slopes, offsets = _for_each_column(group, slope, factor * (mean * slope - bias_gradient / count))
        x_gradient = torch.empty_like(x)
        result = torch.addcmul(gradients, rows, slopes, value=-1, out=_table(x_gradient, group))
        torch.addcmul(offsets, result, factors, out=result)
        return x_gradient, None, None, scale_gradient, bias_gradient


def _pixels_per_row(x: Tensor) -> int:
    channels, group = x.shape[1], 1
    pixels = x.numel() // channels
    while (group * channels < _LEAST_COLUMNS or group * channels % _VECTOR) and pixels % (2 * group) == 0:
        group *= 2
    return group


def _table(x: Tensor, group: int) -> Tensor:
    return x.permute(0, 2, 3, 1).view(-1, group * x.shape[1])


def _for_each_column(group: int, *by_channel: Tensor) -> list[Tensor]:
    return [torch.cat([values] * group) for values in by_channel]
