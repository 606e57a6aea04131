"""Run Darknet .cfg and .weights files in PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import DarknetError, DarknetWarning

if TYPE_CHECKING:
    from .deltas.loss import DarknetLoss
    from .export.model import export_onnx
    from .inference.classifier import Classifier
    from .inference.detector import Detector
    from .inference.tiles import TiledDetector
    from .inference.tracking import Tracker
    from .inference.video import detect_video
    from .io.video.frames import Frame
    from .metrics.accuracy import ClassifierEvaluation
    from .metrics.detection import DetectorEvaluation
    from .metrics.evaluation import evaluate
    from .nn.network import Network, load
    from .results.classification import Classification
    from .results.detections import Detections
    from .slimming.job import slim
    from .training.api import train
    from .training.config import TrainConfig
    from .training.dataset import TrainingSet
    from .training.session import TrainingRun

__version__ = "0.2.0"
__all__ = [
    "Classification",
    "Classifier",
    "ClassifierEvaluation",
    "DarknetError",
    "DarknetLoss",
    "DarknetWarning",
    "Detections",
    "Detector",
    "DetectorEvaluation",
    "Frame",
    "Network",
    "TiledDetector",
    "Tracker",
    "TrainConfig",
    "TrainingRun",
    "TrainingSet",
    "detect_video",
    "evaluate",
    "export_onnx",
    "load",
    "slim",
    "train",
]

# Imported on first use, so that reading a cfg does not wait for torch.
_HOMES = {
    "Classification": ".results.classification",
    "Classifier": ".inference.classifier",
    "ClassifierEvaluation": ".metrics.accuracy",
    "DarknetLoss": ".deltas.loss",
    "Detections": ".results.detections",
    "Detector": ".inference.detector",
    "DetectorEvaluation": ".metrics.detection",
    "Frame": ".io.video.frames",
    "Network": ".nn.network",
    "TiledDetector": ".inference.tiles",
    "Tracker": ".inference.tracking",
    "TrainConfig": ".training.config",
    "TrainingRun": ".training.session",
    "TrainingSet": ".training.dataset",
    "detect_video": ".inference.video",
    "evaluate": ".metrics.evaluation",
    "export_onnx": ".export.model",
    "load": ".nn.network",
    "slim": ".slimming.job",
    "train": ".training.api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
