"""`cbn=1`: YOLOv4's cross-minibatch normalisation, CmBN (arXiv:2004.10934; `fast_v_cbn_kernel` in blas_kernels.cu).

A small minibatch gives noisy statistics. So each minibatch is normalised by the statistics of all the minibatches of
its batch so far. Outside training it is ordinary batch norm.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers.base import ROLLING_MOMENTUM, TRAINING_EPSILON


class CrossMinibatchNorm:
    """Takes the place of a layer's `batch_norm`. It starts afresh after every `minibatches` calls."""

    def __init__(self, minibatches: int) -> None:
        self.minibatches = minibatches
        self._moments: list[Tensor] = []  # of each minibatch so far, (2, C): the means of x and of x²

    def __call__(
        self, x: Tensor, rolling_mean: Tensor, rolling_variance: Tensor, scale: Tensor, bias: Tensor
    ) -> Tensor:
        if len(self._moments) >= self.minibatches:
            self._moments = []
        values, count = x.detach().float(), x.numel() // x.shape[1]
        self._moments.append(torch.stack([values.mean((0, 2, 3)), values.square().sum((0, 2, 3)) / (count - 1)]))
        mean, mean_square = torch.stack(self._moments).mean(0)  # (C,) each
        variance = (mean_square - mean.square()).clamp(min=0)
        rolling_mean.lerp_(mean, ROLLING_MOMENTUM)
        rolling_variance.lerp_(variance, ROLLING_MOMENTUM)
        y: Tensor = _WithGivenStatistics.apply(x, scale, bias, mean, variance)  # type: ignore[no-untyped-call]
        return y


class _WithGivenStatistics(torch.autograd.Function):
    """Darknet gives the pooled statistics to cuDNN's backward pass, which takes them for this minibatch's own."""

    @staticmethod
    def forward(context: Any, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        context.save_for_backward(x, scale, mean, (variance + TRAINING_EPSILON).rsqrt())
        return F.batch_norm(x, mean, variance, scale, bias, eps=TRAINING_EPSILON)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, mean, inverse_deviation = context.saved_tensors
        by_x, by_scale, by_bias = torch.ops.aten.native_batch_norm_backward(
            gradient, x, scale, None, None, mean, inverse_deviation, True, TRAINING_EPSILON, [True] * 3
        )
        return by_x, by_scale, by_bias, None, None
