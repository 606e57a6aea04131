"""Fitting a picture to a network's input, as Darknet does, and mapping boxes back."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from .cfg.graph import Graph
from .cfg.layer import Shape
from .images import Pixels

_LETTERBOX_GREY = 0.5
_WIDE = 4


@dataclass(frozen=True)
class Placement:
    """The size that a picture has inside the network's input."""

    net: Shape
    width: int
    height: int

    @classmethod
    def of(cls, pixels: Pixels, net: Shape, letterbox: bool) -> "Placement":
        height, width = pixels.shape[:2]
        if not letterbox:
            return cls(net, net.width, net.height)
        if net.width * height < net.height * width:
            return cls(net, net.width, max(1, height * net.width // width))
        return cls(net, max(1, width * net.height // height), net.height)

    def draw(self, pixels: Pixels, canvas: Tensor) -> None:
        """Fill a float canvas, (H, W, C), with the picture in 0..1. The resizing runs on the canvas's device."""
        if (self.height, self.width) != canvas.shape[:2]:
            canvas.fill_(_LETTERBOX_GREY)
        top, left = (self.net.height - self.height) // 2, (self.net.width - self.width) // 2
        resized = _resize(pixels, self.width, self.height, canvas.device)
        torch.mul(resized, 1 / 255, out=canvas[top : top + self.height, left : left + self.width])


def to_batch(pictures: list[Pixels], graph: Graph, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
    """The network's channels-last input, and by how much each picture's boxes must grow to undo its letterbox."""
    net = graph.input
    placements = [Placement.of(pixels, net, graph.letterbox) for pixels in pictures]
    canvases = torch.empty(len(pictures), net.height, net.width, net.channels, dtype=torch.float32, device=device)
    for pixels, placement, canvas in zip(pictures, placements, canvases, strict=True):
        placement.draw(pixels, canvas)
    magnifications = [(net.width / placement.width, net.height / placement.height) for placement in placements]
    return canvases.permute(0, 3, 1, 2), torch.tensor(magnifications, dtype=torch.float32, device="cpu")


def to_picture(boxes: Tensor, magnification: Tensor) -> Tensor:
    """Boxes relative to the picture, from boxes relative to the input. As in Darknet, it counts as exactly centred."""
    return torch.cat([(boxes[:, :2] - 0.5) * magnification + 0.5, boxes[:, 2:] * magnification], 1)


def _resize(pixels: Pixels, width: int, height: int, device: torch.device) -> Tensor:
    """Bilinear, with aligned corners and no antialiasing. Only the rows that are sampled are copied."""
    source_height, source_width, channels = pixels.shape
    channel_order = range(channels)
    if pixels.strides[2] < 0:  # the usual frame[:, :, ::-1], which NumPy would copy a byte at a time
        pixels, channel_order = pixels[:, :, ::-1], channel_order[::-1]
    elif (source_height, source_width) == (height, width):
        return torch.from_numpy(np.array(pixels, order="C")).to(device)
    rows, _ = _taps(source_height, height, range(1), torch.device("cpu"))
    _, row_shares = _taps(source_height, height, range(1), device)
    columns, column_shares = _taps(source_width, width, channel_order, device)
    sampled = torch.from_numpy(np.ascontiguousarray(pixels[rows.numpy()])).to(device).view(2 * height, -1)
    if source_width > _WIDE * width:  # converting whole rows would cost more than picking from twice as many
        neighbours = _blend_halves(sampled.gather(1, columns.expand(2 * height, -1)).float(), 0, row_shares[:, None])
    else:
        neighbours = _blend_halves(sampled.float(), 0, row_shares[:, None]).gather(1, columns.expand(height, -1))
    return _blend_halves(neighbours, 1, column_shares).view(height, width, channels)


def _blend_halves(values: Tensor, axis: int, shares: Tensor) -> Tensor:
    first, second = values.chunk(2, axis)
    return first.lerp_(second, shares)


@lru_cache(maxsize=256)
def _taps(source: int, target: int, channel_order: range, device: torch.device) -> tuple[Tensor, Tensor]:
    """Along an axis: the indices of all first neighbours, then of all second ones; and the second ones' shares."""
    positions = np.arange(target, dtype=np.float32) * np.float32((source - 1) / max(1, target - 1))
    positions[-1] = source - 1
    first = positions.astype(np.int64)
    neighbours = np.concatenate([first, np.minimum(first + 1, source - 1)])
    indices = (neighbours[:, None] * len(channel_order) + channel_order).ravel()
    shares = np.repeat(positions - first.astype(np.float32), len(channel_order))
    return torch.from_numpy(indices).to(device), torch.from_numpy(shares).to(device)
