"""From the detections in overlapping tiles to one box for each object.

A box that reaches a seam is a piece. Pieces that agree where their tiles overlap are joined, and then all boxes compete
by score, in which an object seen whole has the advantage. Rectangles here are left, top, right, bottom in pixels.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends.base import BoxFilter
from ..ops.nms import nms
from ..results.detections import Detections
from ..utils.arrays import Floats

Indices = NDArray[np.intp]
# A net ends a cut object's box near the seam, not on it: within these shares of the tile's side and the box's.
_TILE_MARGIN, _BOX_MARGIN = 0.01, 0.1
_AGREEMENT = 0.5  # the IoU of two pieces of one object, within what both of their tiles show
_MIN_SCORE_RATIO = 0.25  # a much weaker piece is noise, and must not stretch a good box
_JOINED_WEIGHT = 0.8
_UNFINISHED_WEIGHT = 0.25  # for a piece whose rest no neighbour has seen
_INSIDE = 0.6  # with this share of it in a better box, a piece is a part of that
_BOXES_PER_ROUND = 512


class Tile(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class _Boxes(NamedTuple):
    xyxy: Floats
    scores: Floats
    classes: NDArray[np.int64]
    tiles: Floats  # the one that each was found in; for joined pieces, the rectangle around theirs
    margins: Floats  # nearer than this to the tile's edge, a box is cut

    def are_cut(self, image: Tile) -> NDArray[np.bool_]:
        gaps = (self.xyxy - self.tiles) * (1, 1, -1, -1)
        return np.asarray(((gaps < self.margins) & (self.tiles != image)).any(1))

    def followed_by(self, other: "_Boxes") -> "_Boxes":
        columns: zip[tuple[Any, Any]] = zip(self, other, strict=True)
        return _Boxes._make(map(np.concatenate, columns))

    def rows(self, which: Indices | NDArray[np.bool_]) -> "_Boxes":
        return _Boxes._make(column[which] for column in self)


def merge(tiles: list[Tile], by_tile: list[Detections], wanted: BoxFilter, distance_power: float | None) -> Detections:
    """The last tile is the whole image. `distance_power` is for NMS."""
    if len(tiles) == 1:
        return by_tile[0]
    found, image = _placed(tiles, by_tile), tiles[-1]
    is_cut = found.are_cut(image)
    whole, joined = found.rows(~is_cut), _joined(found.rows(is_cut))
    joined.scores[:] *= np.where(joined.are_cut(image), _UNFINISHED_WEIGHT, _JOINED_WEIGHT)
    boxes = whole.followed_by(joined.rows(joined.scores > wanted.threshold))
    merged = Detections.from_xyxy(
        boxes.xyxy, boxes.scores, boxes.classes, by_tile[0].names, (image.right, image.bottom)
    )
    if wanted.agnostic:  # from here on, classes only say which boxes compete
        boxes = boxes._replace(classes=np.zeros_like(boxes.classes))
    kept = nms(merged.relative, boxes.scores, boxes.classes, wanted.iou_threshold, distance_power)
    is_whole = kept < len(whole.scores)
    return merged[kept[is_whole | ~_are_inside_better(boxes.rows(kept))]]


def _placed(tiles: list[Tile], by_tile: list[Detections]) -> _Boxes:
    """In the image's coordinates, best first."""
    frames = np.repeat(np.array(tiles, np.float32), [len(found) for found in by_tile], 0)
    columns = ((found.xyxy, found.confidence, found.class_id) for found in by_tile)
    xyxy, scores, classes = map(np.concatenate, zip(*columns, strict=True))
    xyxy += np.tile(frames[:, :2], 2)
    margins = np.tile(_TILE_MARGIN * _sides(frames) + _BOX_MARGIN * _sides(xyxy), 2).astype(np.float32)
    return _Boxes(xyxy, scores, classes, frames, margins).rows(np.argsort(-scores, kind="stable"))


