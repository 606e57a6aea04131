"""Runs a file that `export --end-to-end` wrote, in ONNX Runtime. No torch."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..cfg.layers.base import Shape
from ..errors import DarknetError, is_out_of_memory
from ..export import libraries
from ..utils.arrays import Floats, Pixels
from ..utils.files import StrPath, reading
from . import forking
from .base import Backend, Boxes, BoxFilter, suppress
from .threads import default_threads

_REMEDY = "Write one with `darknet-py export CFG WEIGHTS OUT.onnx --end-to-end`."
_MAX_BYTES = 1 << 31  # a protocol buffer's limit
_MIN_BULK = 50  # images, for a second session to pay
_MAX_CONCURRENCY = 32


class OnnxFile:
    """Stands in for a Model: the file's content, and what its metadata says."""

    device, batch_size = "cpu", 1

    def __init__(self, path: StrPath, threads: int | None = None) -> None:
        self.path, self.threads = str(path), threads
        with reading(path) as file:
            if file.seek(0, 2) > _MAX_BYTES:
                raise DarknetError(f"{path}: this is too large to be an ONNX file. {_REMEDY}")
            file.seek(0)
            self.content = file.read()
        session = self.first_session = self.new_session(threads or default_threads())
        outputs = {output.name for output in session.get_outputs()}
        self.is_classifier = "probabilities" in outputs
        if [each.name for each in session.get_inputs()] != ["image"] or not outputs & {"detections", "probabilities"}:
            raise DarknetError(f"{path}: this ONNX file does not take a whole image and give its results. {_REMEDY}")
        try:
            self._read_metadata(session)
        except (KeyError, ValueError, TypeError) as error:
            raise DarknetError(f"{path}: its metadata is missing or damaged ({error}). {_REMEDY}") from None

    def _read_metadata(self, session: Any) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        width, height, channels = map(int, metadata["input"].split("x"))
        self.input, self.fit = Shape(channels, height, width), metadata["resize"]
        self.dialect, self.precision = metadata["dialect"], metadata.get("precision", "fp32")
        self.dialect_line = f"Dialect: {self.dialect} (as it was exported)"
        self.names = tuple(map(str, json.loads(metadata["names"])))
        self.ranked_classes = np.array(json.loads(metadata.get("ranked_classes", "null")) or range(len(self.names)))
        usual = BoxFilter()
        threshold, iou_threshold = metadata.get("threshold", usual.threshold), metadata.get("nms", usual.iou_threshold)
        self.box_filter = BoxFilter(float(threshold), float(iou_threshold))
        self.nms_distance_power = float(metadata["nms_distance_power"]) if "nms_distance_power" in metadata else None

    def new_session(self, threads: int) -> Any:
        libraries.onnxruntime()  # its absence has its own message
        try:
            session = libraries.session(self.content, threads=threads)
        except Exception as error:  # ONNX Runtime has a dozen kinds, with no common base
            if is_out_of_memory(error):
                raise
            reason = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))[:200].rstrip(".\n")
            raise DarknetError(f"{self.path}: ONNX Runtime cannot load it ({reason}). {_REMEDY}") from None
        forking.never_free_in_child(session)
        return session

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"first_session": None}


class OnnxFileBackend(Backend):
    """The file does the resize and the decoding. NMS is left to `suppress`, which also knows the class filters."""

    name, survives_fork = "ONNX Runtime", False

    def __init__(self, file: OnnxFile, concurrency: int = 1) -> None:
        self._file, self.precision, self.concurrency = file, file.precision, concurrency
        self._threads = file.threads or default_threads()
        self._session = file.first_session or file.new_session(max(1, self._threads // concurrency))
        file.first_session = None
        self._settings = {each.name for each in self._session.get_overridable_initializers()}
        self._bulk: OnnxFileBackend | None = None

    def for_job(self, images: int) -> Backend:
        """Many images go faster side by side than with all the threads on each."""
        if images < _MIN_BULK or self._threads == 1:
            return self
        self._bulk = self._bulk or OnnxFileBackend(self._file, min(self._threads, _MAX_CONCURRENCY))
        return self._bulk

    def detect(self, images: Sequence[Pixels], wanted: BoxFilter) -> list[Boxes]:
        settings = {"threshold": wanted.threshold, "iou_threshold": 1, "hier_thresh": wanted.hier_thresh}
        inputs = {name: np.array(value, np.float32) for name, value in settings.items() if name in self._settings}
        found = []
        for pixels in images:
            (rows,) = self._session.run(["detections"], inputs | {"image": pixels})  # (K, 6)
            starts, ends = rows[:, :2], rows[:, 2:4]
            xywh = np.hstack([(starts + ends) / 2, ends - starts]) / np.array(pixels.shape[1::-1] * 2, np.float32)
            candidates = Boxes(xywh, rows[:, 4], rows[:, 5].astype(np.int64))
            found += suppress(candidates, np.zeros(len(rows), np.int64), 1, wanted, self._file.nms_distance_power)
        return found

    def classify(self, images: Sequence[Pixels]) -> Floats:
        return np.stack([self._session.run(["probabilities"], {"image": pixels})[0] for pixels in images])
