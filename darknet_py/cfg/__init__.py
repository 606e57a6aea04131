"""From cfg text to a typed layer graph with shapes. Nothing here imports torch or NumPy."""
