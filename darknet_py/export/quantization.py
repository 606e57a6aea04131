"""Rewrites an ONNX model's convolutions to 8 bits, in the form of QuantizeLinear and DequantizeLinear pairs.

Weights are signed, with a scale for each filter. What convolutions read is unsigned, with one scale and zero point.

Why not a library? Both were measured on yolov4-tiny and yolo-fastest, in OpenVINO. With ONNX Runtime's quantiser the
nets ran 1.1 to 2 times as long, and scores moved further from FP32's. NNCF was about as accurate as this file and no
faster, and it brings in scikit-learn and SciPy (200 MB) and reports its use to Intel.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..utils.arrays import Floats
from . import libraries

# These only pick and move values, so bytes pass through them if all their tensors have one scale.
_MOVING = ("MaxPool", "Concat", "Split", "Slice", "Resize")
_MOST_STRETCH = 32
_SEVEN_BITS = 63
_TINY = 1e-12


class _Channels(NamedTuple):
    """What each channel of a tensor held in the calibration images."""

    low: Floats
    high: Floats
    mean: Floats


def quantize(model: Any, images: Iterable[Floats], portable: bool = False) -> None:
    """Change the model in place, with the ranges that it meets on the images.

    A `portable` model suits any CPU and runtime. Otherwise it is for OpenVINO on this machine.
    """
    editor = _Editor(model.graph)
    convolutions = [node for node in model.graph.node if editor.is_plain_convolution(node)]
    if not convolutions:
        return
    families = _families(model.graph.node, [node.input[0] for node in convolutions])
    seen = _observe(model, [name for family in families for name in family if editor.is_computed_on(name)], images)
    for family in families:
        name, *relatives = family
        if name != "images" and not relatives and all(map(editor.is_plain_convolution, editor.readers[name])):
            seen[name] = _stretch(editor, name, seen[name])
    for node in convolutions:
        _quantize_weights(editor, node, seen[node.input[0]].mean, _SEVEN_BITS if portable else _weight_limit())
    for family in families:
        _quantize_family(editor, family, [seen[name] for name in family if name in seen], portable)
    editor.finish()


def _weight_limit() -> int:
    """x86 without VNNI adds products in 16 bits, which full-range weights would overflow."""
    features = torch.cpu.get_capabilities()
    return (
        _SEVEN_BITS if features.get("avx2") and not (features.get("avx512_vnni") or features.get("avx_vnni")) else 127
    )


class _Editor:
    """Adds constants to a graph, and puts nodes between a tensor and its readers."""

    def __init__(self, graph: Any) -> None:
        self.graph, self.onnx = graph, libraries.onnx()
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.moved = {name for node in graph.node if node.op_type in _MOVING for name in node.output}
        self.readers: dict[str, list[Any]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)
        self._inserted: dict[str, list[Any]] = defaultdict(list)

    def is_plain_convolution(self, node: Any) -> bool:
        """With weights and a bias of its own."""
        is_own = [name in self.constants and len(self.readers[name]) == 1 for name in node.input[1:]]
        return node.op_type == "Conv" and is_own == [True, True]

    def is_computed_on(self, name: str) -> bool:
        return any(node.op_type not in _MOVING for node in self.readers[name])

    def array(self, name: str) -> Floats:
        values: Floats = self.onnx.numpy_helper.to_array(self.constants[name])
        return values

    def store(self, name: str, values: NDArray[Any]) -> str:
        if name not in self.constants:
            self.constants[name] = self.graph.initializer.add()
        self.constants[name].CopyFrom(self.onnx.numpy_helper.from_array(values, name))
        return name

    def insert(self, name: str, operator: str, *operands: NDArray[Any], **attributes: int) -> None:
        """After the tensor, and whatever was inserted there before."""
        result = f"{name}/{operator}"
        constants = [self.store(f"{result}.{index}", values) for index, values in enumerate(operands)]
        inputs = [self._latest(name), *constants]
        self._inserted[name].append(self.onnx.helper.make_node(operator, inputs, [result], result, **attributes))

    def finish(self) -> None:
        nodes = [node for given in (*self.graph.input, *self.graph.initializer) for node in self._inserted[given.name]]
        for node in self.graph.node:
            node.input[:] = [self._latest(name) for name in node.input]
            nodes += [node, *(inserted for name in node.output for inserted in self._inserted[name])]
        self.graph.ClearField("node")
        self.graph.node.extend(nodes)

    def _latest(self, name: str) -> str:
        return str(self._inserted[name][-1].output[0]) if self._inserted[name] else name


def _families(nodes: Iterable[Any], wanted: Sequence[str]) -> list[tuple[str, ...]]:
    """The sets of tensors that moving operators connect to the wanted ones."""
    family_of: dict[str, tuple[str, ...]] = {}
    for node in nodes:
        if node.op_type in _MOVING:
            names = [*(node.input if node.op_type == "Concat" else node.input[:1]), *node.output]
            family = tuple(sorted({member for name in names for member in family_of.get(name, (name,))}))
            family_of |= dict.fromkeys(family, family)
    return list(dict.fromkeys(family_of.get(name, (name,)) for name in wanted))


def _observe(model: Any, names: list[str], images: Iterable[Floats]) -> dict[str, _Channels]:
    outputs = len(model.graph.output)
    model.graph.output.extend(libraries.onnx().ValueInfoProto(name=name) for name in names)
    session = libraries.session(model.SerializeToString())
    del model.graph.output[outputs:]
    by_tensor = defaultdict(list)
    for image in images:
        for name, values in zip(names, session.run(names, {"images": image}), strict=True):
            channels = torch.from_numpy(values[0]).flatten(1)
            by_tensor[name].append(torch.stack([channels.amin(1), channels.amax(1), channels.mean(1)]).numpy())
    return {
        name: _Channels(np.min(rows, 0)[0], np.max(rows, 0)[1], np.mean(rows, 0)[2]) for name, rows in by_tensor.items()
    }


def _stretch(editor: _Editor, name: str, seen: _Channels) -> _Channels:
    """Let faint channels use more of the byte, and shrink the weights that read them to match.

    A depthwise filter has its own scale, so it loses nothing by that. Other filters do, and meet halfway.
    """
    weights = {node.input[1]: editor.array(node.input[1]) for node in editor.readers[name]}
    share = np.maximum(seen.high / max(seen.high.max(), _TINY), seen.low / min(seen.low.min(), -_TINY))
    power = 1 if all(weight.shape[1] == 1 for weight in weights.values()) else 0.5
    factors = share.clip(1 / _MOST_STRETCH, 1) ** -power
    editor.insert(name, "Mul", factors[:, None, None])
    for weight_name, weight in weights.items():
        editor.store(weight_name, weight / _by_filter(factors, weight))
    return _Channels(*(values * factors for values in seen))


def _by_filter(by_channel: Floats, weight: Floats) -> Floats:
    """The values of the channels that each filter reads, shaped to multiply the weights."""
    by_group = by_channel.reshape(-1, weight.shape[1], 1, 1)
    return by_group.repeat(len(weight) // len(by_group), 0)


def _quantize_weights(editor: _Editor, node: Any, mean_input: Floats, limit: int) -> None:
    _, weight_name, bias_name = node.input
    weight = editor.array(weight_name)
    scales = np.maximum(np.abs(weight).max((1, 2, 3), keepdims=True), _TINY) / limit
    steps = (weight / scales).round()
    drift = ((steps * scales - weight) * _by_filter(mean_input, weight)).sum((1, 2, 3))
    editor.store(bias_name, editor.array(bias_name) - drift)  # so that rounding leaves each filter's mean as it was
    editor.store(weight_name, steps.astype(np.int8))
    editor.insert(weight_name, "DequantizeLinear", scales.ravel(), np.zeros(len(weight), np.int8), axis=0)


def _quantize_family(editor: _Editor, family: Sequence[str], seen: Sequence[_Channels], portable: bool) -> None:
    low, high = min(0, *(each.low.min() for each in seen)), max(0, *(each.high.max() for each in seen))
    if "images" in family:  # however dark the calibration images are
        high = max(high, 1)
    scale = max(high - low, _TINY) / 255
    operands = np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)
    for name in family:
        if portable or name not in editor.moved:  # OpenVINO sees by itself that moved bytes stay bytes; OpenCV does not
            editor.insert(name, "QuantizeLinear", *operands)
            editor.insert(name, "DequantizeLinear", *operands)
