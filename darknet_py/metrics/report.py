"""The error report: one HTML page that needs no other file. This prepares its content, and page/ lays it out."""

import base64
import io
from collections import ChainMap, Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from ..errors import DarknetError, printable
from ..io.images import to_pixels
from ..io.kinds import REPORT
from ..ops.boxes import to_corners
from ..results.plots import COLOURS
from ..utils.arrays import Floats, Pixels
from ..utils.prefetch import map_ahead
from .curves import Curve
from .mistakes import Mistake

if TYPE_CHECKING:
    from .detection import DetectorEvaluation

# These keep the page small, however large the data set is.
_IMAGE_SIDE, _CROP_SIDE = 720, 240  # in pixels
_MAX_BOXES = 300  # truths, and detections, on one image
_MAX_MATRIX_CLASSES = 100
_RECALLS = np.linspace(0, 1, 201)


class Box(NamedTuple):
    style: str  # found, missed, right or wrong
    corners: list[float]  # left, top, right, bottom, as fractions of the picture
    label: str = ""
    fault: str = ""


class Picture(NamedTuple):
    jpeg: str  # in base64; empty if the image can no longer be read
    size: tuple[int, int]
    boxes: list[Box]


def report_html(result: "DetectorEvaluation") -> str:
    figures, names = result.to_dict(), [printable(name) for name in result.names]
    environment = Environment(
        loader=PackageLoader("darknet_py", "metrics/page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        printable=printable, number="{:,}".format, percent=lambda share: "–" if share is None else f"{share:.1%}"
    )
    template = environment.get_template("report.html")
    # Where nothing is detected, precision has no meaning.
    by_threshold = [row for row in figures["by_threshold"] if row["true_positives"] or row["false_positives"]]
    return template.render(
        figures=figures,
        names=names,
        title=printable(result.title),
        mark=REPORT.mark,
        colours=COLOURS,
        curves={index: _curve_path(result.curves[index]) for index in np.flatnonzero(result.truth_counts).tolist()},
        mean_curve=_curve_path(result.mean_curve),
        threshold_curves={
            name: _path([row["threshold"] for row in by_threshold], [row[name] for row in by_threshold])
            for name in ("precision", "recall", "f1")
        },
        matrix=_matrix(figures["confusions"]),
        worst=_pictures(figures["worst_images"], lambda pixels, row: _whole_image(pixels, result, row["index"], names)),
        unlabelled=_pictures(figures["unlabelled"], _crop),
    )


def _curve_path(curve: Curve) -> str:
    return _path(_RECALLS, curve.precision_at(_RECALLS))


def _path(x: Any, y: Any) -> str:
    """An SVG path in a square of side 1000, with y upwards. Points inside a level stretch are left out."""
    points = (1000 * np.column_stack([x, 1 - np.asarray(y)])).round().astype(int)
    if not len(points):
        return ""
    is_step = np.diff(points[:, 1]) != 0
    return "M" + " ".join(f"{x},{y}" for x, y in points[np.r_[True, is_step] | np.r_[is_step, True]].tolist())


def _matrix(confusions: list[dict[str, Any]]) -> dict[str, Any]:
    """The busiest classes' places in the confusion matrix, and its cells. None, for no partner, has the last place."""
    totals: dict[str, Counter[int | None]] = {"truth": Counter(), "detected": Counter()}
    for cell in confusions:
        for side, total in totals.items():
            total[cell[side]] += cell["count"]
    busiest = [each for each, _ in (totals["truth"] + totals["detected"]).most_common() if each is not None]
    places = {each: place for place, each in enumerate([*sorted(busiest[:_MAX_MATRIX_CLASSES]), None])}
    cells = [
        cell | {"share": cell["count"] / totals[side][cell[side]]}
        for cell in confusions
        if cell["truth"] in places and cell["detected"] in places
        for side in ["detected" if cell["truth"] is None else "truth"]
    ]
    mixed_up = [cell for cell in confusions if cell["truth"] != cell["detected"] and None not in cell.values()]
    return {
        "places": places,
        "cells": cells,
        "left_out": max(0, len(busiest) - _MAX_MATRIX_CLASSES),
        "mixed_up": sorted(mixed_up, key=lambda cell: -cell["count"])[:10],
    }


def _pictures(rows: list[dict[str, Any]], draw: Callable[[Pixels | None, dict[str, Any]], Picture]) -> list[Picture]:
    """One for each row. A large image may have many rows, and is decoded once for all of them."""

    def from_image(path: str) -> dict[int, Picture]:
        try:
            pixels = to_pixels(path, 3)
        except DarknetError:
            pixels = None
        return {number: draw(pixels, row) for number, row in enumerate(rows) if row["path"] == path}

    by_number = ChainMap(*map_ahead(from_image, {row["path"] for row in rows}))
    return [by_number[number] for number in range(len(rows))]


def _whole_image(pixels: Pixels | None, result: "DetectorEvaluation", index: int, names: list[str]) -> Picture:
    truths, matches = result.truths, result.matches
    rows = np.flatnonzero(result.confident & (matches.image == index))
    found = set(matches.truth[rows[result.hits[rows]]].tolist())
    boxes = [
        Box("found" if row in found else "missed", _corners(truths.box[row]), names[truths.class_id[row]])
        for row in sorted(np.flatnonzero(truths.image == index).tolist(), key=found.__contains__)[:_MAX_BOXES]
    ]
    for row in rows[(-matches.score[rows]).argsort()][:_MAX_BOXES]:
        label, mistake = f"{names[matches.class_id[row]]} {matches.score[row]:.0%}", Mistake(result.mistakes.kinds[row])
        fault = mistake.name.lower().replace("_", " ") if mistake else ""
        boxes.append(Box("wrong" if mistake else "right", _corners(matches.box[row]), label, fault))
    boxes.sort(key=lambda box: box.corners[0] - box.corners[2])  # narrow ones on top, where the pointer reaches them
    return _picture(pixels, _IMAGE_SIDE, boxes)


def _crop(pixels: Pixels | None, detection: dict[str, Any]) -> Picture:
    """The box with some of its surroundings."""
    if pixels is None:
        return _picture(None, _CROP_SIDE, [])
    size = np.array(pixels.shape[1::-1])
    corners = np.reshape(_corners(np.array(detection["box"])), (2, 2)) * size  # (top left and bottom right, x and y)
    reach = max(16, 0.9 * np.ptp(corners, axis=0).max())
    start, end = (corners.mean(0) + np.array([[-reach], [reach]])).clip(0, size).round().astype(int)
    within = ((corners - start) / (end - start)).ravel().tolist()
    return _picture(pixels[start[1] : end[1], start[0] : end[0]], _CROP_SIDE, [Box("wrong", within)])


def _corners(box: Floats) -> list[float]:
    return [float(each) for each in np.nan_to_num(to_corners(box)).clip(0, 1)]


def _picture(pixels: Pixels | None, side: int, boxes: list[Box]) -> Picture:
    if pixels is None:
        return Picture("", (4, 3), boxes)
    image = Image.fromarray(pixels)
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return Picture(base64.b64encode(jpeg.getvalue()).decode(), image.size, boxes)
