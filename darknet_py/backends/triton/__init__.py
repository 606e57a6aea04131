"""The fused FP16 engine for NVIDIA GPUs."""

import os

import torch

OPT_IN = "DARKNET_PY_UNTRIED_GPU"


def is_opted_in(device: torch.device) -> bool:
    """Code that no GPU has run yet stays off unless it is asked for."""
    return device.type == "cuda" and os.environ.get(OPT_IN) == "1"
