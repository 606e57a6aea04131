"""[detection]: YOLOv1's deltas, the same in both forks."""

from typing import cast

import torch
from torch import Tensor

from ..cfg.layers.heads import DetectionTrainOptions
from ..nn.layers.heads import Detection, Size, grid_of
from ..ops.boxes import area, iou
from .common import Collisions, Delta, Statistics, Truths, pick

RANDOM_UNTIL_SEEN = 64000
_SMALL_AREA = 0.1


def detection_delta(head: Detection, x: Tensor, truth_rows: Tensor, net: Size, seen: int) -> Delta:
    spec, options = head.spec, cast(DetectionTrainOptions, head.spec.train_options)
    rows = head.activate(head.rows(x))
    truths = Truths.on_grid(truth_rows, spec.classes, grid_of(rows))
    owners = Collisions(truths.cell, Collisions(truths.cell, truths.real).is_first)  # the first truth keeps its cell
    cells = rows.flatten(1, 2)
    in_cell = pick(cells.flatten(2), truths.cell).unflatten(2, (spec.num, -1))  # (N, T, box, entry)

    # Both centres leave out the cell's own offset.
    guesses = torch.cat([in_cell[..., :2] / spec.side, head.sides(in_cell[..., 2:4], truths.cell, net, net)], -1)
    wanted = torch.cat([truths.in_cell / spec.side, truths.boxes[..., 2:]], -1)[:, :, None]
    overlaps = iou(guesses, wanted)
    if options.random and seen < RANDOM_UNTIL_SEEN:
        chosen = torch.randint_like(truths.cell, spec.num)
    elif options.forced:
        chosen = (area(truths.boxes) < _SMALL_AREA).long().clamp(max=spec.num - 1)
    else:
        chosen = torch.where(overlaps.amax(-1) > 0, overlaps.argmax(-1), (guesses - wanted).square().sum(-1).argmin(-1))
    responsible = (chosen[..., None] == torch.arange(spec.num, device=x.device))[..., None]

    sides = truths.boxes[..., 2:].sqrt() if spec.sqrt else truths.boxes[..., 2:]
    box = responsible * options.coord_scale * (torch.cat([truths.in_cell, sides], -1)[:, :, None] - in_cell[..., :4])
    confidence = in_cell[..., 4:5]
    found = options.object_scale * ((overlaps[..., None] if options.rescore else 1) - confidence)
    parts = (
        (torch.zeros_like(cells[:, :, 0, 5:]), options.class_scale * (truths.one_hot - in_cell[:, :, 0, 5:])),
        (
            -options.noobject_scale * cells[..., 4],
            torch.where(responsible, found, -options.noobject_scale * confidence),
        ),
        (torch.zeros_like(cells[..., :4]), box),
    )
    delta = torch.cat([owners.write(rest.flatten(2), owned.flatten(2)).flatten(1) for rest, owned in parts], 1)
    hit = responsible[..., 0] & owners.hit[..., None]
    statistics = Statistics.of(hit, overlaps, in_cell, truths.one_hot[:, :, None], cells[..., 4])
    return Delta(delta.view(x.shape), delta.square().sum(), statistics)
