"""Triton kernels for training on NVIDIA GPUs."""
