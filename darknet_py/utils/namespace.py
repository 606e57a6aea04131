"""Lets one formula serve NumPy arrays and torch tensors, without importing torch.

The two libraries spell much alike: `minimum`, `maximum`, `where`, `concatenate`, `stack`, `arange`, `x.clip` and the
operators. By the convention of the Python array API standard, the library in use is called `xp`.
"""

import sys
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", NDArray[Any], "Tensor")


def array_namespace(x: object) -> Any:
    """The module `torch` for a tensor, and `numpy` for anything else."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())  # whoever has a tensor has imported torch
    return sys.modules["torch"] if isinstance(x, tensor) else np


def as_type(x: Any, dtype: str) -> Any:
    """The values as "float32" or "int64". This is a step that the libraries spell differently."""
    xp = array_namespace(x)
    return x.astype(dtype) if xp is np else x.to(getattr(xp, dtype))
