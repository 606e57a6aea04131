import pytest
import torch

from darknet_py.ops.boxes import iou
from darknet_py.ops.nms import nms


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


def naive_nms(all_boxes, scores, groups, threshold, power):
    kept = []
    for i in sorted(range(len(scores)), key=lambda i: -scores[i]):
        if all(groups[i] != groups[j] or naive_overlap(all_boxes[i], all_boxes[j], power) <= threshold for j in kept):
            kept.append(i)
    return kept


def random_boxes(count):
    return torch.cat([torch.rand(count, 2) * 1.4 - 0.2, (torch.randn(count, 2) - 1.2).exp()], 1).double()


@pytest.mark.parametrize("power", [None, 0.6])
def test_iou_equals_the_definition(power):
    a, b = random_boxes(30), random_boxes(30)
    expected = [[naive_overlap(one, other, power) for other in b.tolist()] for one in a.tolist()]
    torch.testing.assert_close(iou(a[:, None], b, power), torch.tensor(expected, dtype=torch.float64))


@pytest.mark.parametrize("budget", [1, 1 << 17])
@pytest.mark.parametrize("power", [None, 0.6])
@pytest.mark.parametrize("threshold", [0, 0.1, 0.45, 0.7, 1])
def test_nms_equals_the_greedy_loop(threshold, power, budget, monkeypatch):
    monkeypatch.setattr("darknet_py.ops.nms._PAIRS_PER_ROUND", budget)
    torch.manual_seed(1)
    for count in (0, 1, 2, 30, 250):
        case = random_boxes(count), torch.randint(20, (count,)) / 20, torch.randint(3, (count,)) * 1000
        assert nms(*case, threshold, power).tolist() == naive_nms(*(part.tolist() for part in case), threshold, power)


def test_a_suppressed_box_suppresses_nothing():
    chain = torch.tensor([[0.2 * step, 0, 1, 1] for step in range(101)])
    assert nms(chain, -torch.arange(101.0), torch.zeros(101, dtype=torch.long), 0.5).tolist() == list(range(0, 101, 2))


def test_empty_and_inverted_boxes_overlap_nothing():
    odd = torch.tensor([[0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0.5, -1, -1], [0.5, 0.5, 1, 1]])
    assert nms(odd, torch.ones(4), torch.zeros(4, dtype=torch.long), 0.45, 0.6).tolist() == [0, 1, 2, 3]
