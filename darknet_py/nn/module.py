"""The base of all layer modules, and the table from spec to module."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from ..cfg.layer import Layer
from ..weights import LayerArrays

Spec = TypeVar("Spec", bound=Layer)


class HoldingModule(nn.Module):
    def hold(self, **constants: Tensor) -> None:
        """Tensors that move with the module, and are not saved."""
        for name, tensor in constants.items():
            self.register_buffer(name, tensor, persistent=False)


class LayerModule(HoldingModule, Generic[Spec]):
    """Its parameters and buffers are the spec's arrays, under the same names and in the same memory."""

    def __init__(self, spec: Spec, arrays: LayerArrays) -> None:
        super().__init__()
        self.spec = spec
        for array in spec.owner.arrays:
            tensor = torch.from_numpy(arrays[array.name]).contiguous()
            if array.learned:
                self.register_parameter(array.name, nn.Parameter(tensor))
            else:
                self.register_buffer(array.name, tensor)

    def arrays(self) -> LayerArrays:
        return {array.name: getattr(self, array.name).detach().float().cpu().numpy() for array in self.spec.arrays}

    def extra_repr(self) -> str:
        return f"{self.spec.summary} -> {self.spec.shape}".lstrip()


def with_gradient_of(value: Tensor, stand_in: Tensor) -> Tensor:
    return value.detach() + (stand_in - stand_in.detach()) if stand_in.requires_grad else value


ModuleType = TypeVar("ModuleType", bound=type[LayerModule[Any]])
MODULES: dict[type[Layer], type[LayerModule[Any]]] = {}


def implements(spec: type[Layer]) -> Callable[[ModuleType], ModuleType]:
    def register(module: ModuleType) -> ModuleType:
        MODULES[spec] = module
        return module

    return register
