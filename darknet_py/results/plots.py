"""Line charts, drawn with Pillow."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from .fonts import Text

_SIZE, _PLOT = (1100, 700), (90, 60, 820, 630)  # the plot's left, top, right and bottom
_OVERSAMPLING = 2
_TICKS = 5
_MOST_POINTS = 2000
_COLOURS = (
    "#1f77b4",
    "#d62728",
    "#2ca02c",
    "#ff7f0e",
    "#9467bd",
    "#8c564b",
    "#e377c2",
    "#17becf",
    "#bcbd22",
    "#555555",
)


class Line(NamedTuple):
    label: str
    x: ArrayLike
    y: ArrayLike
    on_right: bool = False  # against an axis from 0 to 1, with its points marked


def chart_png(title: str, x_name: str, x_top: float, y_top: float, lines: Sequence[Line]) -> bytes:
    """Both axes start at 0. Lines past the first ten are drawn pale, without a label."""
    zoom = _OVERSAMPLING
    image = Image.new("RGB", (_SIZE[0] * zoom, _SIZE[1] * zoom), "white")
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(16 * zoom)
    left, top, right, bottom = (edge * zoom for edge in _PLOT)
    for share in np.linspace(0, 1, _TICKS + 1):
        x, y = left + share * (right - left), bottom - share * (bottom - top)
        canvas.line([(x, top), (x, bottom)], "#dddddd", zoom)
        canvas.line([(left, y), (right, y)], "#dddddd", zoom)
        canvas.text((x, bottom + 8 * zoom), f"{share * x_top:.7g}", "black", font, anchor="ma")
        canvas.text((left - 8 * zoom, y), f"{share * y_top:.4g}", "black", font, anchor="rm")
        if any(line.on_right for line in lines):
            canvas.text((right + 8 * zoom, y), f"{share:.0%}", "black", font, anchor="lm")
    heading = Text(title, 16 * zoom)
    heading.draw(canvas, (left + right - heading.width) / 2, top / 2, "black")
    canvas.text(((left + right) / 2, bottom + 36 * zoom), x_name, "black", font, anchor="ma")
    for number, line in reversed(list(enumerate(lines))):
        colour = _COLOURS[number] if number < len(_COLOURS) else "#cccccc"
        xs = left + np.asarray(line.x) / x_top * (right - left)
        ys = bottom - (np.asarray(line.y) / (1 if line.on_right else y_top)).clip(0, 1) * (bottom - top)
        picked = np.linspace(0, len(xs) - 1, min(len(xs), _MOST_POINTS)).round().astype(int)
        points = list(zip(xs[picked].tolist(), ys[picked].tolist(), strict=True))
        canvas.line(points, colour, 2 * zoom)
        for x, y in points if line.on_right else ():
            canvas.ellipse((x - 4 * zoom, y - 4 * zoom, x + 4 * zoom, y + 4 * zoom), colour)
        if number < len(_COLOURS):
            Text(line.label[-26:], 16 * zoom).draw(canvas, right + 64 * zoom, top + zoom * (10 + 26 * number), colour)
    png = io.BytesIO()
    image.reduce(zoom).save(png, "PNG", compress_level=1)
    return png.getvalue()
