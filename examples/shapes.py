"""Draws a labelled data set of circles, squares and triangles: python examples/shapes.py FOLDER [--train N]"""

import argparse
import colorsys
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter

NAMES = ("circle", "square", "triangle")
SIDES = (48, 4, 3)
OVERSAMPLING = 2


def colour(draw: random.Random, brightness: tuple[float, float]) -> tuple[int, ...]:
    return tuple(
        round(255 * part) for part in colorsys.hsv_to_rgb(draw.random(), draw.random(), draw.uniform(*brightness))
    )


def draw_scene(draw: random.Random, width: int, height: int) -> tuple[Image.Image, list[str]]:
    """An image and its label lines."""
    width, height = width * OVERSAMPLING, height * OVERSAMPLING
    backdrop, ink = draw.sample([(0.05, 0.4), (0.65, 1.0)], 2)
    patches = Image.new("RGB", (5, 4))
    patches.putdata([colour(draw, backdrop) for _ in range(20)])
    image = patches.resize((width, height), Image.Resampling.BICUBIC)
    canvas = ImageDraw.Draw(image)
    for _ in range(draw.randint(0, 6)):  # clutter
        ends = [(draw.uniform(0, width), draw.uniform(0, height)) for _ in range(2)]
        canvas.line(ends, colour(draw, (0, 1)), draw.randint(1, width // 100))
    placed: list[tuple[float, float, float]] = []
    labels = []
    for _ in range(draw.randint(2, 8)):
        radius = draw.uniform(0.07, 0.24) * min(width, height)
        x, y = draw.uniform(radius, width - radius), draw.uniform(radius, height - radius)
        if any(math.hypot(x - other_x, y - other_y) < 0.9 * (radius + other) for other_x, other_y, other in placed):
            continue
        placed.append((x, y, radius))
        kind, turn = draw.randrange(len(NAMES)), draw.uniform(0, math.tau)
        angles = [turn + math.tau * corner / SIDES[kind] for corner in range(SIDES[kind])]
        xs, ys = [x + radius * math.cos(angle) for angle in angles], [y + radius * math.sin(angle) for angle in angles]
        canvas.polygon(list(zip(xs, ys, strict=True)), colour(draw, ink))
        centre = (min(xs) + max(xs)) / 2 / width, (min(ys) + max(ys)) / 2 / height
        size = (max(xs) - min(xs)) / width, (max(ys) - min(ys)) / height
        labels.append(f"{kind} " + " ".join(f"{value:.5f}" for value in (*centre, *size)))
    return image.filter(ImageFilter.GaussianBlur(draw.uniform(0, 1.5))).reduce(OVERSAMPLING), labels


def write(folder: Path, train: int, valid: int, size: tuple[int, int] = (256, 192)) -> Path:
    """Returns the .data file."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for part, count in (("train", train), ("valid", valid)):
        names = [f"images/{part}-{number}.jpg" for number in range(count)]
        for name in names:
            image, labels = draw_scene(random.Random(name), *size)
            image.save(folder / name, quality=90)
            (folder / name).with_suffix(".txt").write_text("".join(f"{line}\n" for line in labels))
        (folder / f"{part}.txt").write_text("".join(f"{name}\n" for name in names))
    (folder / "shapes.names").write_text("".join(f"{name}\n" for name in NAMES))
    (folder / "shapes.data").write_text(
        "classes=3\ntrain=train.txt\nvalid=valid.txt\nnames=shapes.names\nbackup=backup\n"
    )
    return folder / "shapes.data"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=int, default=4000)
    parser.add_argument("--valid", type=int, default=300)
    parser.add_argument("--size", type=int, nargs=2, default=(256, 192), metavar=("WIDTH", "HEIGHT"))
    arguments = parser.parse_args()
    print(write(arguments.folder, arguments.train, arguments.valid, tuple(arguments.size)))
