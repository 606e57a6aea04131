"""What a classifier made of one image."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .class_names import ClassNames


@dataclass(frozen=True, eq=False)
class Classification:
    """The likeliest classes, best first."""

    class_id: NDArray[np.int64]
    confidence: NDArray[np.float32]
    probabilities: NDArray[np.float32] = field(repr=False)  # of all the net's classes
    names: Sequence[str] = field(repr=False)  # of the same

    @property
    def class_name(self) -> ClassNames:
        return ClassNames(self.names[index] for index in self.class_id.tolist())

    def __len__(self) -> int:
        return len(self.class_id)

    def to_json(self) -> str:
        """As `Detections.to_json`, without the boxes."""
        rows = zip(self.class_id.tolist(), self.class_name, self.confidence.tolist(), strict=True)
        return json.dumps([{"class_id": index, "name": name, "confidence": round(p, 6)} for index, name, p in rows])
