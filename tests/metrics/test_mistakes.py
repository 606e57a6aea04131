import json

import numpy as np
import pytest

from darknet_py.metrics.detection import DetectorEvaluation

from .scenes import random_scene, scene

A, B, C = [0.2, 0.2, 0.2, 0.2], [0.7, 0.7, 0.3, 0.3], [0.8, 0.2, 0.05, 0.05]  # medium, large and small, at 400 pixels
NEAR_A, NOWHERE = [0.3, 0.2, 0.2, 0.2], [0.2, 0.8, 0.1, 0.1]
LABELS = [[0, *A], [0, *B], [1, *C]]
RIGHT_A, RIGHT_B, RIGHT_C = [0, 0.9, *A], [0, 0.6, *B], [1, 0.6, *C]


@pytest.mark.parametrize(
    "kind, detections",
    [
        ("wrong_class", [[1, 0.9, *A], RIGHT_B, RIGHT_C]),
        ("loose_box", [[0, 0.9, *NEAR_A], RIGHT_B, RIGHT_C]),
        ("wrong_class_and_loose_box", [[1, 0.9, *NEAR_A], RIGHT_A, RIGHT_B, RIGHT_C]),
        ("duplicate", [RIGHT_A, [0, 0.8, *A], RIGHT_B, RIGHT_C]),
        ("background", [[0, 0.8, *NOWHERE], RIGHT_A, RIGHT_B, RIGHT_C]),
        ("missed", [RIGHT_B, RIGHT_C]),
        ("missed", [RIGHT_A, RIGHT_B]),  # the only object of its class
    ],
)
def test_a_lone_error_is_named_and_costs_all_that_is_missing(kind, detections):
    figures = DetectorEvaluation([scene([], []), scene(detections, LABELS)], "ab").to_dict()
    assert figures["map"] < 0.95
    for name, error in figures["errors"].items():
        assert error == {"count": name == kind, "map_cost": pytest.approx((1 - figures["map"]) * (name == kind))}
    assert [image["index"] for image in figures["worst_images"]] == [1]
    assert [row["box"] for row in figures["unlabelled"]] == [pytest.approx(NOWHERE)] * (kind == "background")


def test_confusions_sizes_and_the_best_threshold():
    detections = [[1, 0.9, *A], [0, 0.62, *B], [1, 0.1, *C], [0, 0.3, *NOWHERE], [0, 0.2, *NOWHERE], [1, 0.2, *B]]
    figures = DetectorEvaluation([scene(detections, LABELS)], "ab").to_dict()
    cells = {(cell["truth"], cell["detected"]): cell["count"] for cell in figures["confusions"]}
    assert cells == {(0, 0): 1, (0, 1): 1, (1, None): 1, (None, 0): 1}
    sizes = {name: tuple(row.values()) for name, row in figures["recall_by_size"].items()}
    assert sizes == {"small": (1, 0, 1), "medium": (1, 0, 0), "large": (1, 1, 1)}
    assert (figures["best_threshold"], figures["best_f1"]) == (0.05, pytest.approx(4 / 9))


@pytest.mark.parametrize("seed", range(8))
def test_the_figures_agree_with_each_other(seed):
    random = np.random.default_rng(seed)
    scenes = [random_scene(random, 4) for _ in range(20)]
    result = DetectorEvaluation(scenes, "abcde", iou_threshold=random.choice([0.05, 0.5, 0.75]))
    figures = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert figures["map50"] == DetectorEvaluation(scenes, "abcde").map
    assert sum(error["count"] for kind, error in figures["errors"].items() if kind != "missed") == result.counts[1]
    assert all(0 <= error["map_cost"] <= 0.8 - result.map + 1e-9 for error in figures["errors"].values())
    for row in figures["classes"]:
        cells = [
            (cell["truth"] == row["class_id"], cell["detected"] == row["class_id"], cell["count"])
            for cell in figures["confusions"]
        ]
        assert sum(count for is_truth, _, count in cells if is_truth) == row["truths"]
        assert sum(count for _, is_guess, count in cells if is_guess) == row["true_positives"] + row["false_positives"]
        assert sum(count for is_truth, is_guess, count in cells if is_truth and is_guess) == row["true_positives"]
    at_best = DetectorEvaluation(scenes, "abcde", result.iou_threshold, result.best_threshold)
    assert at_best.counts.f1 == figures["best_f1"] >= figures["f1"]
    assert result.mean_curve.average_precision() == pytest.approx(result.map, abs=0.002)
