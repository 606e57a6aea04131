"""Draws the figures of docs/yolo.md from a run of the shipped detector: python -m docs.figures [FOLDER]"""

import random
import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import darknet_py
from darknet_py.deltas.yolov3_extensions import ExtendedYolo
from darknet_py.ops.nms import nms
from examples.shapes import NAMES, draw_scene

ROOT = Path(__file__).parents[1]
SEED = 48
TRUTH, PREDICTED, ANCHOR = "#00e676", "#ff3d71", "#ffd600"
THRESHOLD, IOU_THRESHOLD = 0.25, 0.45


class Run:
    """One made-up image, and what the net makes of it. Boxes are in pixels of the net's input."""

    def __init__(self, weights):
        torch.manual_seed(SEED)
        self.net = darknet_py.load(ROOT / "cfgs/shapes.cfg", weights).requires_grad_(False)
        self.net.train(weights is None)  # a new net has no rolling statistics yet
        _, self.height, self.width = self.net.graph.input
        self.image, lines = draw_scene(random.Random(SEED), self.width, self.height)
        self.labels = torch.tensor([[float(word) for word in line.split()] for line in lines])
        self.images = torch.from_numpy(np.array(self.image)).permute(2, 0, 1)[None] / 255
        self.head, self.x = self.net.layers[-1], self.net.layer_outputs(self.images)[-2]
        self.rows, self.columns = self.x.shape[2:]
        self.stride = self.width // self.columns
        self.to_pixels = torch.tensor([self.width, self.height] * 2)
        self.truths = self.labels[:, 1:] * self.to_pixels
        self.rules = ExtendedYolo(self.head, self.x, self.labels[None], (self.height, self.width))
        self.anchor_of = self.rules.assignment().int().argmax(0).tolist()  # for each truth
        self.cell_of = [divmod(cell, self.columns) for cell in self.rules.truths.cell[0].tolist()]
        self.example = int(self.truths[:, 2:].prod(1).argmax())  # the truth that the figures follow

    def figure(self, *titles, grid=True):
        figure = Figure((min(10.5, 4.6 * len(titles)), 4.1 if len(titles) < 3 else 3.5), layout="constrained")
        panels = figure.subplots(1, len(titles))
        for axes, title in zip(panels, titles, strict=True):
            axes.imshow(self.image, extent=(0, self.width, self.height, 0))
            axes.set(xlim=(0, self.width), ylim=(self.height, 0), xticks=[], yticks=[])
            axes.set_title(title, fontsize=11)
            if grid:
                self.draw_grid(axes)
        return figure, panels

    def draw_grid(self, axes):
        style = {"colors": "grey", "linewidths": 0.6}
        axes.vlines(range(0, self.width, self.stride), 0, self.height, **style)
        axes.hlines(range(0, self.height, self.stride), 0, self.width, **style)
        axes.set_xticks((np.arange(self.columns) + 0.5) * self.stride, range(self.columns), fontsize=8)
        axes.set_yticks((np.arange(self.rows) + 0.5) * self.stride, range(self.rows), fontsize=8)
        axes.tick_params(length=0)

    def cell_box(self, row, column):
        return (column + 0.5) * self.stride, (row + 0.5) * self.stride, self.stride, self.stride

    def anchor_titles(self):
        return [f"Anchor {index}: {w:.0f} × {h:.0f}" for index, (w, h) in enumerate(self.head.anchors)]


def draw_box(axes, box, colour, text="", **style):
    x, y, w, h = map(float, box)
    axes.add_patch(Rectangle((x - w / 2, y - h / 2), w, h, **{"fill": False, "color": colour, "lw": 1.8} | style))
    if text:
        ground = {"facecolor": "black", "pad": 1, "alpha": 0.7, "linewidth": 0}
        axes.text(max(1, x - w / 2), max(6, y - h / 2 - 1), text, color="white", fontsize=8, va="bottom", bbox=ground)


def grid_and_anchors(run):
    figure, (cells, anchors) = run.figure("Each object belongs to the cell of its centre", "The anchor that fits best")
    for label, truth, cell in zip(run.labels, run.truths, run.cell_of, strict=True):
        draw_box(cells, run.cell_box(*cell), ANCHOR, fill=True, alpha=0.5)
        draw_box(cells, truth, TRUTH, NAMES[int(label[0])])
        cells.plot(*truth[:2], "k.")
    truth = run.truths[run.example]
    draw_box(anchors, truth, TRUTH, label="truth")
    for index, (size, title) in enumerate(zip(run.head.anchors, run.anchor_titles(), strict=True)):
        style = "-" if index == run.anchor_of[run.example] else ":"
        draw_box(anchors, (*truth[:2], *size), ANCHOR, linestyle=style, label=title)
    anchors.legend(fontsize=8, facecolor="grey", labelcolor="white", framealpha=0.95)
    return figure


