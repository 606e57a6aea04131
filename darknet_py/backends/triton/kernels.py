"""Triton kernels for the layers. Tensors are channels-last, with a pitch that may be wider than their channels."""

import triton
import triton.language as tl

from .activations import activate


@triton.jit
def _finish(
    sums: tl.tensor, bias: tl.tensor, addend: tl.tensor, out: tl.tensor, pixel: tl.tensor, channel: tl.tensor,
    inside: tl.tensor, ADDEND_PITCH: tl.constexpr, OUT_PITCH: tl.constexpr, FIRST: tl.constexpr, SECOND: tl.constexpr,
) -> None:  # fmt: skip
    y = activate(sums + bias.to(tl.float32)[None, :], FIRST)
    if addend is not None:
        y = activate(y + tl.load(addend + pixel[:, None] * ADDEND_PITCH + channel[None, :], inside), SECOND)
    tl.store(out + pixel[:, None] * OUT_PITCH + channel[None, :], y.to(out.dtype.element_ty), inside)


@triton.jit
def convolve(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, addend: tl.tensor, out: tl.tensor, PIXELS: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, PITCH: tl.constexpr, OUT_HEIGHT: tl.constexpr, OUT_WIDTH: tl.constexpr,
    OUT_PITCH: tl.constexpr, SIZE: tl.constexpr, STRIDE_Y: tl.constexpr, STRIDE_X: tl.constexpr, BORDER: tl.constexpr,
    SPACING: tl.constexpr, ADDEND_PITCH: tl.constexpr, FIRST: tl.constexpr, SECOND: tl.constexpr, SCALE: tl.constexpr,
    CHANNELS: tl.constexpr, FILTERS: tl.constexpr, BLOCK_PIXELS: tl.constexpr, BLOCK_FILTERS: tl.constexpr,
    BLOCK_DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    """An implicit matrix product. CHANNELS and FILTERS are those of one group; weights are (filter, y, x, channel)."""
    DEPTH: tl.constexpr = SIZE * SIZE * CHANNELS
    COLUMNS: tl.constexpr = (FILTERS + BLOCK_FILTERS - 1) // BLOCK_FILTERS
    pixel = tl.program_id(0) // COLUMNS * BLOCK_PIXELS + tl.arange(0, BLOCK_PIXELS)
    in_group = tl.program_id(0) % COLUMNS * BLOCK_FILTERS + tl.arange(0, BLOCK_FILTERS)
    channel = tl.program_id(1) * FILTERS + in_group
    top = pixel // OUT_WIDTH % OUT_HEIGHT * STRIDE_Y - BORDER
    left = pixel % OUT_WIDTH * STRIDE_X - BORDER
    corner = ((pixel // (OUT_WIDTH * OUT_HEIGHT) * HEIGHT + top) * WIDTH + left) * PITCH + tl.program_id(1) * CHANNELS
    sums = tl.zeros((BLOCK_PIXELS, BLOCK_FILTERS), tl.float32)
    for start in range(0, DEPTH, BLOCK_DEPTH):
        depth = start + tl.arange(0, BLOCK_DEPTH)
        if CHANNELS % BLOCK_DEPTH == 0:  # one tap for the whole block, so that the loads are wide
            tap = start // CHANNELS
            along = (tl.multiple_of(start % CHANNELS, BLOCK_DEPTH) + tl.arange(0, BLOCK_DEPTH))[None, :]
        else:
            tap = (depth // CHANNELS)[None, :]
            along = (depth % CHANNELS)[None, :]
        down, across = tap // SIZE * SPACING, tap % SIZE * SPACING
        row, column = top[:, None] + down, left[:, None] + across
        wanted = (pixel < PIXELS)[:, None] & (depth < DEPTH)[None, :]
        wanted &= (row >= 0) & (row < HEIGHT) & (column >= 0) & (column < WIDTH)
        values = tl.load(x + corner[:, None] + (down * WIDTH + across) * PITCH + along, wanted, 0)
        is_weight = (in_group < FILTERS)[None, :] & (depth < DEPTH)[:, None]
        weights = tl.load(weight + channel[None, :] * DEPTH + depth[:, None], is_weight, 0)
        sums = tl.dot(values.to(weights.dtype), weights, sums)
    inside = (pixel < PIXELS)[:, None] & (in_group < FILTERS)[None, :]
    biases = tl.load(bias + channel, in_group < FILTERS)
    _finish(sums * SCALE, biases, addend, out, pixel, channel, inside, ADDEND_PITCH, OUT_PITCH, FIRST, SECOND)


@triton.jit
def slide(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, addend: tl.tensor, out: tl.tensor, PIXELS: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, PITCH: tl.constexpr, OUT_HEIGHT: tl.constexpr, OUT_WIDTH: tl.constexpr,
    OUT_PITCH: tl.constexpr, SIZE: tl.constexpr, STRIDE_Y: tl.constexpr, STRIDE_X: tl.constexpr, BORDER: tl.constexpr,
    SPACING: tl.constexpr, ADDEND_PITCH: tl.constexpr, FIRST: tl.constexpr, SECOND: tl.constexpr, ZOOM: tl.constexpr,
    CHANNELS: tl.constexpr, BLOCK_PIXELS: tl.constexpr, BLOCK_CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    """Each channel by itself: a depthwise convolution with (y, x, channel) weights, or without any, the maximum.

    The maximum of a window of one pixel is a copy, and with ZOOM an upsampling.
    """
    pixel = tl.program_id(0) * BLOCK_PIXELS + tl.arange(0, BLOCK_PIXELS)
    channel = tl.program_id(1) * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)
    inside = (pixel < PIXELS)[:, None] & (channel < CHANNELS)[None, :]
    top = pixel // OUT_WIDTH % OUT_HEIGHT // ZOOM * STRIDE_Y - BORDER
    left = pixel % OUT_WIDTH // ZOOM * STRIDE_X - BORDER
    image = pixel // (OUT_WIDTH * OUT_HEIGHT)
    OUTSIDE: tl.constexpr = float("-inf") if weight is None else 0.0
    result = tl.full((BLOCK_PIXELS, BLOCK_CHANNELS), OUTSIDE, tl.float32)
    for tap in range(SIZE * SIZE):
        row, column = top + tap // SIZE * SPACING, left + tap % SIZE * SPACING
        wanted = inside & ((row >= 0) & (row < HEIGHT) & (column >= 0) & (column < WIDTH))[:, None]
        place = ((image * HEIGHT + row) * WIDTH + column) * PITCH
        values = tl.load(x + place[:, None] + channel[None, :], wanted, OUTSIDE).to(tl.float32)
        if weight is None:
            result = tl.maximum(result, values, propagate_nan=tl.PropagateNan.ALL)
        else:
            result += values * tl.load(weight + tap * CHANNELS + channel, channel < CHANNELS).to(tl.float32)[None, :]
    biases = tl.zeros((BLOCK_CHANNELS,), tl.float32) if bias is None else tl.load(bias + channel, channel < CHANNELS)
    _finish(result, biases, addend, out, pixel, channel, inside, ADDEND_PITCH, OUT_PITCH, FIRST, SECOND)
