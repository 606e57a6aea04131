"""Runs one image through a libdarknet of either fork. Run as a script: the C code prints, exits and crashes freely.

Arguments: LIBRARY FOLDER WEIGHTS. The folder holds net.cfg and request.npz, and receives reply.npz.
"""

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_float, c_int, c_void_p
from pathlib import Path
from typing import Any

import numpy as np


class _Network(ctypes.Structure):
    """Both forks begin the struct with the number of layers. The rest is opaque, and smaller than this."""

    _fields_ = (("layer_count", c_int), ("opaque", c_void_p * 1024))


class _PjreddieDetection(ctypes.Structure):
    _fields_ = (("box", c_float * 4), ("classes", c_int), ("scores", POINTER(c_float)), ("opaque", c_void_p * 2))


class _AlexeyabDetection(ctypes.Structure):
    _fields_ = (("box", c_float * 4), ("classes", c_int * 2), ("scores", POINTER(c_float)), ("opaque", c_void_p * 7))


def _call(function: Any, returns: Any, *arguments: Any) -> Any:
    function.restype = returns
    return function(*arguments)


def _floats(pointer: Any, count: int) -> Any:
    return np.ctypeslib.as_array(pointer, (count,)).copy()


def _run(library: ctypes.CDLL, cfg: bytes, weights: bytes, request: Any) -> dict[str, Any]:
    image = np.ascontiguousarray(request["image"], np.float32)
    is_alexeyab = hasattr(library, "network_predict_ptr")
    if is_alexeyab:
        net = _call(library.parse_network_cfg_custom, _Network, cfg, 1, 1)
        predict, output, output_size = (
            library.network_predict_ptr,
            library.get_network_output,
            library.get_network_output_size,
        )
    else:
        net = _call(library.parse_network_cfg, POINTER(_Network), cfg).contents
        predict, output, output_size = library.network_predict, library.network_output, library.network_outputs
    library.load_weights(byref(net), weights)
    if is_alexeyab:  # as its commands do before they predict
        c_int.in_dll(library, "gpu_index").value = -1
        library.fuse_conv_batchnorm(net)
        library.calculate_binary_weights(net)
    predict(byref(net), c_void_p(image.ctypes.data))

    reply: dict[str, Any] = {"fork": "alexeyab" if is_alexeyab else "pjreddie"}
    # Both forks hand out the last layer's output, so shortening the net reaches each without knowing the structs.
    for index in range(net.layer_count):
        net.layer_count = index + 1
        handle = net if is_alexeyab else byref(net)
        reply[str(index)] = _floats(_call(output, POINTER(c_float), handle), _call(output_size, c_int, handle))
    if request["classes"]:
        reply["detections"] = _detections(library, net, is_alexeyab, request)
    return reply


def _detections(library: ctypes.CDLL, net: _Network, is_alexeyab: bool, request: Any) -> Any:
    """Rows of class, score, cx, cy, w, h."""
    classes, count = int(request["classes"]), c_int()
    # An image of the net's own size needs no correction. YOLOv1's decoder multiplies by the size given, unasked.
    height, width = request["image"].shape[1:]
    found = _call(
        library.get_network_boxes,
        POINTER(_AlexeyabDetection if is_alexeyab else _PjreddieDetection),
        *(byref(net), width, height, c_float(float(request["threshold"])), c_float(0.5), None, 1, byref(count), 0),
    )
    overlap, kind = c_float(0.45), ("default", "greedynms", "diounms").index(request["nms_kind"])
    if kind and is_alexeyab:
        library.diounms_sort(found, count, classes, overlap, kind, c_float(float(request["beta_nms"])))
    else:
        library.do_nms_sort(found, count, classes, overlap)
    unit = np.array([width, height] * 2) if request["in_pixels"] else 1
    rows = []
    for detection in found[: count.value]:
        scores = _floats(detection.scores, classes)
        rows += [[index, scores[index], *(np.array(detection.box) / unit)] for index in np.flatnonzero(scores)]
    return np.array(rows, np.float32).reshape(-1, 6)


def main(library_path: str, folder: str, weights: str) -> None:
    try:
        library = ctypes.CDLL(library_path)
    except OSError as error:
        sys.exit(str(error))
    reply = _run(
        library, os.fsencode(Path(folder, "net.cfg")), os.fsencode(weights), np.load(Path(folder, "request.npz"))
    )
    np.savez(Path(folder, "reply.npz"), **reply)


if __name__ == "__main__":
    main(*sys.argv[1:])