def decoding(run):
    (row, column), anchor = run.cell_of[run.example], run.anchor_of[run.example]
    raw = run.head.rows(run.x)[0, row, column, anchor]
    activated = run.head.activate(raw)
    box = run.rules.predicted.boxes[anchor, row * run.columns + column] * run.to_pixels
    figure, (picture, table) = run.figure(f"Row {row}, column {column}, anchor {anchor}", "Its eight numbers")
    cell = run.cell_box(row, column)
    draw_box(picture, cell, ANCHOR, fill=True, alpha=0.5)
    draw_box(picture, (*cell[:2], *run.head.anchors[anchor]), ANCHOR, linestyle=":", label="anchor")
    draw_box(picture, box, PREDICTED, label="decoded box")
    picture.plot(*box[:2], ".", color=PREDICTED)
    picture.legend(fontsize=8, facecolor="grey", labelcolor="white", framealpha=0.95)
    width, height = run.head.anchors[anchor]
    meanings = [
        f"({column} + {activated[0]:.2f}) × {run.stride} = {box[0]:.1f} px",
        f"({row} + {activated[1]:.2f}) × {run.stride} = {box[1]:.1f} px",
        f"{width:.0f} × exp({raw[2]:.2f}) = {box[2]:.1f} px",
        f"{height:.0f} × exp({raw[3]:.2f}) = {box[3]:.1f} px",
        *(f"{probability:.3f}" for probability in activated[4:]),
    ]
    names = ["x", "y", "w", "h", "objectness", *NAMES]
    text = [[name, f"{value:.2f}", meaning] for name, value, meaning in zip(names, raw, meanings, strict=True)]
    table.clear()
    table.axis("off")
    table.table(text, colLabels=["", "raw", "decoded"], colWidths=[0.25, 0.17, 0.58], cellLoc="left", bbox=(0, 0, 1, 1))
    return figure


def suppression(run):
    boxes, scores = (each[0] for each in run.net.decode(run.images))
    rows, classes = (scores > THRESHOLD).nonzero(as_tuple=True)
    found = boxes[rows].numpy(), scores[rows, classes].numpy(), classes.numpy()
    kept = nms(*found, IOU_THRESHOLD, run.head.spec.nms_distance_power)
    titles = f"All {len(boxes)} boxes", f"{len(rows)} score over {THRESHOLD}", f"{len(kept)} are left after NMS"
    figure, (every, likely, final) = run.figure(*titles, grid=False)
    for box in boxes * run.to_pixels:
        draw_box(every, box, PREDICTED, lw=0.5, alpha=0.7)
    for index, (row, kind) in enumerate(zip(rows, classes, strict=True)):
        draw_box(likely, boxes[row] * run.to_pixels, PREDICTED, lw=1)
        if index in kept:
            draw_box(final, boxes[row] * run.to_pixels, PREDICTED, f"{NAMES[kind]} {scores[row, kind]:.2f}")
    return figure


def objectness_deltas(run):
    figure, panels = run.figure(*run.anchor_titles())
    deltas = run.head.rows(run.rules.delta().delta)[0, ..., 4]  # (H, W, A)
    ignored = run.rules.ignored().view(-1, run.rows, run.columns)  # (A, H, W)
    for anchor, axes in enumerate(panels):
        responsible = [cell for cell, own in zip(run.cell_of, run.anchor_of, strict=True) if own == anchor]
        for cell in np.ndindex(run.rows, run.columns):
            delta, box = float(deltas[(*cell, anchor)]), run.cell_box(*cell)
            colour = TRUTH if cell in responsible else ANCHOR if ignored[(anchor, *cell)] else PREDICTED
            if colour != PREDICTED or delta < -0.005:
                draw_box(axes, box, colour, fill=True, alpha=0.6 if colour == PREDICTED else 0.95, lw=0)
                text = "0" if colour == ANCHOR else f"{delta:+.2f}".replace("0.", ".")
                axes.text(*box[:2], text, fontsize=6.5, ha="center", va="center")
    roles = {"responsible: 1 − objectness": TRUTH, "ignored: 0": ANCHOR, "background: 0 − objectness": PREDICTED}
    handles = [Rectangle((0, 0), 1, 1, color=colour) for colour in roles.values()]
    figure.legend(handles, roles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main(folder):
    trained, untrained = Run(ROOT / "weights/shapes.weights"), Run(None)
    figures = {
        "grid": grid_and_anchors(trained),
        "decoding": decoding(trained),
        "nms": suppression(trained),
        "deltas-untrained": objectness_deltas(untrained),
        "deltas-trained": objectness_deltas(trained),
    }
    folder.mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"yolo-{name}.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "docs/images")
