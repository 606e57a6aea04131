"""Triton kernels that decode [yolo] heads and suppress overlaps, with no help from the host."""

import triton
import triton.language as tl

COLUMNS = 6  # of a box's row: cx, cy, w, h, score, class


@triton.jit
def _entry(row: tl.tensor, offset: tl.tensor, wanted: tl.tensor, SQUASH: tl.constexpr) -> tl.tensor:
    value = tl.load(row + offset, wanted, 0).to(tl.float32)
    if SQUASH:
        value = tl.sigmoid(value)
    return value


@triton.jit
def collect(
    x: tl.tensor, anchors: tl.tensor, limits: tl.tensor, counts: tl.tensor, found: tl.tensor, ranks: tl.tensor,
    FIRST_RANK: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, PITCH: tl.constexpr, BOXES: tl.constexpr,
    CLASSES: tl.constexpr, SCALE: tl.constexpr, NEW_COORDS: tl.constexpr, CAPACITY: tl.constexpr,
    BLOCK_ROWS: tl.constexpr, BLOCK_CLASSES: tl.constexpr,
) -> None:  # fmt: skip
    """Append each box and class over the threshold to its image's (column, candidate) table, in any order.

    `counts` goes on past the capacity. `ranks` gets each one's place in the head, which settles ties.
    """
    image, threshold = tl.program_id(1), tl.load(limits)
    index = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    cell, box, is_row = index // BOXES, index % BOXES, index < HEIGHT * WIDTH * BOXES
    row = x + (image * HEIGHT * WIDTH + cell) * PITCH + box * (CLASSES + 5)
    objectness = _entry(row, 4, is_row, not NEW_COORDS)
    promising = is_row & (objectness > threshold)
    if tl.max(promising.to(tl.int32)) > 0:
        centre_x = (cell % WIDTH + _entry(row, 0, promising, not NEW_COORDS) * SCALE - (SCALE - 1) / 2) / WIDTH
        centre_y = (cell // WIDTH + _entry(row, 1, promising, not NEW_COORDS) * SCALE - (SCALE - 1) / 2) / HEIGHT
        width, height = _entry(row, 2, promising, False), _entry(row, 3, promising, False)
        if NEW_COORDS:
            width, height = 4 * width * width, 4 * height * height
        else:
            width, height = tl.exp(width), tl.exp(height)
        width, height = width * tl.load(anchors + 2 * box), height * tl.load(anchors + 2 * box + 1)
        promising &= (width < float("inf")) & (height < float("inf"))
        for start in range(0, CLASSES, BLOCK_CLASSES):
            class_id = start + tl.arange(0, BLOCK_CLASSES)[None, :]
            wanted = promising & (class_id < CLASSES)
            score = objectness * _entry(row, 5 + class_id, wanted, not NEW_COORDS)
            passed = wanted & (score > threshold)
            zeros = tl.zeros((BLOCK_ROWS, BLOCK_CLASSES), tl.int32)
            place = tl.atomic_add(counts + image + zeros, zeros + 1, passed, sem="relaxed")
            passed &= place < CAPACITY
            table = found + image * 6 * CAPACITY + place
            tl.store(table, centre_x, passed)
            tl.store(table + CAPACITY, centre_y, passed)
            tl.store(table + 2 * CAPACITY, width, passed)
            tl.store(table + 3 * CAPACITY, height, passed)
            tl.store(table + 4 * CAPACITY, score, passed)
            tl.store(table + 5 * CAPACITY, class_id.to(tl.float32), passed)
            tl.store(ranks + image * CAPACITY + place, FIRST_RANK + index * CLASSES + class_id, passed)


@triton.jit
def _shared(centre: tl.tensor, side: tl.tensor, other_centre: tl.tensor, other_side: tl.tensor) -> tl.tensor:
    end = tl.minimum(centre + side / 2, other_centre + other_side / 2)
    return end - tl.maximum(centre - side / 2, other_centre - other_side / 2)


@triton.jit
def suppress(
    limits: tl.tensor, counts: tl.tensor, found: tl.tensor, ranks: tl.tensor, kept: tl.tensor,
    DISTANCE_POWER: tl.constexpr, CAPACITY: tl.constexpr,
) -> None:  # fmt: skip
    """Greedy NMS of one image into rows, best first. Row 0 holds their number, or -1 if the table was too small."""
    image, overlap_limit = tl.program_id(0), tl.load(limits + 1)
    count, place = tl.load(counts + image), tl.arange(0, CAPACITY)
    table, rows = found + image * 6 * CAPACITY, kept + image * (CAPACITY + 1) * 6
    alive = (place < count) & (count <= CAPACITY)
    x, y = tl.load(table + place, alive, 0), tl.load(table + CAPACITY + place, alive, 0)
    width, height = tl.load(table + 2 * CAPACITY + place, alive, 0), tl.load(table + 3 * CAPACITY + place, alive, 0)
    score, class_id = tl.load(table + 4 * CAPACITY + place, alive, 0), tl.load(table + 5 * CAPACITY + place, alive, 0)
    rank = tl.load(ranks + image * CAPACITY + place, alive, 0)
    # Positive floats sort as their bits do, so one maximum finds the best score and, among equals, the first rank.
    key = tl.where(alive, (score.to(tl.int32, bitcast=True).to(tl.int64) << 32) + (0x7FFFFFFF - rank), -1)
    best_key, best = tl.max(key, 0, return_indices=True)
    total = 0
    while best_key >= 0:
        total += 1
        column = tl.arange(0, 8)
        tl.store(rows + total * 6 + column, tl.load(table + column * CAPACITY + best, column < 6), column < 6)
        best_x, best_y = tl.load(table + best), tl.load(table + CAPACITY + best)
        best_width, best_height = tl.load(table + 2 * CAPACITY + best), tl.load(table + 3 * CAPACITY + best)
        across, down = _shared(x, width, best_x, best_width), _shared(y, height, best_y, best_height)
        common = tl.maximum(across, 0.0) * tl.maximum(down, 0.0)
        overlap = tl.where(common > 0, common / (width * height + best_width * best_height - common), 0.0)
        if DISTANCE_POWER is not None:
            hull_x, hull_y = width + best_width - across, height + best_height - down
            distance = ((x - best_x) * (x - best_x) + (y - best_y) * (y - best_y)) / (hull_x * hull_x + hull_y * hull_y)
            overlap -= tl.where(distance > 0, tl.exp(DISTANCE_POWER * tl.log(tl.maximum(distance, 1e-30))), 0.0)
        clashes = (overlap > overlap_limit) & (class_id == tl.load(table + 5 * CAPACITY + best))
        key = tl.where(clashes | (place == best), -1, key)
        best_key, best = tl.max(key, 0, return_indices=True)
    tl.store(rows, tl.where(count <= CAPACITY, total, -1).to(tl.float32))
