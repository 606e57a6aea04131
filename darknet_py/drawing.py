"""Labelled boxes on a picture."""

import colorsys
from collections.abc import Sequence

from PIL import Image, ImageDraw

from .fonts import Text

Rectangle = tuple[float, float, float, float]
_GOLDEN_RATIO = 0.618034  # hues this far apart stay distinct for neighbouring classes
_MAX_LABEL_LENGTH = 60
_MAX_LABELS = 300  # more than this would hide the picture


def draw_boxes(image: Image.Image, xyxy: Sequence[Rectangle], labels: Sequence[str], classes: Sequence[int]) -> None:
    """Draw boxes that are given best first. The best get the first choice of where their label goes."""
    canvas = ImageDraw.Draw(image)
    unit = (image.width + image.height) / 1000
    size = max(11, round(12 * unit))
    margin = max(2, round(2 * unit))
    label_height = round(1.2 * size) + margin
    boxes = [_clipped(box, image) for box in xyxy]
    for box, class_id in zip(reversed(boxes), reversed(classes), strict=True):
        canvas.rectangle(box, outline=_colour(class_id), width=margin)
    taken: list[Rectangle] = []
    texts = [
        Text(label[-_MAX_LABEL_LENGTH:], size, f"#{class_id}")
        for label, class_id in zip(labels[:_MAX_LABELS], classes, strict=False)
    ]
    for box, text in zip(boxes, texts, strict=False):
        taken.append(_free_place(box, text.width + 2 * margin, label_height, taken, image))
    for place, text, class_id in reversed(list(zip(taken, texts, classes, strict=False))):
        canvas.rectangle(place, fill=_colour(class_id))
        text.draw(canvas, place[0] + margin, (place[1] + place[3]) / 2, "black")


def _clipped(box: Rectangle, image: Image.Image) -> Rectangle:
    left, right = sorted(min(max(x, 0), image.width - 1) for x in box[::2])
    top, bottom = sorted(min(max(y, 0), image.height - 1) for y in box[1::2])
    return left, top, right, bottom


def _free_place(box: Rectangle, width: float, height: float, taken: list[Rectangle], image: Image.Image) -> Rectangle:
    """Above the box if that is free, else inside or below it."""
    left = max(0, min(box[0], image.width - width))
    tops = [box[1] - height, box[1], box[1] + height, box[3]]
    places = [(left, top, left + width, top + height) for top in tops if 0 <= top <= image.height - height]
    free = (place for place in places if not any(_touch(place, other) for other in taken))
    return next(free, places[0] if places else (left, 0, left + width, height))


def _touch(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] + 1 < b[3] and b[1] + 1 < a[3]


def _colour(class_id: int) -> tuple[int, ...]:
    """Light enough for black text."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + class_id * _GOLDEN_RATIO) % 1, 0.62, 1))
