"""[region]: the head of YOLOv2. It decodes like [yolo], but its anchors are in cells and its classes share a softmax.

Redmon and Farhadi 2016, "YOLO9000", arXiv:1612.08242; `forward_region_layer` and `get_region_box` in region_layer.c.
"""

import torch
from torch import Tensor

from ....cfg.layers import heads as specs
from ....weights import LayerArrays
from ...tree import ClassTree, last_flag
from ..base import implements
from .base import OBJECTNESS, AnchoredHead, HeightWidth, relative

_LIKELY = 0.5
_USUAL_THRESHOLD = 0.25


@implements(specs.Region)
class Region(AnchoredHead[specs.Region]):
    def __init__(self, spec: specs.Region, arrays: LayerArrays) -> None:
        super().__init__(spec, arrays)
        self.tree = ClassTree(spec.tree) if spec.tree else None

    def activate(self, rows: Tensor) -> Tensor:
        box = [rows[..., :2].sigmoid(), rows[..., 2:4]]
        if self.spec.background and self.spec.softmax:  # the objectness entry is one more class
            return torch.cat([*box, rows[..., OBJECTNESS:].softmax(-1)], -1)
        objectness = rows[..., OBJECTNESS, None]
        objectness = objectness if self.spec.background else objectness.sigmoid()
        return torch.cat([*box, objectness, self._probabilities(rows[..., OBJECTNESS + 1 :])], -1)

    def _probabilities(self, classes: Tensor) -> Tensor:
        if self.tree:
            return self.tree.softmax(classes)
        if self.spec.softmax:
            return classes.softmax(-1)
        return classes.sigmoid() if self.spec.dialect.region_logistic_classes else classes

    def sizes(self, wh: Tensor, box: Tensor, grid: HeightWidth, net: HeightWidth) -> Tensor:
        return relative(wh.exp() * self.anchors[box], grid)

    def scores(self, activated: Tensor) -> Tensor:
        objectness, classes = activated[..., OBJECTNESS, None], activated[..., OBJECTNESS + 1 :]
        if self.spec.background:
            return classes
        if self.spec.classfix == -1 and self.spec.dialect.region_classfix:
            objectness = objectness * (objectness >= _LIKELY)
        if not self.tree:
            return objectness * classes
        absolute = self.tree.absolute(classes)  # with a tree, a box gets one class only
        if self.spec.dialect.region_descends_tree:
            return objectness * self.tree.descend(absolute, self.hier_thresh)
        return absolute * (last_flag(absolute > _LIKELY) & (objectness > 0))

    def promising(self, objectness: Tensor, threshold: float | Tensor) -> Tensor:
        if self.spec.background or not (self.tree or self.spec.softmax or self.spec.dialect.region_logistic_classes):
            return super().promising(objectness, threshold)  # here a score can exceed the objectness
        return objectness.sigmoid() > threshold

    def decode(self, x: Tensor, net: HeightWidth) -> tuple[Tensor, Tensor]:
        boxes, scores = super().decode(x, net)
        if self.tree and not self.spec.dialect.region_descends_tree:  # such scores do not include the objectness
            has_object = self.promising(self.rows(x)[..., OBJECTNESS, None], _USUAL_THRESHOLD)
            scores = scores * has_object.flatten(1, 3)  # (N, H × W × A, 1)
        return boxes, scores

    def forward(self, x: Tensor) -> Tensor:
        if not self.spec.dialect.region_interleaved:
            return super().forward(x)
        rows = self.rows(x)
        output = torch.cat([rows[..., :2], self.activate(rows)[..., 2:]], -1)  # (N, H, W, A, E), with x and y raw
        return output.reshape(x.shape)  # AlexeyAB's leaves the values in that order
