"""[detection], the head of YOLOv1."""

from ...dialects import PJREDDIE
from ...spec import key, names, spec
from ...values import flag, positive
from ..base import Shape, TrainOptions
from .base import Head, ScaledTrainOptions


@spec
class DetectionTrainOptions(ScaledTrainOptions):
    passive_keys = TrainOptions.passive_keys | names("reorg")

    forced: bool = key(flag, False)  # the size of an object decides which box is responsible


@spec
class Detection(Head):
    """Its input is flat: all class scores, then all confidences, then all boxes."""

    section_names = ("detection",)
    fork = PJREDDIE  # AlexeyAB's has it too, but cannot train it
    training_spec = DetectionTrainOptions

    classes: int = key(positive, 1)
    coords: int = key(positive, 1)
    side: int = key(positive, 7)  # of the grid, in cells
    softmax: bool = key(flag, False)
    sqrt: bool = key(flag, False)  # the net predicts the roots of width and height

    @property
    def outputs_per_class(self) -> int:
        return self.side**2

    def infer_shape(self) -> Shape:
        self.require_four_coords(self.coords)
        needed = self.side**2 * (self.classes + 5 * self.num)
        if self.input.size != needed:
            raise self.problem(
                f"needs side^2 x (classes + 5 x num) = {self.side**2} x ({self.classes} + 5 x {self.num}) "
                f"= {needed} inputs but gets {self.input.size}. Set output={needed} in the [connected] above.",
                "classes",
            )
        return self.input
