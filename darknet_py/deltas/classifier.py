"""[softmax], [logistic] and [cost]: the deltas of a classifier, whose truth has one value for each output.

`forward_softmax_layer`, `forward_logistic_layer` and `forward_cost_layer`. For the first two, truth - probability is
the negative gradient of cross-entropy by the layer's *input*, so `backward.py` passes it through the layer unchanged.
"""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cfg.layers.softmax import NO_TRUTH, Cost, CostTrainOptions, Criterion, Softmax, SoftmaxTrainOptions


@torch.no_grad()
def criterion_delta(spec: Criterion, outputs: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    """The delta, shaped like the layer's output, and the cost that Darknet prints. Always in FP32."""
    predicted, truths = outputs.float().flatten(1), truths.float().flatten(1)  # (N, outputs)
    if isinstance(spec, Cost):
        delta, errors = _cost(cast(CostTrainOptions, spec.train_options), predicted, truths)
    elif isinstance(spec, Softmax):
        counted = (truths != NO_TRUTH) & (not cast(SoftmaxTrainOptions, spec.train_options).noloss)
        cross_entropy = -predicted.clamp(min=torch.finfo(predicted.dtype).tiny).log()
        delta, errors = (truths - predicted) * counted, cross_entropy * (counted & (truths != 0))
    else:
        with torch.autocast("cuda" if outputs.is_cuda else "cpu", enabled=False):
            delta, errors = truths - predicted, F.binary_cross_entropy(predicted.nan_to_num(), truths, reduction="none")
    return delta.view(outputs.shape), errors.sum()


def _cost(options: CostTrainOptions, predicted: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    residual = truths * (1 - options.smooth) + options.smooth / truths.shape[1] - predicted
    if options.kind == "masked":
        residual = residual * (truths != NO_TRUTH)
    if options.kind == "L1":
        return options.scale * torch.where(residual > 0, 1, -1), residual.abs()
    if options.kind == "smooth":
        errors = torch.where(residual.abs() < 1, residual.square(), 2 * residual.abs() - 1)
        return options.scale * residual.clamp(-1, 1), errors
    return options.scale * residual, residual.square()
