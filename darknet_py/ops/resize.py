"""Images as a network's input in torch. fit.py has the geometry, and resample.py the arithmetic."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..cfg.graph import Graph
from ..utils.arrays import Pixels
from .fit import Resample, Taps, fit_into, usual_fit
from .resample import bilinear, resample_in_numpy


def to_batch(
    images: list[Pixels],
    graph: Graph,
    device: torch.device | None = None,
    fit: str | None = None,
    resample: Resample | None = None,
) -> tuple[Tensor, Tensor]:
    """The network's input, (N, C, H, W) in channels-last memory, and each image's magnification, (N, 2)."""
    net, fit, resample = graph.input, fit or usual_fit(graph), resample or resample_in_torch
    canvases = torch.empty(len(images), net.height, net.width, net.channels, dtype=torch.float32, device=device)
    magnifications = [fit_into(canvases[index], pixels, graph, fit, resample) for index, pixels in enumerate(images)]
    return canvases.permute(0, 3, 1, 2), torch.tensor(magnifications, dtype=torch.float32, device="cpu")


def resample_in_torch(pixels: Pixels, down: Taps, across: Taps, out: Tensor) -> None:
    """A `Resample` that fills a tensor. A GPU is sent only the rows that are sampled, as bytes."""
    if out.is_cpu:
        resample_in_numpy(pixels, down, across, out.numpy())
        return
    rows = torch.from_numpy(np.ascontiguousarray(pixels[down.neighbours])).to(out.device)  # (2, height, width, C)
    out.copy_(bilinear(rows.flatten(2), _on(out.device, down).shares, _on(out.device, across)).view(out.shape))


@lru_cache(maxsize=256)
def _on(device: torch.device, taps: Taps) -> Taps:
    return Taps(torch.from_numpy(taps.neighbours).to(device, torch.int64), torch.from_numpy(taps.shares).to(device))
