"""[region], the head of YOLOv2."""

from functools import cached_property

from ...dialects import ALEXEYAB, PJREDDIE
from ...spec import key, names, spec
from ...tree import Tree, read_tree
from ...values import flag, integer, positive, real
from ..base import Shape, TrainOptions
from .base import AnchoredHead, ScaledTrainOptions


@spec
class RegionTrainOptions(ScaledTrainOptions):
    passive_keys = TrainOptions.passive_keys | names("absolute mask_scale log sqrt")
    refused_keys = TrainOptions.refused_keys | names("background classfix")

    max_boxes: int = key(positive, lambda above: above.dialect.region_max_boxes, name="max")
    map_file: str = key(str, "", name="map")
    thresh: float = key(real, 0.5)  # as [yolo]'s ignore_thresh
    bias_match: bool = key(flag, False)  # assign truths by the anchors, and not by the predicted shapes
    focal_loss: bool = key(flag, False, fork=ALEXEYAB)


@spec
class Region(AnchoredHead):
    """Its anchors are in cells."""

    section_names = ("region",)
    training_spec = RegionTrainOptions

    coords: int = key(positive, 4)
    softmax: bool = key(flag, False)
    background: bool = key(flag, False, fork=PJREDDIE)  # the objectness slot is one more class
    classfix: int = key(integer, 0)
    tree_file: str = key(str, "", name="tree")

    @cached_property
    def tree(self) -> Tree | None:
        return read_tree(self.section, self.classes) if self.tree_file else None

    def infer_shape(self) -> Shape:
        self.require_four_coords(self.coords)
        if self.tree and self.background:
            raise self.problem("Darknet misreads the classes of a tree with a background. Remove one.", "background")
        return super().infer_shape()
