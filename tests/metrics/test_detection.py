import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from darknet_py.metrics.detection import DetectorEvaluation
from darknet_py.metrics.matching import match

from .scenes import found


def test_darknets_rule_gives_no_second_choice_and_forgives_difficult_boxes():
    labels = np.array([[0, 0.5, 0.5, 0.2, 0.2], [0, 0.52, 0.5, 0.2, 0.2], [0, 0.1, 0.1, 0.1, 0.1]], np.float32)
    difficult = np.array([[0, 0.9, 0.9, 0.1, 0.1]], np.float32)
    rows = [[0, 0.9, *labels[0, 1:]], [0, 0.8, *labels[0, 1:]], [0, 0.7, *difficult[0, 1:]], [0, 0.6, *labels[2, 1:]]]
    evaluation = DetectorEvaluation([match(found(rows), labels, difficult)], "ab", threshold=0.65)
    assert evaluation.ap == pytest.approx([(1 + 2 / 3) / 3, 0])
    assert evaluation.voc_ap == pytest.approx([(4 + 3 * 2 / 3) / 11, 0])
    assert evaluation.counts == (1, 1, 2) and evaluation.mean_iou == pytest.approx(0.5)


def test_coco_ap_agrees_with_pycocotools():
    random, classes = np.random.default_rng(0), 4
    matches, truths, results = [], [], []

    def entry(image, class_id, box):
        x, y, w, h = (1000 * float(value) for value in box)
        return {"image_id": image, "category_id": int(class_id), "bbox": [x - w / 2, y - h / 2, w, h], "area": w * h}

    for image, count in enumerate([0, 1, 5, 9, 14, 70]):
        labels = np.column_stack([random.integers(3, size=count), random.uniform(0.2, 0.5, (count, 4))]).astype(
            np.float32
        )
        near = labels.repeat(6, 0) + random.normal(0, 0.03, (6 * count, 5)) * [0, 1, 1, 1, 1]
        guesses = np.vstack(
            [near, np.column_stack([random.integers(classes, size=9), random.uniform(0.1, 0.9, (9, 4))])]
        )
        detections = found(np.insert(guesses, 1, random.random(len(guesses)), axis=1))
        matches.append(match(detections, labels))
        truths += [entry(image, row[0], row[1:]) for row in labels]
        rows = zip(detections.class_id, detections.relative, detections.confidence, strict=True)
        results += [entry(image, class_id, box) | {"score": float(score)} for class_id, box, score in rows]

    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(6)],
        "categories": [{"id": number} for number in range(classes)],
        "annotations": [truth | {"id": number, "iscrowd": 0} for number, truth in enumerate(truths, 1)],
    }
    reference.createIndex()
    theirs = COCOeval(reference, reference.loadRes(results), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert DetectorEvaluation(matches, "abcd").coco_map == pytest.approx(theirs.stats[0], abs=1e-6)
    assert theirs.stats[0] > 0.1
