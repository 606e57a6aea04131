"""How Darknet trains: each head computes a *delta*, the direction in which it wants its inputs to move.

Where training minimises a loss, the delta is that loss's negative gradient. But Darknet writes its deltas down
directly, and several are the gradient of no loss at all, so we compute them directly too. `loss.py` hands them to
autograd. Read `yolov1.py` first, then `yolov3.py`; docs/yolo.md has figures.

Darknet loops over images, cells and truths. Here each step is one tensor operation on the whole batch. No shape depends
on a tensor's values, so a GPU never has to wait for the host. The comments give shapes in these letters:

    N     images                            T  truths of an image, padding included
    H, W  rows and columns of the grid      C  classes
    A     boxes that one cell predicts      E  entries of a box: x, y, w, h, objectness and C class scores
"""
