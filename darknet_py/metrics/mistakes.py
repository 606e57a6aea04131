"""Sorts a detector's errors into kinds, and finds how much mAP each kind costs.

The method is TIDE's (Bolya et al. 2020, arXiv:2008.08115), on Darknet's matching: mend the errors of one kind, leave
the rest, and see how far the mAP rises. The costs do not add up to what is missing from 100%, as errors interact.
"""

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .curves import average_precisions, curves_by_class
from .matching import Flags, first_claims

if TYPE_CHECKING:
    from .detection import DetectorEvaluation

_BACKGROUND_IOU = 0.1  # a box that overlaps no truth by more than this is not a try at any of them


class Mistake(IntEnum):
    NONE = 0
    WRONG_CLASS = 1
    LOOSE_BOX = 2
    WRONG_CLASS_AND_LOOSE_BOX = 3
    DUPLICATE = 4
    BACKGROUND = 5
    MISSED = 6  # of a truth; the others are of detections


class Mistakes:
    def __init__(self, result: "DetectorEvaluation") -> None:
        self._result, matches = result, result.matches
        tests = {  # the first that holds decides
            Mistake.NONE: result.hits,
            Mistake.DUPLICATE: matches.iou > result.iou_threshold,
            Mistake.WRONG_CLASS: matches.other_iou > result.iou_threshold,
            Mistake.LOOSE_BOX: matches.iou > _BACKGROUND_IOU,
            Mistake.WRONG_CLASS_AND_LOOSE_BOX: matches.other_iou > _BACKGROUND_IOU,
        }
        self.kinds = np.select(list(tests.values()), list(tests), Mistake.BACKGROUND)  # for each detection
        # The truth that each detection is a try at, for the kinds that have one.
        self._aims = np.where(self.kinds == Mistake.WRONG_CLASS, matches.other_truth, matches.truth)

    def count(self, kind: Mistake) -> int:
        """At the score threshold. The kinds of detection add up to the false positives."""
        confident = self._result.confident
        return int(
            np.count_nonzero(self._missed(confident) if kind == Mistake.MISSED else self.kinds[confident] == kind)
        )

    def cost(self, kind: Mistake) -> float:
        """How far the mAP would rise without this kind."""
        result = self._result
        class_id, hits, truth_counts = result.matches.class_id.copy(), result.hits.copy(), result.truth_counts
        everything = np.ones(len(hits), bool)
        kept = self.kinds != kind
        if kind in (Mistake.WRONG_CLASS, Mistake.LOOSE_BOX):  # the best try at a truth that nothing found becomes a hit
            mended = self._best_tries(~kept, result.found_by(everything))
            class_id[mended], hits[mended], kept[mended] = result.truths.class_id[self._aims[mended]], True, True
        elif kind == Mistake.MISSED:
            truth_counts = np.bincount(result.truths.class_id[~self._missed(everything)], minlength=len(truth_counts))
        rows = np.flatnonzero(kept)
        if kind == Mistake.WRONG_CLASS:
            rows = rows[np.lexsort((-result.matches.score[rows], class_id[rows]))]
        precisions = average_precisions(curves_by_class(class_id[rows], hits[rows], truth_counts), result.points)
        precisions[(truth_counts == 0) & (result.truth_counts > 0)] = 1  # all were missed, so nothing is left to find
        return max(0.0, float(precisions.mean()) - result.map)

    def confusions(self) -> NDArray[np.int64]:
        """The cells of the confusion matrix that are not 0, at the score threshold: true class, detected class, count.

        Each truth and each detection counts once. One that has no partner has -1 for the other class.
        """
        result = self._result
        found = result.found_by(result.confident)
        paired = result.hits & result.confident
        paired[self._best_tries((self.kinds == Mistake.WRONG_CLASS) & result.confident, found)] = True
        true_class = np.full(len(paired), -1)
        true_class[paired] = result.truths.class_id[self._aims[paired]]
        unpaired = np.delete(result.truths.class_id, self._aims[paired])
        rows = np.concatenate([true_class[result.confident], unpaired])
        columns = np.concatenate([result.matches.class_id[result.confident], np.full(len(unpaired), -1)])
        side = len(result.names) + 1
        cells, counts = np.unique((rows + 1) * side + columns + 1, return_counts=True)
        return np.column_stack([cells // side - 1, cells % side - 1, counts])

    def _best_tries(self, tries: Flags, found: Flags) -> NDArray[np.int64]:
        """For each truth that is not `found`, the row of the best-scored of the `tries` at it."""
        rows = np.flatnonzero(tries)
        rows = rows[~found[self._aims[rows]]]
        return first_claims(rows[(-self._result.matches.score[rows]).argsort(kind="stable")], self._aims)

    def _missed(self, detections: Flags) -> Flags:
        """The truths that none of these found, even with a wrong class or a loose box."""
        missed = np.ones(len(self._result.truths.image), bool)
        missed[self._aims[detections & (self.kinds <= Mistake.LOOSE_BOX)]] = False
        return missed
