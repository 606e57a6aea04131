"""What a detector found in one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..io.images import ImageLike, to_pixels
from .drawing import draw_boxes


@dataclass(frozen=True, eq=False)
class Detections:
    """One row for each box and class, best first. As in Darknet, a box may reach outside the image."""

    xyxy: NDArray[np.float32]  # left, top, right, bottom, in pixels
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    relative: NDArray[np.float32]  # Darknet's cx, cy, w, h, as fractions of the image
    names: Sequence[str] = field(repr=False)  # of all the net's classes

    @property
    def class_name(self) -> list[str]:
        return [self.names[index] for index in self.class_id.tolist()]

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, which: Any) -> "Detections":
        """Select rows by index, slice or mask, as in `found[found.confidence > 0.5]`."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        columns = ("xyxy", "confidence", "class_id", "relative")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def draw(self, picture: ImageLike) -> Image.Image:
        """A copy of the image with the boxes and their labels."""
        image = Image.fromarray(to_pixels(picture, 3))
        labels = [f"{name} {score:.0%}" for name, score in zip(self.class_name, self.confidence, strict=True)]
        draw_boxes(image, self.xyxy.tolist(), labels, self.class_id.tolist())
        return image
