"""Training as Darknet does it: the loop, the optimiser, checkpoints and several processes."""
