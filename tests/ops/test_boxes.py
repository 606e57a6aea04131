from functools import partial

import pytest
import torch

from darknet_py.ops.boxes import giou, iou, shape_iou, to_corners


def naive_overlap(a, b, power):
    (a_left, a_right), (a_top, a_bottom), (b_left, b_right), (b_top, b_bottom) = (
        (box[axis] - box[axis + 2] / 2, box[axis] + box[axis + 2] / 2) for box in (a, b) for axis in (0, 1)
    )
    shared = max(0, min(a_right, b_right) - max(a_left, b_left)) * max(0, min(a_bottom, b_bottom) - max(a_top, b_top))
    overlap = shared / (a[2] * a[3] + b[2] * b[3] - shared) if shared else 0
    if power is None:
        return overlap
    diagonal = (max(a_right, b_right) - min(a_left, b_left)) ** 2 + (max(a_bottom, b_bottom) - min(a_top, b_top)) ** 2
    return overlap - (((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2) / diagonal) ** power


def random_boxes(count):
    return torch.cat([torch.rand(count, 2) * 1.4 - 0.2, (torch.randn(count, 2) - 1.2).exp()], 1).double()


@pytest.mark.parametrize("power", [None, 0.6])
def test_iou_equals_the_definition(power):
    a, b = random_boxes(30), random_boxes(30)
    expected = [[naive_overlap(one, other, power) for other in b.tolist()] for one in a.tolist()]
    torch.testing.assert_close(iou(a[:, None], b, power), torch.tensor(expected, dtype=torch.float64))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        iou,
        partial(iou, distance_power=0.6),
        lambda a, b: giou(a[1:], b),
        lambda a, b: shape_iou(a[1:, :, 2:], b[:, 2:]),
        lambda a, b: to_corners(a),
    ],
)
def test_numpy_gives_what_torch_gives(function):
    boxes = random_boxes(20)
    boxes[0, 2:] = 0
    ours = function(boxes[:, None].numpy(), boxes.numpy())
    torch.testing.assert_close(torch.from_numpy(ours), function(boxes[:, None], boxes))


def test_the_variants_of_iou_agree_with_it():
    a, b = random_boxes(200), random_boxes(200)
    assert (giou(a, b) <= iou(a, b) + 1e-12).all() and (giou(a, b) > -1).all()
    b[:, :2] = a[:, :2]
    torch.testing.assert_close(shape_iou(a[:, 2:], b[:, 2:]), iou(a, b))
    torch.testing.assert_close(giou(a, a), torch.ones(200, dtype=torch.float64))
