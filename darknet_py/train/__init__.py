"""Darknet's trainer: batches, schedule, optimiser, checkpoints and the loop."""
