"""Printing and drawing lists of (label, confidence, box)."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ...errors import printable
from ...results.fonts import Text
from ...utils.arrays import Pixels
from .boxes import Box

Found = tuple[Any, Any, Box]
Colour = tuple[int, int, int]
_FONT_SIZE, _LINE_HEIGHT = 15, 20
_LABEL_GAP = 4


def bbox2points(bbox: Sequence[float]) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, from the centre and size."""
    x, y, width, height = bbox
    return round(x - width / 2), round(y - height / 2), round(x + width / 2), round(y + height / 2)


def class_colors(names: Iterable[str]) -> dict[str, Colour]:
    """From `random`, so that a script's seed gives it the colours it had."""
    return {name: (random.randint(0, 255), random.randint(0, 255), random.randint(0, 255)) for name in names}


def decode_detection(detections: Iterable[Found]) -> list[tuple[str, str, Box]]:
    """Confidences become percentages in strings, such as '98.31'."""
    return [(str(label), str(round(score * 100, 2)), box) for label, score, box in detections]


def print_detections(detections: Iterable[Found], coordinates: bool = False) -> None:
    """As in darknet.py, left_x and top_y are really the centre."""
    print("\nObjects:")
    for label, confidence, box in detections:
        place = "    (left_x: {:.0f}   top_y:  {:.0f}   width:   {:.0f}   height:  {:.0f})".format(*box)
        print(f"{printable(label)}: {confidence}%{place if coordinates else ''}")


def draw_boxes(detections: Iterable[Found], image: Pixels, colors: Mapping[Any, Sequence[int]]) -> Pixels:
    """In place, touching only the pixels drawn, so that a large frame costs no more than a small one."""
    pixels = np.atleast_3d(image)
    for label, confidence, box in detections:
        left, top, right, bottom = bbox2points(box)
        colour = np.array([*colors[label], 0][: pixels.shape[2]])
        across, down = slice(max(left, 0), max(right + 1, 0)), slice(max(top, 0), max(bottom + 1, 0))
        pixels[[y for y in (top, bottom) if 0 <= y < pixels.shape[0]], across] = colour
        pixels[down, [x for x in (left, right) if 0 <= x < pixels.shape[1]]] = colour
        _write(pixels, f"{printable(label)} [{float(confidence):.2f}]", left, top - _LABEL_GAP, colour)
    return image


def _write(pixels: Pixels, text: str, left: int, bottom: int, colour: Any) -> None:
    line, top = Text(text, _FONT_SIZE), max(0, bottom - _LINE_HEIGHT)
    patch = pixels[top : top + _LINE_HEIGHT, max(0, left) : max(0, left) + int(line.width) + 1]
    ink = Image.new("L", patch.shape[1::-1])
    line.draw(ImageDraw.Draw(ink), 0, _LINE_HEIGHT / 2, "white")
    patch[...] = patch + (colour - patch) * (np.asarray(ink)[..., None] / 255)
