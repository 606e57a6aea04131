"""Darknet's data augmentation. Sampling draws the random choices without torch; rendering makes the pixels."""
