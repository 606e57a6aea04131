"""Darknet's updates, as PyTorch optimisers on the mean gradient."""

import math
from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cfg.layers.connected import Connected
from ..cfg.layers.convolution import Convolutional, Filters
from ..cfg.layers.shortcut import Shortcut
from ..deltas.backward import last_stopped_layer
from ..nn.network import Network
from ..weights import Weights

_EMA_ENDS_BEFORE_LAST = 1000


def frozen_layers(network: Network) -> list[Any]:
    """AlexeyAB's stopbackward=1 leaves the layers before it wholly alone, batch-norm statistics included."""
    graph = network.graph
    stop = last_stopped_layer(graph, math.inf) if graph.dialect.freezes_before_stop else 0
    return [layer for layer in network.layers[: max(0, stop)] if layer.spec.owner.arrays]


class Optimizer:
    def __init__(self, network: Network) -> None:
        self._options = options = network.graph.training
        frozen = frozen_layers(network)
        layers = [layer for layer in network.layers if layer.spec.arrays and layer not in frozen]
        groups: dict[tuple[bool, float, bool], list[Tensor]] = {}
        self._parameters: dict[str, Tensor] = {}
        self._convolutional: list[str] = []
        self._clipped: list[tuple[Tensor, float]] = []
        for layer in layers:
            spec = layer.spec
            uses_adam = options.adam and isinstance(spec, Filters | Connected)
            for name, parameter in layer.named_parameters():
                decays = uses_adam or name == "weight"
                groups.setdefault((uses_adam, spec.train_options.learning_rate, decays), []).append(parameter)
                self._parameters[f"{spec.index}.{name}"] = parameter
                if isinstance(spec, Convolutional):
                    self._convolutional.append(f"{spec.index}.{name}")
            if isinstance(spec, Convolutional) and (limit := spec.train_options.clip or options.clip):
                self._clipped.append((layer.weight, limit))
        shortcuts = [layer.scale for layer in layers if isinstance(layer.spec, Shortcut)]
        self._bounded = [] if network.graph.dialect.is_cpu_build else shortcuts
        self._repeats = _repeated_updates(network, frozen)

        def groups_for(adam: bool) -> list[dict[str, Any]]:
            return [
                {"params": parameters, "factor": factor, "weight_decay": options.decay * decays}
                for (uses_adam, factor, decays), parameters in groups.items()
                if uses_adam == adam
            ]

        self._optimizers: list[torch.optim.Optimizer] = []
        if groups_for(False):
            self._optimizers.append(torch.optim.SGD(groups_for(False), momentum=options.momentum, foreach=True))
        if groups_for(True):  # Darknet's Adam takes the summed gradient, which only its epsilon notices
            betas, eps = (options.beta1, options.beta2), options.eps / options.images
            self._optimizers.append(torch.optim.Adam(groups_for(True), betas=betas, eps=eps, foreach=True))
        self.averages: dict[str, Tensor] = {}  # with ema_alpha, by "layer.array"

    @torch.no_grad()
    def step(self, iteration: int, rate: float, passes: int) -> None:
        """The gradients are the sum of `passes` means."""
        gradients = []
        for parameter in self._parameters.values():
            if parameter.grad is None:  # it still decays
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        if passes > 1 and gradients:
            torch._foreach_div_(gradients, passes)
        self._bound_shortcut_updates()
        self._update(rate)
        for parameters in self._repeats:
            for parameter in parameters:
                parameter.grad = torch.zeros_like(parameter)
            self._update(rate)
        for weight, limit in self._clipped:
            weight.clamp_(-limit, limit)
        if self._options.ema_alpha and iteration >= self._options.max_batches // 2:
            self._average(iteration)

    def averaged(self, weights: Weights) -> Weights:
        """The weights with the moving averages in place of the arrays that have one."""
        layers = [dict(arrays) for arrays in weights.layers]
        for key, average in self.averages.items():
            index, name = key.split(".")
            layers[int(index)][name] = average.cpu().numpy()
        return Weights(weights.header, layers)

    def state(self) -> dict[str, np.ndarray]:
        """By "layer.array.what"."""
        tensors = {f"{name}.average": average for name, average in self.averages.items()}
        for name, parameter in self._parameters.items():
            for optimizer in self._optimizers:
                tensors |= {f"{name}.{what}": value for what, value in optimizer.state.get(parameter, {}).items()}
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """What does not apply to the present cfg, such as momentum after a change to Adam, is left out."""
        for name, parameter in self._parameters.items():
            if f"{name}.average" in state:
                self.averages[name] = _like(parameter, state[f"{name}.average"])
        for optimizer in self._optimizers:
            kinds = (
                ("momentum_buffer",) if isinstance(optimizer, torch.optim.SGD) else ("step", "exp_avg", "exp_avg_sq")
            )
            members = {parameter for group in optimizer.param_groups for parameter in group["params"]}
            for name, parameter in self._parameters.items():
                if parameter in members and f"{name}.{kinds[0]}" in state:
                    optimizer.state[parameter] = {
                        what: torch.tensor(state[f"{name}.{what}"])
                        if what == "step"
                        else _like(parameter, state[f"{name}.{what}"])
                        for what in kinds
                    }

    def _update(self, rate: float) -> None:
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["factor"]
            optimizer.step()
            optimizer.zero_grad()

    def _bound_shortcut_updates(self) -> None:
        """On a GPU, Darknet keeps the summed update of a shortcut's weights, momentum included, within ±1."""
        limit = 1 / self._options.images
        for scale in self._bounded:
            carried = self._options.momentum * self._optimizers[0].state[scale].get("momentum_buffer", 0)
            scale.grad = (scale.grad + carried).clamp(-limit, limit) - carried

    def _average(self, iteration: int) -> None:
        end = self._options.max_batches - _EMA_ENDS_BEFORE_LAST
        for name in self._convolutional:
            parameter = self._parameters[name]
            if name not in self.averages:
                self.averages[name] = parameter.detach().clone()
            if iteration < end:
                self.averages[name].lerp_(parameter, 1 - self._options.ema_alpha)
            elif iteration == end:
                parameter.copy_(self.averages[name])


def _repeated_updates(network: Network, frozen: list[Any]) -> list[list[Tensor]]:
    """Darknet updates shared weights once more for each layer that shares them, with momentum and decay alone."""
    uses = Counter(layer.spec.owner.index for layer in network.layers if layer not in frozen)
    return [
        [parameter for index in uses if uses[index] > turn for parameter in network.layers[index].parameters()]
        for turn in range(1, max(uses.values(), default=0))
    ]


def _like(parameter: Tensor, values: np.ndarray) -> Tensor:
    return torch.empty_like(parameter, requires_grad=False).copy_(torch.from_numpy(values).reshape(parameter.shape))
