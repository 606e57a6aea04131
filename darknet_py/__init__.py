"""Run Darknet .cfg and .weights files in PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import DarknetError, DarknetWarning

if TYPE_CHECKING:
    from .classification import Classification
    from .deltas.loss import DarknetLoss
    from .detections import Detections
    from .engine.classifier import Classifier
    from .engine.detector import Detector
    from .nn.network import Network, load
    from .tiles.detector import TiledDetector
    from .video.frames import Frame
    from .video.pipeline import detect_video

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
    "Classification": ".classification",
    "Classifier": ".engine.classifier",
    "DarknetLoss": ".deltas.loss",
    "Detections": ".detections",
    "Detector": ".engine.detector",
    "Frame": ".video.frames",
    "Network": ".nn.network",
    "TiledDetector": ".tiles.detector",
    "detect_video": ".video.pipeline",
    "load": ".nn.network",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
