"""What the specs of all detection heads share."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from ...dialects import ALEXEYAB
from ...spec import key, spec
from ...tree import read_class_map
from ...values import flag, list_of, positive, real
from ..base import Layer, Shape, TrainOptions

_DEFAULT_ANCHOR_SIDE = 0.5
MAX_ANCHORS = 10_000
_MISSING_COMMA = re.compile(r"(?<=[0-9])\s+(?=[0-9])")


def _anchor_list(text: str) -> tuple[float, ...]:
    return list_of(real)(_MISSING_COMMA.sub(",", text))


@spec
class HeadTrainOptions(TrainOptions):
    """Darknet takes these settings for augmentation from the last head."""

    jitter: float = key(real, 0.2)  # how far the edges of a training image move
    resize: float = key(real, 1.0, fork=ALEXEYAB)
    random: float = key(real, 0.0)  # vary the size of the input
    max_boxes: int = key(positive, lambda above: above.dialect.max_boxes, name="max")


@spec
class ScaledTrainOptions(HeadTrainOptions):
    """The weights of the terms in the deltas of YOLOv1 and v2."""

    coord_scale: float = key(real, 1.0)
    object_scale: float = key(real, 1.0)
    noobject_scale: float = key(real, 1.0)
    class_scale: float = key(real, 1.0)
    rescore: bool = key(flag, False)  # objectness aims at the IoU, and not at 1


@spec
class Head(Layer):
    classes: int = key(positive, 20)
    num: int = key(positive, 1)  # anchors in all; in [detection], boxes for each cell

    @property
    def boxes_per_cell(self) -> int:
        return self.num

    @property
    def outputs_per_class(self) -> int:
        """How many more filters or outputs the layer before needs for each added class."""
        return self.boxes_per_cell

    @cached_property
    def class_map(self) -> tuple[int, ...] | None:
        """In training, the net's class for each class number in the labels."""
        return read_class_map(self.section, self.classes) if self.train_options.settings().get("map") else None

    @property
    def nms_distance_power(self) -> float | None:
        """The exponent of the centre-distance term that NMS takes from the IoU, or None for plain IoU."""
        return None

    @property
    def summary(self) -> str:
        return f"{self.classes} classes, {self.boxes_per_cell} boxes a cell"

    def require_four_coords(self, coords: int) -> None:
        if coords != 4:
            raise self.problem(f"coords={coords} is not supported: a box has four. Write coords=4.", "coords")


@spec
class AnchoredHead(Head):
    """A head whose boxes are multiples of the anchors, a list of widths and heights."""

    box_entries: ClassVar[int] = 5  # the channels of a box, without its classes

    anchors: tuple[float, ...] = key(_anchor_list, ())

    @property
    def anchor_indices(self) -> Sequence[int]:
        """The anchor of each box of a cell."""
        return range(self.num)

    @property
    def anchor_sizes(self) -> list[list[float]]:
        """Width and height of each anchor."""
        given, count = dict(enumerate(self.anchors)), max(self.num, max(self.anchor_indices) + 1)
        return [[given.get(2 * index + side, _DEFAULT_ANCHOR_SIDE) for side in (0, 1)] for index in range(count)]

    @property
    def _lacks_a_comma(self) -> bool:
        return bool(self.anchors and _MISSING_COMMA.search(self.section.options["anchors"].value))

    def infer_shape(self) -> Shape:
        if self.num > MAX_ANCHORS:
            raise self.problem(f"num may be at most {MAX_ANCHORS:,}. Write the number of anchor pairs.", "num")
        if self._lacks_a_comma and len(self.anchors) != 2 * self.num:
            raise self.problem("two numbers have only a space between them. Put a comma there.", "anchors")
        entries = self.box_entries
        needed = (self.classes + entries) * self.boxes_per_cell
        if self.input.channels != needed:
            fitting, remainder = divmod(self.input.channels, self.boxes_per_cell)
            other_way = f", or classes={fitting - entries} here" if fitting > entries and not remainder else ""
            raise self.problem(
                f"needs (classes + {entries}) x anchors = ({self.classes} + {entries}) x {self.boxes_per_cell} = "
                f"{needed} channels but gets {self.input.channels}. "
                f"Set filters={needed} in the [convolutional] above{other_way}.",
                "classes",
            )
        return self.input

    def oddities(self) -> Iterator[str]:
        if self._lacks_a_comma:
            yield (
                f"{self.section.place('anchors')}: a space between two numbers is read as a comma, but Darknet joins "
                "them into one. If Darknet trained the weights from this very file, remove the space."
            )
        if len(self.anchor_sizes) > self.num:
            yield (
                f"{self.section.place('num')}: mask goes past num={self.num}. The listed anchors are used, "
                f"where Darknet reads stray memory. Write num={len(self.anchors) // 2}."
            )
        elif len(self.anchors) != 2 * self.num:
            outcome = "the surplus is ignored" if len(self.anchors) > 2 * self.num else "the missing ones are 0.5"
            yield (
                f"{self.section.place('anchors')}: num={self.num} calls for {2 * self.num} anchor values, "
                f"not {len(self.anchors)}. As in Darknet, {outcome}."
            )
