"""When OpenVINO can take a model, and what its compiled files depend on. No torch."""

import hashlib
import math
import platform
from contextlib import suppress
from pathlib import Path

from .. import cache, forking
from ..builder import Builder
from ..devices import cpu_features, is_x86
from ..model import Model
from .backend import OpenVinoBackend
from .request import core

LIBRARIES = ("torch", "onnx", "onnxruntime", "openvino")
_TOLERANCES = {"fp32": 1e-4, "bf16": 0.1, "int8": math.inf}  # int8 is compared on the user's own images instead
_MAX_WEIGHTS = 125_000_000  # a build holds several copies, and such nets wait on memory in any library


def is_installed() -> bool:
    return all(cache.installed(*LIBRARIES))


class OpenVinoBuilder(Builder):
    name, starts_sooner = "OpenVINO", True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.tolerance = _TOLERANCES.get(model.precision, 0)

    def is_available(self) -> bool:
        precisions = ("fp32", "bf16") if is_x86() else ("fp32",)  # on ARM, only torch has bf16
        suits = self.model.precision in precisions and self.model.graph.weight_floats <= _MAX_WEIGHTS
        return suits and forking.can_use_openvino() and is_installed()

    def import_libraries(self) -> None:
        with suppress(Exception):  # a broken installation is reported when the back end is loaded
            core().get_versions("CPU")

    def fingerprint(self) -> object:
        images = self.model.calibration.fingerprint() if self.model.calibration else ()
        calibration = [hashlib.sha256(image).digest() for image in images]
        return cache.installed(*LIBRARIES), platform.machine(), sorted(cpu_features()), calibration

    def build(self, folder: Path) -> None:
        from .conversion import convert

        convert(self.model, folder, self.tolerance)

    def load(self, folder: Path) -> OpenVinoBackend:
        return OpenVinoBackend.from_folder(self.model, folder)
