"""Runs a model with torch's own operators."""

from ..base import OutOfRange
from .network import FoldedNetwork, has_overflowed

EagerBackend = FoldedNetwork
__all__ = ["EagerBackend", "OutOfRange", "has_overflowed"]
