"""Darknet's deltas: the negative gradient that each head hands to the layer before it.

A delta is often not the gradient of any loss, so it is computed directly, for the whole batch, with fixed shapes and
no host sync. Truths are (N, T, 5) rows of class, cx, cy, w, h; a row without width or height is padding.
"""
