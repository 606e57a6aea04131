"""Takes a graph to OpenVINO by way of ONNX: at once for int8, and otherwise beside the work, once that pays."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..cfg.graph import Graph
from ..errors import DarknetError, needing_extra, warn
from ..export.calibration import Calibration
from ..export.quantization import quantize
from ..export.tracing import LIBRARIES, require_small_enough, trace
from ..nn.network import Network
from ..nn.wiring import Wiring
from ..weights import Weights
from . import cache, forking
from .cuda_graph.replay import Forward
from .openvino.backend import OpenVinoBackend
from .rewrite import rewrite

_NEEDED = ("onnx", "onnxruntime", "openvino", "threadpoolctl")
_TOLERANCES = {"fp32": 1e-4, "bf16": 0.1}  # of the largest value
_MAX_WEIGHTS = 125_000_000  # a build holds several copies, and such nets wait on memory in any library
_MIN_CALLS = 4
_SECONDS, _SECONDS_PER_WEIGHT = 0.1, 1e-8  # of work before a build starts: about a fifth of what it takes
_BREAK_EVEN = 40  # times that, for the time saved to equal the build's


def is_installed() -> bool:
    return all(map(find_spec, _NEEDED))


class Extras(NamedTuple):
    """What a predictor adds to a build."""

    keep_on_disk: bool = True  # not for the passing weights of a net in training
    prepare_decoding: Callable[[], None] = lambda: None


class Trunk(nn.Module):
    """The plain network, up to what the heads read."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        super().__init__()
        self.network = Network(graph, weights)
        self.wiring = Wiring({layer.index: layer.sources for layer in graph.layers}, rewrite(graph).outputs)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.wiring.run(self.network.layers, images)

    def decoded(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        graph = self.network.graph
        by_head = [
            self.network.layers[h.index].decode(x, graph.input[1:]) for h, x in zip(graph.heads, outputs, strict=False)
        ]
        return [torch.cat(parts, 1) for parts in zip(*by_head, strict=True)] or outputs

    def as_onnx(self, calibration: Calibration | None = None) -> bytes:
        require_small_enough(self.network.graph)
        examples = {"images": torch.zeros(1, *self.network.graph.input)}
        model = trace(self, examples, [f"layer{index}" for index in self.wiring.outputs])
        if calibration:
            quantize(model, calibration.images())
        return bytes(model.SerializeToString())


def compile_int8(
    graph: Graph, weights: Weights, calibration: Calibration, extras: Extras
) -> tuple[OpenVinoBackend, str]:
    """The model, and how closely it agrees with FP32."""
    with needing_extra("cpu", "int8"):
        for name in _NEEDED:
            if not find_spec(name):
                raise ModuleNotFoundError(name=name)
    if not forking.can_compile():
        raise DarknetError(
            "OpenVINO cannot compile an int8 model in a forked process whose parent has used it. "
            "Make the detector before the fork, or start processes with multiprocessing's 'spawn'."
        )
    key, trunk = cache.key_for(graph, LIBRARIES, weights, calibration.fingerprint()), Trunk(graph, weights)
    with forking.building:
        onnx_model = cache.remembered(key, lambda: trunk.as_onnx(calibration))
        compiled = OpenVinoBackend(onnx_model, graph.input, "int8", torch.get_num_threads())
        extras.prepare_decoding()

    def compare() -> bytes:
        return calibration.agreement(lambda x: trunk.decoded(trunk(x)), lambda x: trunk.decoded(compiled(x))).encode()

    return compiled, cache.remembered(f"{key}.agreement", compare).decode()


class Upgrade:
    """Counts the work that `first` does, then builds on a thread. `compiled` stays None if that fails."""

    def __init__(self, graph: Graph, weights: Weights, precision: str, first: Forward, extras: Extras) -> None:
        self._graph, self._weights, self._precision, self._first = graph, weights, precision, first
        self._extras = extras
        self._patience = _SECONDS + _SECONDS_PER_WEIGHT * graph.weight_floats
        self._calls = self._images = self.images_to_come = 0  # the last, where a job's size is known
        self._seconds = 0.0
        self._threads = torch.get_num_threads()
        self._is_started = self.is_finished = False
        self.compiled: OpenVinoBackend | None = None

    @contextmanager
    def counting(self, images: int) -> Iterator[None]:
        if not self._is_started and self._calls >= _MIN_CALLS and self._pays():
            self._is_started = True
            if not _is_exiting():  # not a daemon, which would be torn down inside the libraries
                threading.Thread(target=self.finish, name="darknet_py upgrade", daemon=False).start()
        start = time.perf_counter()
        yield
        self._calls, self._seconds = self._calls + 1, self._seconds + time.perf_counter() - start
        self._images, self.images_to_come = self._images + images, self.images_to_come - images

    def _pays(self) -> bool:
        """Work of unknown length is taken to be long. Other work must be long enough to earn the build back."""
        if self.images_to_come <= 0 and self._extras.keep_on_disk:
            return self._seconds > self._patience
        to_come = self.images_to_come * self._seconds / max(1, self._images)
        return max(self._seconds, to_come) > _BREAK_EVEN * self._patience

    def finish(self) -> None:
        with forking.building:
            if self.is_finished:
                return
            self._is_started = True
            try:
                if forking.can_compile() and is_installed() and self._graph.weight_floats <= _MAX_WEIGHTS:
                    self.compiled = self._build()
            except Exception as error:  # whatever the libraries raise, the first path is still right
                if not _is_exiting():
                    warn(f"{self._graph.path}: OpenVINO cannot take this net, so it stays in torch: {str(error)[:200]}")
            finally:
                self.is_finished = True

    def _build(self) -> OpenVinoBackend | None:
        graph, weights = self._graph, self._weights
        make = Trunk(graph, weights).as_onnx
        onnx_model = (
            cache.remembered(cache.key_for(graph, LIBRARIES, weights), make) if self._extras.keep_on_disk else make()
        )
        for winograd in (True, False) if self._precision == "fp32" else (False,):
            if _is_exiting():
                break
            compiled = OpenVinoBackend(onnx_model, graph.input, self._precision, self._threads, winograd)
            if self._agrees(compiled):
                self._extras.prepare_decoding()
                return compiled
            if not compiled.winograd_layers:
                break
        return None

    @torch.inference_mode()
    def _agrees(self, compiled: OpenVinoBackend) -> bool:
        noise = torch.rand(1, *self._graph.input, generator=torch.Generator().manual_seed(0))
        images = noise.contiguous(memory_format=torch.channels_last)
        *expected, _ = self._first(images)
        return all(
            (ours - theirs).abs().max() <= _TOLERANCES[self._precision] * theirs.abs().max()
            for ours, theirs in zip(compiled(images), expected, strict=True)
        )


def _is_exiting() -> bool:
    return not threading.main_thread().is_alive()
