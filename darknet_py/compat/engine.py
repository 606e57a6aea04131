"""The tuned path for callers that prepare their own input and want boxes before NMS.

A row is a box's relative cx, cy, w and h, its objectness, and each class's score.
"""

from typing import Any, cast

import torch
from torch import Tensor

from ..backends.openvino.backend import limit_torch_threads
from ..backends.select import Runner, choose_device
from ..cfg.graph import Graph
from ..nn.layers.heads import OBJECTNESS, Head
from ..nn.network import module_for
from ..utils.arrays import Floats
from ..weights import Weights

SCORES = OBJECTNESS + 1  # where a row's class scores start


class Engine:
    def __init__(self, graph: Graph, weights: Weights, device: str | None, precision: str | None) -> None:
        self.graph, self.device = graph, choose_device(device)
        self._runner = Runner(graph, weights, self.device, precision)
        self.heads = [cast(Head[Any], module_for(head, {})).to(self.device) for head in graph.heads]

    def run(self, images: Tensor) -> list[Tensor]:
        """What each head reads, or the net's output if it has no head."""
        with self._runner.inference():
            outputs = self._runner(images.to(self.device).contiguous(memory_format=torch.channels_last))
            return [output.float() for output in outputs]

    def rows(self, head: Head[Any], x: Tensor) -> Tensor:
        """All of a head's rows, (N, boxes, entries), on the CPU."""
        with self._runner.inference():
            activated = head.activate(head.rows(x))
            return _joined(head, head.all_boxes(activated, self.graph.input[1:]), activated).flatten(1, 3).cpu()

    @torch.inference_mode()
    @limit_torch_threads()
    def likely_rows(self, outputs: list[Tensor], image: int, threshold: float) -> Floats:
        """One image's rows that may score over the threshold, from all heads. Only they are decoded."""
        found = []
        for head, x in zip(self.heads, outputs, strict=True):
            _, boxes, activated = head.likely(x[image, None], self.graph.input[1:], threshold)
            found.append(_joined(head, boxes, activated))
        rows = torch.cat(found)
        return rows[rows[:, :4].isfinite().all(1)].cpu().numpy()


def _joined(head: Head[Any], boxes: Tensor, activated: Tensor) -> Tensor:
    return torch.cat([boxes, activated[..., OBJECTNESS, None], head.scores(activated)], -1)
