"""The fused FP16 engine for NVIDIA GPUs. It is off unless asked for, as no GPU has run its kernels yet."""
