"""What --tile recovers on a mosaic of labelled photos: python -m benchmarks.tiles [SEED]"""

import sys
import time

import numpy as np
from PIL import Image

from darknet_py import Detector
from darknet_py.data.dataset import read_dataset
from darknet_py.inference.tiles import TiledDetector
from darknet_py.metrics.detection import MIN_SCORE, DetectorEvaluation
from darknet_py.metrics.matching import match

from .models import SHARED, find, machine

WIDTH = 4000


def mosaic(photos, rng):
    """The photos at their own size, in rows and in random order, so that seams fall anywhere; and their labels."""
    places, left, top, bottom = [], 0, 0, 0
    for pixels, labels in (photos[index] for index in rng.permutation(len(photos))):
        height, width = pixels.shape[:2]
        if left + width > WIDTH:
            left, top = 0, bottom
        places.append((pixels, labels * (1, width, height, width, height) + (0, left, top, 0, 0), (left, top)))
        left, bottom = left + width, max(bottom, top + height)
    canvas = Image.new("RGB", (WIDTH, bottom), "grey")
    for pixels, _, corner in places:
        canvas.paste(Image.fromarray(pixels), corner)
    labels = np.concatenate([labels for _, labels, _ in places]) / (1, *canvas.size * 2)
    return np.asarray(canvas), labels.astype(np.float32)


def score(title, detector, images):
    start = time.perf_counter()
    results = detector([pixels for pixels, _ in images])
    seconds = time.perf_counter() - start
    matches = [match(found, labels) for found, (_, labels) in zip(results, images, strict=True)]
    result = DetectorEvaluation(matches, detector.names)
    precision = f"{result.counts.precision:.2f}" if result.counts.true_positives else "no boxes"
    print(f"| {title} | {result.map50:.3f} | {result.counts.recall:.2f} | {precision} | {seconds:.1f} |", flush=True)


def main():
    model = find("yolov4-tiny.cfg"), find("yolov4-tiny.weights")
    if not (all(model) and SHARED.is_dir()):
        print("Left out: needs `darknet-py pull yolov4-tiny` and the photos in ../shared/data/coco-sample.")
        return
    plain = Detector(*model, threshold=MIN_SCORE)
    dataset = read_dataset(str(SHARED / "data/coco-sample/valid.txt"), len(plain.names), plain.graph.dialect)
    photos = [(plain.read(path), dataset.labels(index)) for index, path in enumerate(dataset.images)]
    large = mosaic(photos, np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0))
    print(f"{machine()}\n{len(photos)} photos, {len(large[1])} objects, {WIDTH}x{len(large[0])} pixels\n")
    print("| yolov4-tiny on | mAP@0.5 | Recall at 0.25 | Precision at 0.25 | Seconds |")
    print("|---|---|---|---|---|")
    score("the photos, one by one", plain, photos)
    score("the mosaic, resized", plain, [large])
    score("the mosaic, `--tile`", TiledDetector(*model, threshold=MIN_SCORE), [large])
    score("the mosaic, `--tile-size 640`", TiledDetector(*model, threshold=MIN_SCORE, tile=640), [large])


if __name__ == "__main__":
    main()
