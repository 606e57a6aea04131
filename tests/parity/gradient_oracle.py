"""Makes one update in a libdarknet: python -m tests.parity.gradient_oracle LIBRARY FOLDER...

Each folder holds net.cfg, case.npz and perhaps net.weights, and receives start.weights, end.weights and loss.npy.
"""

import contextlib
import ctypes
import os
import sys

import numpy as np

from .head_oracle import is_alexeyabs, parse, train


def run(library):
    case, net = np.load("case.npz"), parse(library)
    handle = net if is_alexeyabs(library) else ctypes.byref(net)
    if os.path.exists("net.weights"):
        library.load_weights(ctypes.byref(net), b"net.weights")
    library.save_weights(handle, b"start.weights")
    np.save("loss.npy", train(library, net, case["inputs"], case["truths"]))
    library.save_weights(handle, b"end.weights")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with contextlib.chdir(name):
            run(ctypes.CDLL(sys.argv[1]))
