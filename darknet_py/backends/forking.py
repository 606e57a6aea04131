"""Keeps the child of a fork from waiting on threads that only its parent has."""

import ctypes
import os
import sys
import threading
from functools import cache
from weakref import WeakKeyDictionary

import torch

building = threading.Lock()  # held while a model is traced and compiled
_locks: WeakKeyDictionary[object, threading.Lock] = WeakKeyDictionary()
_held: list[tuple[object, threading.Lock]] = []
_inherited_openvino = False


@cache
def guard() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_start_child)


def lock_of(model: object) -> threading.Lock:
    """For a compiled model, made while `building` is held. A fork waits for it."""
    return _locks.setdefault(model, threading.Lock())


def can_compile() -> bool:
    """In a child OpenVINO still runs what is compiled, but would hand new work to its parent's threads."""
    return not _inherited_openvino


def _hold() -> None:
    building.acquire()
    for model, lock in list(_locks.items()):
        lock.acquire()
        _held.append((model, lock))


def _release() -> None:
    while _held:
        _held.pop()[1].release()
    building.release()


def _start_child() -> None:
    global _inherited_openvino
    _inherited_openvino = "openvino" in sys.modules
    for model, _ in _held:  # never freed, as that would wait for its threads to end
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(model))
    _release()
    torch.set_num_threads(1)  # OpenMP's team is gone too, and the next parallel operation would wait for it
