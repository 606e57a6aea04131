"""The `class_name` column of a result."""

from typing import Any

import numpy as np


class ClassNames(list[str]):
    """A list of strings that can also be used like the NumPy columns beside it.

    Compared with one string it gives a mask, as in `found[found.class_name == "dog"]`. A mask also selects from it.
    """

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([name == other for name in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice) or np.ndim(which):
            return ClassNames(np.array(self, object)[which])
        return super().__getitem__(which)
