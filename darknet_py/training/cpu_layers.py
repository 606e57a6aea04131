"""Faster ways to train a [convolutional] layer with batch norm on a CPU. They differ from the plain one by rounding.

In a small net, most of the time goes into reading and writing the layers' outputs. These make fewer passes over them.

A channels-last tensor is a table with a row for each pixel. torch walks along each row with vector instructions, which
is slow if a row has only 8 or 24 channels. So we read the same memory as a *wide table*, with several pixels in each
row. Every column still belongs to one channel, and a channel's statistics are combined from its columns.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.activations import IN_PLACE, LEAKY_SLOPE
from ..nn.layers.base import ROLLING_MOMENTUM, TRAINING_EPSILON, Normalizing
from ..nn.layers.convolution import Convolutional
from ..nn.network import Network

_VECTOR, _LEAST_COLUMNS = 16, 256  # floats
_NARROW = 32  # channels


def use_cpu_layers(network: Network) -> None:
    """For FP32. Layers with a batch norm of their own, as for cbn=1 or several processes, stay as they are."""
    for layer in network.normalizing_layers():
        if isinstance(layer, Convolutional) and layer.batch_norm is Normalizing.batch_norm:
            layer.faster_training = _widening_layer if _widens(layer) else _any_layer


def _is_pointwise(layer: Convolutional) -> bool:
    """Whether it only multiplies each pixel's channels by one matrix."""
    spec = layer.spec
    has_every_pixel = spec.size == 1 and spec.border == 0 and tuple(spec.strides.of_window) == (1, 1)
    return has_every_pixel and spec.groups == 1 and not (spec.binary or spec.xnor)


def _widens(layer: Convolutional) -> bool:
    filters, channels = layer.weight.shape[:2]
    return _is_pointwise(layer) and channels <= _NARROW and filters >= 2 * channels


def _widening_layer(layer: Convolutional, x: Tensor) -> Tensor:
    """The statistics of the wide output W x follow from the narrow input's: its mean is W μ, its covariance W Σ Wᵀ.

    They are known before the convolution runs, so batch norm can be folded into the weights, as it is for inference.
    """
    centred, mean, covariance = _Centre.apply(_channels_last(x))  # type: ignore[no-untyped-call]
    weight = layer.weight.flatten(1).double()  # (filters, C)
    variance = (weight @ covariance * weight).sum(1).clamp(min=0).float()  # (filters,)
    _update_rolling_statistics(layer, layer.weight.detach().flatten(1) @ mean, variance.detach(), _pixels(x))
    factor = layer.scale * (variance + TRAINING_EPSILON).rsqrt()
    y = F.conv2d(centred, layer.weight * factor.view(-1, 1, 1, 1), layer.bias.detach())
    return IN_PLACE[layer.spec.activation](_WithBiasGradient.apply(y, layer.bias))  # type: ignore[no-untyped-call]


def _any_layer(layer: Convolutional, x: Tensor) -> Tensor:
    filters, channels = layer.weight.shape[:2]
    if _is_pointwise(layer) and filters <= _VECTOR and filters < channels:
        # The same product, but oneDNN then finds the weights' gradient three times as fast.
        product = F.conv_transpose2d(x, layer.weight.transpose(0, 1))
    else:
        product = layer.product(x)
    activation = layer.spec.activation
    y: Tensor = _BatchNorm.apply(_channels_last(product), layer.scale, layer.bias, layer, activation == "leaky")  # type: ignore[no-untyped-call]
    return y if activation == "leaky" else IN_PLACE[activation](y)


