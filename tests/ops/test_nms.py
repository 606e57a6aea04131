import numpy as np
import pytest

from darknet_py.ops.boxes import iou
from darknet_py.ops.nms import nms


def one_pair_at_a_time(boxes, scores, groups, threshold, power):
    clashes = (iou(boxes[:, None], boxes, power) > threshold) & (groups[:, None] == groups)
    kept = []
    for box in sorted(range(len(scores)), key=lambda box: -scores[box]):
        if not any(clashes[better, box] for better in kept):
            kept.append(box)
    return kept


@pytest.mark.parametrize("budget", [1, 1 << 15])
@pytest.mark.parametrize("power", [None, 0.6])
@pytest.mark.parametrize("threshold", [0, 0.1, 0.45, 0.7, 1])
def test_nms_equals_the_definition(threshold, power, budget, monkeypatch):
    monkeypatch.setattr("darknet_py.ops.nms._PAIRS_PER_ROUND", budget)
    random = np.random.default_rng(1)
    for count in (0, 1, 2, 30, 400):
        boxes = np.hstack([random.uniform(-0.2, 1.2, (count, 2)), random.lognormal(-1.2, 1, (count, 2))])
        case = boxes, random.integers(20, size=count) / 20, random.integers(3, size=count) * 1000
        assert nms(*case, threshold, power).tolist() == one_pair_at_a_time(*case, threshold, power)


@pytest.mark.parametrize("count", [101, 1001])
def test_a_suppressed_box_suppresses_nothing(count):
    chain = np.array([[0.2 * step, 0, 1, 1] for step in range(count)])
    assert nms(chain, -np.arange(count), np.zeros(count, int), 0.5).tolist() == list(range(0, count, 2))


@pytest.mark.filterwarnings("error")
def test_empty_and_inverted_boxes_overlap_nothing():
    odd = np.array([[0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0.5, -1, -1], [0.5, 0.5, 1, 1]])
    assert nms(odd, np.ones(4), np.zeros(4, int), 0.45, 0.6).tolist() == [0, 1, 2, 3]
