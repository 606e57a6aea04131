"""`focal_loss=1` in AlexeyAB's [region] and [yolo]. Lin et al. 2017, arXiv:1708.02002; `delta_yolo_class`."""

from torch import Tensor


def focal_factor(probabilities: Tensor, one_hot: Tensor) -> Tensor:
    """A (..., 1) factor for a box's class deltas. It falls to 0 as the true class gets likely."""
    p = (probabilities * one_hot).sum(-1, keepdim=True) + 1e-15
    return 0.5 * (1 - p) * (1 - p - 2 * p * p.log())
