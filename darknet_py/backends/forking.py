"""Keeps the child of a fork from waiting on threads, and locks, that only its parent has.

OpenVINO's and ONNX Runtime's thread pools are such, so the child never calls or frees what it inherits from them.
"""

import ctypes
import os
import sys
from functools import cache
from weakref import WeakSet

_with_threads: WeakSet[object] = WeakSet()
_inherited_openvino = False


@cache
def guard() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_start_child)


def never_free_in_child(owner: object) -> None:
    """For an object that owns threads: freeing it waits for them to end."""
    guard()
    _with_threads.add(owner)


def can_use_openvino() -> bool:
    return not _inherited_openvino


def _start_child() -> None:
    global _inherited_openvino
    _inherited_openvino = "openvino" in sys.modules
    for owner in _with_threads:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))
    if set_num_threads := getattr(sys.modules.get("torch"), "set_num_threads", None):
        set_num_threads(1)  # OpenMP's team is gone too, and the next parallel operation would wait for it
