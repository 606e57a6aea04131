"""Sends a batch's many small tables to the device without waiting for it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 16  # bytes


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """All in one copy. An ordinary `.to(device)` would first wait for the GPU to finish its queue, for each array."""
    tensors = [torch.from_numpy(np.ascontiguousarray(array)) for array in arrays]
    if device.type == "cpu":
        return tensors
    starts = np.cumsum([0, *(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]).tolist()

    def parts(buffer: Tensor) -> list[Tensor]:
        return [
            buffer[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            for start, tensor in zip(starts, tensors, strict=False)
        ]

    # Only pinned memory can be copied in the background. torch does not reuse it until that copy is done.
    is_pinned = device.type in ("cuda", "xpu")
    packed = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=is_pinned)
    for part, tensor in zip(parts(packed), tensors, strict=True):
        part.copy_(tensor)
    return parts(packed.to(device, non_blocking=is_pinned))
