"""What each section of a cfg means: its keys, its output shape and its weights. `nn/layers` has the arithmetic."""
