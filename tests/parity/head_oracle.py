"""Runs heads in training mode in a libdarknet: python -m tests.parity.head_oracle LIBRARY FOLDER...

Each folder holds net.cfg (an identity convolution, then the head), net.weights and case.npz, and receives reply.npz.
"""

import contextlib
import ctypes
import sys
from ctypes import POINTER, byref, c_float, c_int, c_void_p

import numpy as np

from darknet_py.parity.library import _call, _floats, _Network


class Matrix(ctypes.Structure):
    _fields_ = (("rows", c_int), ("columns", c_int), ("values", POINTER(c_void_p)))

    @classmethod
    def of(cls, array):
        return cls(*array.shape, (c_void_p * len(array))(*(row.ctypes.data for row in array)))


class Data(ctypes.Structure):
    _fields_ = (("size", c_int * 2), ("inputs", Matrix), ("truths", Matrix), ("unused", c_void_p * 3))


class Layer(ctypes.Structure):
    _fields_ = (("words", c_void_p * 1024),)


def truth_table(case, is_alexeyab):
    truths, side, classes = case["truths"], int(case["side"]), int(case["classes"])
    if not side:
        table = np.zeros((len(truths), int(case["max_boxes"]), 6 if is_alexeyab else 5), np.float32)
        table[:, : truths.shape[1], :5] = np.roll(truths, -1, 2)
        return table
    table = np.zeros((len(truths), side, side, 1 + classes + 4), np.float32)
    for cells, rows in zip(table, truths, strict=True):
        for class_id, x, y, width, height in rows[rows[:, 3] > 0][::-1]:  # backwards, so that the first one stays
            x, y = x * np.float32(side), y * np.float32(side)
            cells[int(y), int(x)] = [1, *np.eye(classes)[int(class_id)], x % 1, y % 1, width, height]
    return table


def is_alexeyabs(library):
    return hasattr(library, "network_predict_ptr")


def parse(library):
    if is_alexeyabs(library):
        return _call(library.parse_network_cfg, _Network, b"net.cfg")
    return _call(library.parse_network_cfg, POINTER(_Network), b"net.cfg").contents


def train(library, net, inputs, truths):
    """One batch and one update. Returns the loss."""
    inputs, truths = (table.reshape(len(table), -1) for table in (inputs, truths))
    if not is_alexeyabs(library):
        data = Data(inputs=Matrix.of(inputs), truths=Matrix.of(truths))
        return _call(library.train_network, c_float, byref(net), data)
    pointers = (c_void_p(table.ctypes.data) for table in (inputs, truths))
    loss = _call(library.train_network_datum, c_float, net, *pointers) / len(inputs)
    library.update_network(net)
    return loss


def run(library):
    case, net = np.load("case.npz"), parse(library)
    inputs = case["inputs"]
    library.load_weights(byref(net), b"net.weights")
    loss = train(library, net, inputs, truth_table(case, is_alexeyabs(library)))
    if is_alexeyabs(library):
        output = _call(library.get_network_output, c_void_p, net)
        words = _call(library.get_network_layer, POINTER(c_void_p), byref(net), 1)
    else:
        output = _call(library.network_output, c_void_p, byref(net))
        words = _call(library.get_network_output_layer, Layer, byref(net)).words
    # In both forks a layer's delta pointer stands just before its output pointer.
    delta = next(words[index - 1] for index in range(1024) if words[index] == output)
    np.savez("reply.npz", loss=loss, delta=_floats(ctypes.cast(delta, POINTER(c_float)), inputs.size))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with contextlib.chdir(name):
            run(ctypes.CDLL(sys.argv[1]))
