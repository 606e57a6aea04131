"""The part of OpenCV 4's cv2.dnn that runs Darknet models, under OpenCV's names. It needs no OpenCV."""

from .blobs import blobFromImage, blobFromImages
from .constants import *  # noqa: F403
from .models import ClassificationModel, DetectionModel, Model
from .net import Net
from .reading import readNet, readNetFromDarknet
from .suppression import NMSBoxes, NMSBoxesBatched

__all__ = [
    "ClassificationModel",
    "DetectionModel",
    "Model",
    "NMSBoxes",
    "NMSBoxesBatched",
    "Net",
    "blobFromImage",
    "blobFromImages",
    "readNet",
    "readNetFromDarknet",
]
