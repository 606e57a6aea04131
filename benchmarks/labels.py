"""`check` and `new` on 100,000 generated label files: python -m benchmarks.labels"""

import io
import random
import tempfile
from pathlib import Path

from PIL import Image

from .commands import CLI, row
from .models import machine

IMAGES, CLASSES = 100_000, 80


def write_data_set(folder):
    """Seven boxes an image on average, as in COCO."""
    r, image = random.Random(0), io.BytesIO()
    Image.effect_noise((64, 48), 40).save(image, "JPEG")
    folder.mkdir()
    for number in range(IMAGES):
        boxes = (
            [r.uniform(0.2, 0.8), r.uniform(0.2, 0.8), r.uniform(0.02, 0.4), r.uniform(0.02, 0.4)]
            for _ in range(r.randint(1, 13))
        )
        rows = (f"{r.randrange(CLASSES)} {x:f} {y:f} {w:f} {h:f}\n" for x, y, w, h in boxes)
        (folder / f"{number}.txt").write_text("".join(rows))
        (folder / f"{number}.jpg").write_bytes(image.getvalue())


def main():
    print(f"{machine()}\n\n| Process | darknet_py | | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_data_set(Path(folder, "images"))
        row("`new`, 100,000 label files", [([*CLI, "new", "yolov4-tiny", "a", "--pictures", "images"], folder)])
        row("`check`, 100,000 label files", [([*CLI, "check", "a.cfg", "--data", "a.data"], folder)], 3)


if __name__ == "__main__":
    main()
