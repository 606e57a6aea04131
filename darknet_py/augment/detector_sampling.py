"""Draws each training image's augmentation and moves its labels. The pixels are left to the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from ..cfg.graph import Graph
from ..cfg.layers.heads import Detection, HeadTrainOptions
from ..cfg.training import Training, TrainingSpec
from ..data.cache import ImageCache, Source
from ..errors import DarknetError
from ..utils.arrays import Floats, Pixels

MIXUP, CUTMIX, MOSAIC, CUTMIX_OR_MOSAIC = 1, 2, 3, 4  # values of mixup
_GREY = 127.5
_SMALLEST_PLACED_SIDE = 0.001
BLUR_BACKGROUND = 1
Colour = tuple[float, float, float]  # hue shift, saturation and exposure factors


class Axis(NamedTuple):
    """How each output pixel along one axis is made from the source."""

    first: np.ndarray  # the two neighbours' indices
    second: np.ndarray
    share: Floats  # the second's
    cover: Floats  # how much is image rather than fill
    weight: Floats  # in the blend of a sample's tiles

    def moved(self, shift: int, start: int, stop: int) -> "Axis":
        """Shifted, and shown only from `start` to `stop`."""
        pixel = np.arange(len(self.first))
        shifted = Axis(*(values[(pixel - shift).clip(0, len(pixel) - 1)] for values in self))
        return shifted._replace(weight=((start <= pixel) & (pixel < stop)).astype(np.float32))


@dataclass(frozen=True)
class Tile:
    pixels: Pixels
    fill: Floats
    x: Axis
    y: Axis
    corners: Floats  # class, left, top, right, bottom, relative to the output
    colour: Colour
    blur: int  # 0, BLUR_BACKGROUND, or a kernel size
    noise: int
    noise_seed: int
    overhang: tuple[int, int, int, int] = (0, 0, 0, 0)  # of the crop past each edge, in output pixels


class Sample(NamedTuple):
    tiles: list[Tile]
    truths: Floats  # class, cx, cy, w, h


class _View(NamedTuple):
    """Along one axis: where each output pixel lies in the source, and the same map for relative coordinates."""

    positions: np.ndarray
    cover: np.ndarray
    scale: float
    offset: float

    def flipped(self) -> "_View":
        return _View(self.positions[::-1], self.cover[::-1], -self.scale, 1 - self.offset)

    def axis(self, length: int) -> Axis:
        inside = self.positions.clip(0, length - 1)
        first = inside.astype(np.int32)
        share, cover = (inside - first).astype(np.float32), self.cover.astype(np.float32)
        return Axis(first, np.minimum(first + 1, length - 1), share, cover, np.ones_like(share))


class Augmenter:
    def __init__(
        self, graph: Graph, images: ImageCache, stays_whole: Callable[[Pixels], bool] = lambda _: False
    ) -> None:
        """`stays_whole` tells the images that the device keeps, which it would be a waste to cut down."""
        self._images, self._stays_whole = images, stays_whole
        self._options = graph.training
        self._head = cast(HeadTrainOptions, graph.heads[-1].train_options)
        self._is_v1 = isinstance(graph.heads[-1], Detection)
        self._dialect = graph.dialect
        self._letterbox = graph.letterbox and graph.dialect.crops_to_augment
        self._mixing = MOSAIC if self._options.mosaic else self._options.mixup
        for problem in augmentation_problems(graph):
            raise problem

    def sample(self, size: tuple[int, int], random: np.random.Generator) -> Sample:
        """`size` is (width, height)."""
        if not self._mixing or random.random() < 0.5:
            tiles = [self._tile(size, random)]
        elif self._mixing == MOSAIC:
            tiles = self._mosaic(size, random)
        else:
            pair = [self._tile(size, random) for _ in range(2)]
            tiles = [replace(tile, x=tile.x._replace(weight=tile.x.weight * np.float32(0.5))) for tile in pair]
        corners = np.concatenate([tile.corners for tile in tiles])[: self._head.max_boxes]
        starts, ends = corners[:, 1:3], corners[:, 3:]
        truths = np.hstack([corners[:, :1], (starts + ends) / 2, ends - starts])
        return Sample(
            [tile if self._stays_whole(tile.pixels) else _without_unsampled_pixels(tile) for tile in tiles], truths
        )

    def _tile(self, size: tuple[int, int], random: np.random.Generator, corner: tuple[int, int] | None = None) -> Tile:
        options = self._options
        source = self._images[int(random.integers(len(self._images.dataset)))]
        lengths = source.pixels.shape[1::-1]
        flip = options.flip and random.random() < 0.5
        fill, overhang, smallest = source.mean, (0, 0, 0, 0), 1 / np.array(size)
        if self._is_v1 or self._dialect.crops_to_augment:
            margins = self._margins(lengths, size, random, corner and (corner[0] ^ flip, corner[1]))
            x, y = (_cropped(*axis, replicate=self._is_v1) for axis in zip(lengths, size, margins, strict=True))
            (left, right), (top, bottom) = np.maximum(
                0, -margins * np.array(size)[:, None] // np.array(lengths)[:, None]
            )
            overhang = (right, top, left, bottom) if flip else (left, top, right, bottom)
            smallest = np.full(2, self._dialect.smallest_v1_side) if self._is_v1 else smallest
        else:
            x, y = self._placed(lengths, size, random)
            fill, smallest = np.full_like(fill, _GREY), np.full(2, _SMALLEST_PLACED_SIDE)
        x = x.flipped() if flip else x
        corners = _clipped(_moved_labels(source, x, y, random), (0, 0, 1, 1), smallest)

        colour = random_colour(options, random)
        blur = (0, BLUR_BACKGROUND, options.blur)[random.integers(3)] if options.blur else 0
        if blur > BLUR_BACKGROUND:  # small objects must survive
            blur = min(blur, int(((corners[:, 3:] - corners[:, 1:3]) * size).min()) // 8 if len(corners) else 0)
        noise = min(options.gaussian_noise, 127) * int(random.integers(2))
        axes = x.axis(lengths[0]), y.axis(lengths[1])
        return Tile(source.pixels, fill, *axes, corners, colour, blur, noise, int(random.integers(2**62)), overhang)

    def _margins(
        self,
        lengths: tuple[int, ...],
        size: tuple[int, int],
        random: np.random.Generator,
        corner: tuple[int, int] | None,
    ) -> np.ndarray:
        """Source pixels cut off at [[left, right], [top, bottom]]; negative where the crop reaches outside."""
        sides = np.array(lengths)[:, None]
        margins = np.trunc(random.uniform(-1, 1, (2, 2)) * np.trunc(sides * self._head.jitter))
        zoom = max(self._head.resize, 1 / self._head.resize)
        outmost = np.trunc(sides * (1 - zoom) / 2)
        inmost = np.trunc(sides * (1 - 1 / zoom) / 2) if self._head.resize > 1 else 0
        margins = np.trunc(margins + outmost + random.random(2) * (inmost - outmost))
        if self._letterbox:
            filled = np.array(size)[:, None] * max(np.array(lengths) / size)
            margins = np.trunc(margins - (filled - sides) / 2)
        if corner and random.random() < 0.5:  # push the image to the mosaic's outer corner
            margins = margins.sum(1, keepdims=True) * np.array([[side, 1 - side] for side in corner])
        is_empty = (margins.sum(1) >= lengths).any() or (margins[:, 0] >= lengths).any()
        return np.zeros((2, 2), np.int64) if is_empty else np.array(margins, np.int64)

    def _placed(self, lengths: tuple[int, ...], size: tuple[int, int], random: np.random.Generator) -> list[_View]:
        """The whole image, with jittered proportions, somewhere on grey."""
        width, height = np.array(lengths) * (1 + random.uniform(-1, 1, 2) * self._head.jitter)
        placed = (size[1] * width / height, size[1]) if width < height else (size[0], size[0] * height / width)
        views = []
        for length, side, extent in zip(lengths, size, placed, strict=True):
            start, pixels = random.random() * (side - extent), max(1, int(extent))
            along = np.arange(side) - int(start)
            views.append(_View(along * length / pixels, (along >= 0) & (along < pixels), extent / side, start / side))
        return views

    def _mosaic(self, size: tuple[int, int], random: np.random.Generator) -> list[Tile]:
        cuts = [int(random.integers(int(side * 0.2), int(side * 0.8) + 1)) for side in size]
        tiles = []
        for corner in ((0, 0), (1, 0), (0, 1), (1, 1)):
            tile = self._tile(size, random, corner)
            shifts, spans = [], []
            for axis, (side, cut, is_after) in enumerate(zip(size, cuts, corner, strict=True)):
                # The image's inner edge meets the cut, without the fill that lies beyond it.
                before, after = tile.overhang[axis], tile.overhang[axis + 2]
                shifts.append(cut - min(cut, before) if is_after else cut - side + min(side - cut, after))
                spans.append((cut, side) if is_after else (0, cut))
            corners = tile.corners + np.array([0, *np.tile(np.array(shifts) / size, 2)], np.float32)
            bounds = (np.array(spans).T / size).ravel() if self._options.mosaic_bound else (0, 0, 1, 1)
            x, y = (axis.moved(shift, *span) for axis, shift, span in zip((tile.x, tile.y), shifts, spans, strict=True))
            tiles.append(replace(tile, x=x, y=y, corners=_clipped(corners, tuple(bounds), 1 / np.array(size))))
        return tiles


def augmentation_problems(graph: Graph) -> Iterator[DarknetError]:
    options = graph.training
    factors: list[tuple[TrainingSpec, str]] = [(options, "saturation"), (options, "exposure")]
    if graph.heads:
        head = cast(HeadTrainOptions, graph.heads[-1].train_options)
        factors.append((head, "resize"))
        if options.mixup not in (0, MIXUP, MOSAIC):
            yield options.problem("a detector can train with mixup=0 or mixup=1.", "mixup")
        if not 0 <= head.jitter < 1:
            yield head.problem("write a jitter from 0 to under 1.", "jitter")
    else:
        yield from _cropping_problems(graph)
    for spec, name in factors:
        if getattr(spec, name) <= 0:
            yield spec.problem(f"{name} is a factor. Write 1 to turn it off.", name)


def _cropping_problems(graph: Graph) -> Iterator[DarknetError]:
    options = graph.training
    if options.mixup > CUTMIX_OR_MOSAIC:
        yield options.problem("write mixup=0 or mixup=1, or use cutmix=1 and mosaic=1.", "mixup")
    for name in ("aspect", "min_ratio", "max_ratio"):
        if getattr(options, name) < 0:
            yield options.problem(f"{name} is a factor, and cannot be negative.", name)
    if not 0 <= options.label_smooth_eps < 1:
        yield options.problem("write a label_smooth_eps from 0 to under 1.", "label_smooth_eps")
    for name in ("mixup", "cutmix", "mosaic", "label_smooth_eps") if graph.tree else ():
        if getattr(options, name):
            yield options.problem(f"Darknet garbles a class tree's truths with {name}. Remove it.", name)


def _cropped(length: int, side: int, margins: np.ndarray, replicate: bool) -> _View:
    """A crop stretched to the net: YOLOv1's with the edge repeated outside, AlexeyAB's as OpenCV resizes, on a fill."""
    extent, pixel = length - margins.sum(), np.arange(side)
    if replicate:
        positions = margins[0] + pixel * (extent - 1) / max(1, side - 1)
        cover = np.ones(side)
    else:
        positions = margins[0] + ((pixel + 0.5) * extent / side - 0.5).clip(0, extent - 1)
        cover = np.minimum(positions + 1, length - positions).clip(0, 1)
    return _View(positions, cover, length / extent, -margins[0] / extent)


def _moved_labels(source: Source, x: _View, y: _View, random: np.random.Generator) -> Floats:
    labels = random.permutation(source.labels)
    ends = np.stack([labels[:, 1:3] - labels[:, 3:] / 2, labels[:, 1:3] + labels[:, 3:] / 2])
    ends = ends * (x.scale, y.scale) + (x.offset, y.offset)
    return np.hstack([labels[:, :1], ends.min(0), ends.max(0)]).astype(np.float32)


def _clipped(corners: Floats, bounds: tuple[float, ...], smallest: np.ndarray) -> Floats:
    clipped = corners.copy()
    clipped[:, 1:] = corners[:, 1:].clip(bounds[:2] * 2, bounds[2:] * 2)
    return clipped[(clipped[:, 3:] - clipped[:, 1:3] >= smallest).all(1)]


def random_colour(options: Training, random: np.random.Generator) -> Colour:
    hue = random.uniform(-1, 1) * options.hue
    return hue, random_factor(options.saturation, random), random_factor(options.exposure, random)


def random_factor(limit: float, random: np.random.Generator) -> float:
    """Between 1 and the limit, or the reciprocal of that."""
    return float((1 + random.random() * (limit - 1)) ** (2 * random.integers(2) - 1))


def _without_unsampled_pixels(tile: Tile) -> Tile:
    """Cut a photo far larger than the net down to the rows and columns that are read, to bound a batch's memory."""
    pixels, axes = tile.pixels, {}
    for dimension, (name, axis) in enumerate((("y", tile.y), ("x", tile.x))):
        count = len(axis.first)
        if pixels.shape[dimension] > 2 * count:
            pixels = pixels.take(np.concatenate([axis.first, axis.second]), dimension)
            index = np.arange(count, dtype=np.int32)
            axis = axis._replace(first=index, second=index + count)
        axes[name] = axis
    return replace(tile, pixels=pixels, x=axes["x"], y=axes["y"])
