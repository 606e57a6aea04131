"""All of a detector's figures as plain dicts and lists: what `--json` writes, and what the report shows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops.boxes import area
from .mistakes import Mistake

if TYPE_CHECKING:
    from .detection import Counts, DetectorEvaluation

_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # COCO's, as areas in pixels
_WORST_IMAGES, _UNLABELLED = 24, 40


def figures(result: "DetectorEvaluation") -> dict[str, Any]:
    mistakes, by_threshold = result.mistakes, result.counts_by_threshold
    return {
        "map50": result.map50,
        "map": result.map,
        "iou_threshold": result.iou_threshold,
        "points": result.points,
        "voc_map": result.voc_map,
        "coco_map": result.coco_map,
        "images": len(result.images),
        "truths": int(result.truth_counts.sum()),
        "threshold": result.threshold,
        **_spelled_out(result.counts),
        "mean_iou": result.mean_iou,
        "best_threshold": result.best_threshold,
        "best_f1": by_threshold[result.best_threshold].f1,
        "classes": _classes(result),
        "errors": {
            kind.name.lower(): {"count": mistakes.count(kind), "map_cost": mistakes.cost(kind)}
            for kind in Mistake
            if kind != Mistake.NONE
        },
        "recall_by_size": _recall_by_size(result),
        "by_threshold": [{"threshold": each, **_spelled_out(counts)} for each, counts in by_threshold.items()],
        "confusions": [
            {"truth": None if truth < 0 else truth, "detected": None if detected < 0 else detected, "count": count}
            for truth, detected, count in mistakes.confusions().tolist()
        ],
        "worst_images": _worst_images(result),
        "unlabelled": _unlabelled(result),
    }


def _spelled_out(counts: "Counts") -> dict[str, float]:
    return {"precision": counts.precision, "recall": counts.recall, "f1": counts.f1, **counts._asdict()}


def _classes(result: "DetectorEvaluation") -> list[dict[str, Any]]:
    return [
        {
            "class_id": index,
            "name": name,
            "truths": int(result.truth_counts[index]),
            "ap": float(result.ap[index]),
            "voc_ap": float(result.voc_ap[index]),
            "coco_ap": float(result.coco_ap[index]),
            **_spelled_out(result.counts_by_class[index]),
        }
        for index, name in enumerate(result.names)
    ]


def _recall_by_size(result: "DetectorEvaluation") -> dict[str, dict[str, Any]]:
    areas = area(result.truths.box) * result.image_sizes.prod(1)[result.truths.image]
    found, found_at_all = result.found_by(result.confident), result.found_by(np.ones_like(result.confident))
    by_size = {}
    for name, (least, most) in _SIZES.items():
        own = (least <= areas) & (areas < most)
        by_size[name] = {
            "truths": int(own.sum()),
            "recall": float(found[own].mean()) if own.any() else None,
            "recall_at_any_score": float(found_at_all[own].mean()) if own.any() else None,
        }
    return by_size


def _worst_images(result: "DetectorEvaluation") -> list[dict[str, Any]]:
    """Those with the most errors at the score threshold."""
    false = np.bincount(result.matches.image[result.confident & ~result.hits], minlength=len(result.images))
    missed = np.bincount(result.truths.image[~result.found_by(result.confident)], minlength=len(result.images))
    return [
        {
            "index": index,
            "path": result.images[index],
            "false_positives": int(false[index]),
            "false_negatives": int(missed[index]),
        }
        for index in (-false - missed).argsort(kind="stable")[:_WORST_IMAGES].tolist()
        if false[index] or missed[index]
    ]


def _unlabelled(result: "DetectorEvaluation") -> list[dict[str, Any]]:
    """The surest detections where there is no truth. Often the model is right, and a label is missing."""
    matches = result.matches.select(result.confident & (result.mistakes.kinds == Mistake.BACKGROUND))
    return [
        {
            "path": result.images[matches.image[row]],
            "class_id": int(matches.class_id[row]),
            "score": float(matches.score[row]),
            "box": np.nan_to_num(matches.box[row]).tolist(),  # JSON has no infinity
        }
        for row in (-matches.score).argsort(kind="stable")[:_UNLABELLED]
    ]
