"""Run Darknet .cfg and .weights files in PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import DarknetError, DarknetWarning

if TYPE_CHECKING:
    from .deltas.loss import DarknetLoss
    from .inference.classifier import Classifier
    from .inference.detector import Detector
    from .inference.tiles import TiledDetector
    from .inference.video import detect_video
    from .io.video.frames import Frame
    from .nn.network import Network, load
    from .results.classification import Classification
    from .results.detections import Detections

__version__ = "0.1.0"
__all__ = [
    "Classification",
    "Classifier",
    "DarknetError",
    "DarknetLoss",
    "DarknetWarning",
    "Detections",
    "Detector",
    "Frame",
    "Network",
    "TiledDetector",
    "detect_video",
    "load",
]

# Imported on first use, so that reading a cfg does not wait for torch.
_HOMES = {
    "Classification": ".results.classification",
    "Classifier": ".inference.classifier",
    "DarknetLoss": ".deltas.loss",
    "Detections": ".results.detections",
    "Detector": ".inference.detector",
    "Frame": ".io.video.frames",
    "Network": ".nn.network",
    "TiledDetector": ".inference.tiles",
    "detect_video": ".inference.video",
    "load": ".nn.network",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
