"""The layers whose backward pass in Darknet is not the gradient of their forward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from ..cfg.layers.attention import ScaleChannels
from ..cfg.layers.base import Layer
from ..cfg.layers.connected import Connected
from ..cfg.layers.dropout import Dropout
from ..cfg.layers.normalization import L2Norm, Normalization
from ..cfg.layers.pooling import LocalAvgpool
from ..cfg.layers.resample import Crop
from ..cfg.layers.shortcut import Shortcut
from ..cfg.layers.softmax import Logistic, Softmax
from ..nn.layers.base import with_gradient_of
from ..nn.wiring import Operation

_DROPBLOCK_FULL_AT = 0.85


class Pass(NamedTuple):
    unit: Tensor  # what one unit of Darknet's delta is in the backward pass, known once that starts
    progress: float  # the share of max_batches that is done


def training_operation(layer: Any, context: Pass) -> Operation:
    rule = _RULES.get(type(layer.spec))
    return partial(rule, layer, context) if rule else layer


def _connected(layer: Any, context: Pass, x: Tensor) -> Tensor:
    """On a GPU, Darknet limits each delta that reaches the layer to ±1."""
    y: Tensor = layer(x)
    if y.requires_grad and not layer.spec.dialect.is_cpu_build:
        y.register_hook(lambda gradient: gradient.clamp(-context.unit.to(y.dtype), context.unit.to(y.dtype)))
    return y


def _passed_straight(layer: Any, context: Pass, x: Tensor) -> Tensor:
    return with_gradient_of(layer(x.detach().float()), x)


def _passes_nothing(layer: Any, context: Pass, x: Tensor) -> Tensor:
    y: Tensor = layer(x.detach())
    return y


def _normalization(layer: Any, context: Pass, x: Tensor) -> Tensor:
    factors: Tensor = layer.factors(x.detach())
    return x * factors


def _local_avgpool(layer: Any, context: Pass, x: Tensor) -> Tensor:
    return with_gradient_of(layer(x.detach()), layer.with_padding(x))


def _scale_channels(layer: Any, context: Pass, gate: Tensor, x: Tensor) -> Tensor:
    if layer.spec.scale_wh and not layer.spec.dialect.is_cpu_build:
        gate = with_gradient_of(gate, gate / (x.shape[2] * x.shape[3]))
    y: Tensor = layer(gate, x)
    return y


def _shortcut(layer: Any, context: Pass, *inputs: Tensor) -> Tensor:
    """Each weight is moved as if the others did not take part in its normalisation."""
    spec, shares = layer.spec, None
    if spec.arrays:
        shares = layer.shares().detach()
        slopes = {"none": 1, "softmax": shares * (1 - shares)}.get(spec.weights_normalization, shares)
        shares = with_gradient_of(shares, layer.scale * (1 if spec.dialect.is_cpu_build else slopes))
    y: Tensor = layer.join(shares, *inputs)
    return y


def _dropout(layer: Any, context: Pass, x: Tensor) -> Tensor:
    y: Tensor = layer(x, min(1, context.progress / _DROPBLOCK_FULL_AT))
    return y


_RULES: dict[type[Layer], Callable[..., Tensor]] = {
    Connected: _connected,
    **dict.fromkeys((Softmax, Logistic, L2Norm), _passed_straight),
    Crop: _passes_nothing,
    Normalization: _normalization,
    LocalAvgpool: _local_avgpool,
    ScaleChannels: _scale_channels,
    Shortcut: _shortcut,
    Dropout: _dropout,
}