def _joined(pieces: _Boxes) -> _Boxes:
    """The best free piece grows across the seams, taking at most one piece from each tile."""
    partners = _partners(pieces)
    scores, tiles = pieces.scores.tolist(), list(map(tuple, pieces.tiles.tolist()))
    leaders = list(range(len(scores)))
    is_taken = [False] * len(scores)
    for leader in sorted(partners):
        if is_taken[leader]:
            continue
        is_taken[leader], members, seen = True, [leader], {tiles[leader]}
        for member in members:
            for other in sorted(partners[member]):
                if (
                    not is_taken[other]
                    and tiles[other] not in seen
                    and scores[other] > _MIN_SCORE_RATIO * scores[leader]
                ):
                    is_taken[other], leaders[other] = True, leader
                    members.append(other)
                    seen.add(tiles[other])
    groups = np.array(leaders, np.intp)
    return pieces._replace(xyxy=_around(pieces.xyxy, groups), tiles=_around(pieces.tiles, groups)).rows(
        np.unique(groups)
    )


def _around(xyxy: Floats, leaders: Indices) -> Floats:
    """Each leader's rectangle grows to hold those of its group."""
    grown = xyxy.copy()
    np.minimum.at(grown[:, :2], leaders, xyxy[:, :2])
    np.maximum.at(grown[:, 2:], leaders, xyxy[:, 2:])
    return grown


def _partners(pieces: _Boxes) -> dict[int, list[int]]:
    partners = defaultdict(list)
    for a, b in _overlapping(pieces):
        in_both = _shared(pieces.tiles[a], pieces.tiles[b])
        first, second = _shared(pieces.xyxy[a], in_both), _shared(pieces.xyxy[b], in_both)
        common = _area(_shared(first, second))
        agree = common > _AGREEMENT * (_area(first) + _area(second) - common)
        for one, other in zip(a[agree].tolist(), b[agree].tolist(), strict=True):
            partners[one].append(other)
            partners[other].append(one)
    return partners


def _are_inside_better(boxes: _Boxes) -> NDArray[np.bool_]:
    """The boxes are given best first."""
    is_inside = np.zeros(len(boxes.scores), bool)
    for a, b in _overlapping(boxes):
        better, worse = np.minimum(a, b), np.maximum(a, b)
        common = _area(_shared(boxes.xyxy[better], boxes.xyxy[worse]))
        is_inside[worse[common > _INSIDE * _area(boxes.xyxy[worse])]] = True
    return is_inside


def _overlapping(boxes: _Boxes) -> Iterator[tuple[Indices, Indices]]:
    """Each pair of one class that overlaps, found by a sweep from left to right, a bounded number at a time."""
    left, top, right, bottom = boxes.xyxy.T
    lanes = 4 * boxes.classes  # atan squeezes each class's x into a lane of its own, so that one sort serves all
    starts, ends = (lanes + np.arctan(x.astype(np.float64)) for x in (left, right))
    order = starts.argsort()
    counts = np.maximum(0, starts[order].searchsorted(ends[order]) - np.arange(1, len(order) + 1))
    for start in range(0, len(order), _BOXES_PER_ROUND):
        some = counts[start : start + _BOXES_PER_ROUND]
        first = np.repeat(np.arange(start, start + len(some)), some)
        second = first + 1 + np.arange(len(first)) - np.repeat(some.cumsum() - some, some)
        a, b = order[first], order[second]
        meet = (top[a] < bottom[b]) & (top[b] < bottom[a])
        yield a[meet], b[meet]


def _shared(a: Floats, b: Floats) -> Floats:
    return np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])


def _area(xyxy: Floats) -> Floats:
    width, height = _sides(xyxy).T
    area: Floats = width * height
    return area


def _sides(xyxy: Floats) -> Floats:
    return (xyxy[:, 2:] - xyxy[:, :2]).clip(min=0)
