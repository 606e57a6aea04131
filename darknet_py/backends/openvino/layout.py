"""Keeps an OpenVINO model's values channels-last from one convolution to the next.

OpenVINO describes every value as (N, C, H, W), but its convolutions store them as (N, H, W, C). A transposition from
one order to the other is free next to a convolution. Anywhere else it is a copy, and one more to get back.
"""

from typing import Any

import numpy as np

from ...export import libraries


def channels_last(value: Any) -> Any:
    return libraries.openvino().opset13.transpose(value, np.array([0, 2, 3, 1]))


def channels_first(value: Any) -> Any:
    return libraries.openvino().opset13.transpose(value, np.array([0, 3, 1, 2]))


def as_convolution_output(value: Any) -> Any:
    """Multiplies (N, H, W, C) by 1 in a convolution, into which OpenVINO fuses the bias and activation that follow."""
    ones = np.ones((value.shape[3], 1, 1, 1, 1), np.float32)
    return libraries.openvino().opset13.group_convolution(channels_first(value), ones, [1, 1], [0, 0], [0, 0], [1, 1])


def replace(old: Any, new: Any) -> None:
    """Whatever reads the value `old` then reads the step `new`."""
    _name_after(old.get_node(), new)
    for reader in old.get_target_inputs():
        reader.replace_source_output(new.output(0))


def _name_after(original: Any, step: Any) -> None:
    """Name the new steps, which have no name of their own yet, so that a profile tells whose they are."""
    if step.friendly_name == step.name:
        step.set_friendly_name(f"{original.friendly_name}/{step.name}")
        for value in step.input_values():
            _name_after(original, value.get_node())


def rewrite_splits(model: Any) -> None:
    """For a [route] with groups. OpenVINO's own Split takes longer than the convolution that reads it."""
    ops = libraries.openvino().opset13
    for node in model.get_ordered_ops():
        if node.get_type_name() in ("Split", "VariadicSplit") and _splits_channels_evenly(node):
            parts, (_, channels, height, width) = node.outputs(), node.output(0).shape
            runs = ops.reshape(channels_last(node.input_value(0)), np.array([-1, channels]), False)  # (H·W·parts, C)
            for index, part in enumerate(parts):
                picked = ops.gather(runs, np.arange(height * width) * len(parts) + index, 0)  # (H·W, C)
                replace(part, channels_first(ops.reshape(picked, np.array([1, height, width, channels]), False)))


def _splits_channels_evenly(node: Any) -> bool:
    whole, parts = list(node.input_value(0).shape), [list(part.shape) for part in node.outputs()]
    return len(whole) == 4 and parts == [[1, whole[1] // len(parts), *whole[2:]]] * len(parts)
