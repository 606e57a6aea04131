"""From what the heads read to rows of boxes and scores, or from a classifier's output to probabilities.

This is the only description of that step. The OpenVINO back end traces it.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from ...cfg.graph import Graph
from ...nn.layers.heads import Head
from ...nn.network import module_for
from ...nn.tree import ClassTree
from ..base import OBJECTNESS, BoxFilter


class Decoder(nn.Module):
    """Its methods are those of StagedBackend, in tensors."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.heads = [cast(Head[Any], module_for(head, {})) for head in graph.heads]
        self._registered = nn.ModuleList(self.heads)  # so that they move with this module
        self._tree = ClassTree(graph.tree) if graph.tree and graph.is_classifier else None
        self._net_size = graph.input[1:]

    def likely_rows(self, outputs: Sequence[Tensor], threshold: Any, hier_thresh: Any) -> tuple[Tensor, Tensor]:
        images, rows = [], []
        for head, x in zip(self.heads, outputs, strict=True):
            head.hier_thresh = hier_thresh
            image, boxes, activated = head.likely(x, self._net_size, threshold)
            images.append(image)
            rows.append(_as_rows(head, boxes, activated))
        return torch.cat(images), torch.cat(rows)

    def all_rows(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        rows = []
        for head, x in zip(self.heads, outputs, strict=True):
            head.hier_thresh = BoxFilter.hier_thresh
            activated = head.activate(head.rows(x.float()))  # (N, cell y, cell x, box, entry)
            rows.append(_as_rows(head, head.all_boxes(activated, self._net_size), activated).flatten(1, 3))
        return rows

    def last_output(self, outputs: Sequence[Tensor]) -> Tensor:
        last = outputs[-1].float()
        return self.heads[-1].forward(last) if self.heads else last

    def probabilities(self, outputs: Sequence[Tensor]) -> Tensor:
        scores = outputs[0].float().flatten(1)
        return self._tree.absolute(scores) if self._tree else scores


def _as_rows(head: Head[Any], boxes: Tensor, activated: Tensor) -> Tensor:
    return torch.cat([boxes, activated[..., OBJECTNESS, None], head.scores(activated)], -1)