class _Centre(torch.autograd.Function):
    """x less its mean; that mean, (C,), which has no gradient; and the covariance of the channels, (C, C)."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        centred = torch.empty_like(x)
        mean = _subtract_mean(x, out=centred)
        rows = _table(centred, 1).view(-1, x.shape[3], x.shape[1])  # (N × H, W, C): short sums round less
        context.save_for_backward(centred)
        context.mark_non_differentiable(mean)
        return centred, mean, (rows.mT @ rows).sum(0, dtype=torch.float64) / _pixels(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor, _: Tensor, covariance_gradient: Tensor) -> Tensor:
        (centred,) = context.saved_tensors
        matrix = (covariance_gradient + covariance_gradient.T).float() / _pixels(centred)
        total = _channels_last(F.conv2d(centred, matrix[:, :, None, None])).add_(gradient)
        _subtract_mean(total, out=total)
        return total


class _WithBiasGradient(torch.autograd.Function):
    """`y` holds the bias already. The convolution could find its gradient too, but would take twice as long then."""

    @staticmethod
    def forward(context: Any, y: Tensor, bias: Tensor) -> Tensor:
        context.mark_dirty(y)  # so that the activation may still work in place
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, _channel_sums(_channels_last(gradient))


class _BatchNorm(torch.autograd.Function):
    """With the leaky activation if asked, whose backward pass leaves a tensor that batch norm's may overwrite."""

    @staticmethod
    def forward(context: Any, x: Tensor, scale: Tensor, bias: Tensor, layer: Convolutional, is_leaky: bool) -> Tensor:
        group = _pixels_per_row(x)
        rows = _table(x, group)  # (pixels / group, group × C)
        means, variances = (each.view(group, -1) for each in torch.batch_norm_update_stats(rows, None, None, 0.0))
        mean = means.sum(0).div_(group)  # (C,)
        variance = variances.add_(means.sub_(mean).square_()).sum(0).div_(group)  # within the columns and between them
        _update_rolling_statistics(layer, mean, variance, _pixels(x))

        inverse_deviation = variance.add_(TRAINING_EPSILON).rsqrt_()
        factor = scale * inverse_deviation
        by_channel = torch.stack([mean, inverse_deviation, factor, bias.addcmul(mean, factor, value=-1)])
        by_column, y = _for_each_column(by_channel, group), torch.empty_like(x)
        torch.addcmul(by_column[3], rows, by_column[2], out=_table(y, group))
        context.save_for_backward(x, by_channel, by_column, F.leaky_relu_(y, LEAKY_SLOPE) if is_leaky else None)
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """With g the gradient and x̂ the normalised x, the input's gradient is factor × (g − mean(g) − x̂ mean(g x̂))."""
        x, (mean, inverse_deviation, factor, _), (means, inverse_deviations, factors, _), y = context.saved_tensors
        group, count, x_gradient = _pixels_per_row(x), _pixels(x), torch.empty_like(x)
        if y is not None:
            gradient = torch.ops.aten.leaky_relu_backward(gradient, y, LEAKY_SLOPE, True, grad_input=x_gradient)
        rows, gradients = _table(x, group), _table(_channels_last(gradient), group)
        # We ask torch's own backward pass only for its two sums, of g x̂ and of g, which it makes in one pass.
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            gradients, rows, factors, None, None, means, inverse_deviations, True, 0.0, [False, True, True]
        )
        scale_gradient, bias_gradient = (each.view(group, -1).sum(0) for each in sums)

        slope = scale_gradient * inverse_deviation
        offset = (mean * slope).sub_(bias_gradient).mul_(factor)
        slopes, offsets = _for_each_column(torch.stack([slope, offset]).div_(count), group)
        result = torch.addcmul(gradients, rows, slopes, value=-1, out=_table(x_gradient, group))
        torch.addcmul(offsets, result, factors, out=result)
        return x_gradient, scale_gradient, bias_gradient, None, None


def _update_rolling_statistics(layer: Convolutional, mean: Tensor, variance: Tensor, count: int) -> None:
    layer.rolling_mean.lerp_(mean, ROLLING_MOMENTUM)
    layer.rolling_variance.lerp_(variance * (count / (count - 1)), ROLLING_MOMENTUM)


def _channel_sums(x: Tensor) -> Tensor:
    return _table(x, _pixels_per_row(x)).sum(0).view(-1, x.shape[1]).sum(0)


def _subtract_mean(x: Tensor, out: Tensor) -> Tensor:
    """Returns each channel's mean."""
    group, mean = _pixels_per_row(x), _channel_sums(x).div_(_pixels(x))
    torch.sub(_table(x, group), mean.repeat(group), out=_table(out, group))
    return mean


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _pixels(x: Tensor) -> int:
    return x.numel() // x.shape[1]


def _pixels_per_row(x: Tensor) -> int:
    channels, pixels, group = x.shape[1], _pixels(x), 1
    while (group * channels < _LEAST_COLUMNS or group * channels % _VECTOR) and pixels % (2 * group) == 0:
        group *= 2
    return group


def _table(x: Tensor, group: int) -> Tensor:
    return x.permute(0, 2, 3, 1).view(-1, group * x.shape[1])


def _for_each_column(by_channel: Tensor, group: int) -> Tensor:
    """(K, C) to (K, group × C)."""
    return by_channel[:, None].expand(-1, group, -1).contiguous().flatten(1)
