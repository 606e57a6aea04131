"""From an annotation's pixels to fractions of the upright image, as Darknet's labels have them."""

from PIL import Image

from ...io.images import upright_size
from ...io.pillow import orientation
from ..faults import Fault
from .formats.base import AnnotatedImage, Box

_SLACK = 2  # pixels by which tools overshoot an edge


def in_fractions(annotated: AnnotatedImage, image: str, source: str) -> list[Box]:
    """A box that cannot be placed joins the image's faults."""
    if not annotated.boxes:
        return []
    (width, height), turn = _frame(annotated, image)
    boxes = []
    for name, left, top, right, bottom, is_ignored in annotated.boxes:
        if right <= 0 or bottom <= 0 or left >= width or top >= height:
            cause = "lies outside the image. Check that the annotation is for this image, at this size."
        elif right <= 1 < width and bottom <= 1 < height:
            cause = "is in fractions, where this format has pixels. Multiply by the image's width and height."
        else:
            corners = left / width, top / height, right / width, bottom / height
            boxes.append(Box(name, *_turned(*_within_reach(*corners), turn), is_ignored))
            continue
        annotated.faults.append(Fault(f"{source}: the box from ({left:g}, {top:g}) in {image}", cause))
    return boxes


def _frame(annotated: AnnotatedImage, image: str) -> tuple[tuple[float, float], int]:
    """The size that the boxes refer to, and the EXIF orientation by which they must still be turned.

    A stated size counts even if the file's differs, since images are often scaled after they were labelled.
    """
    stated = annotated.size
    if stated and not image.lower().endswith((".jpg", ".jpeg")):  # only cameras' files are stored on their side
        return stated, 1
    actual = upright_size(image)
    if not stated or stated[::-1] != actual or stated == actual:
        return stated or actual, 1
    # Width and height are swapped: the tool either ignored the orientation, or merely wrote them the wrong way round.
    with Image.open(image) as opened:
        turn = orientation(opened)
    fits = all(box.right <= stated[0] + _SLACK and box.bottom <= stated[1] + _SLACK for box in annotated.boxes)
    return (stated, turn) if turn >= 5 and fits else (actual, 1)


def _within_reach(left: float, top: float, right: float, bottom: float) -> tuple[float, float, float, float]:
    """Darknet takes a box that reaches past an edge, but drops one whose centre does. Only that one is clipped."""
    if 0 < left + right < 2 and 0 < top + bottom < 2 and right - left <= 1 and bottom - top <= 1:
        return left, top, right, bottom
    return max(left, 0), max(top, 0), min(right, 1), min(bottom, 1)


def _turned(left: float, top: float, right: float, bottom: float, turn: int) -> tuple[float, float, float, float]:
    """Orientations 5 to 8 swap the axes, and then mirror none, x, both or y."""
    if turn >= 5:
        left, top, right, bottom = top, left, bottom, right
    if turn in (6, 7):
        left, right = 1 - right, 1 - left
    if turn in (7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom
