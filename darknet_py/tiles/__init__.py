"""Detecting in pictures far larger than the net, on overlapping tiles."""
