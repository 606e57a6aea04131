"""mAP@0.5 at each precision: python -m benchmarks.precision

No image is scored by an int8 model that was calibrated on it. BCCD's is calibrated on its training list. The COCO
sample has none, so each half of it is scored by a model calibrated on the other.
"""

from darknet_py import Detector
from darknet_py.data.datafile import read_data_file
from darknet_py.metrics.detection import MIN_SCORE, DetectorEvaluation
from darknet_py.metrics.matching import match

from .models import SHARED, find, machine

COCO, BCCD = SHARED / "data/coco-sample", SHARED / "data/bccd"
JOBS = [
    *(
        (find(f"{name}.cfg"), find(f"{name}.weights"), COCO / "coco.data", None)
        for name in ("yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1")
    ),
    (BCCD / "yolo-fastest-bccd.cfg", BCCD / "yolo-fastest-bccd.weights", BCCD / "bccd.data", BCCD / "train.txt"),
]


def mean_precision(detectors, dataset):
    """The detectors take the images in turn."""
    matches = [
        match(detectors[index % len(detectors)](image), dataset.labels(index))
        for index, image in enumerate(dataset.images)
    ]
    return DetectorEvaluation(matches, detectors[0].names).map50


def row(cfg, weights, data, calibration):
    def load(precision, calibration=None):
        detector = Detector(
            cfg, weights, device="cpu", threshold=MIN_SCORE, precision=precision, calibration=calibration
        )
        detector.warm_up()
        return detector

    fp32 = load("fp32")
    dataset, _ = read_data_file(data).validation(fp32.graph)
    sets = [calibration] if calibration else [dataset.images[1::2], dataset.images[::2]]
    exact, *others = (
        mean_precision(detectors, dataset)
        for detectors in ([fp32], [load("bf16")], [load("int8", each) for each in sets])
    )
    cells = [f"{score:.4f} ({score - exact:+.4f})" for score in others]
    print(f"| {cfg.stem} | {data.parent.name}, {len(dataset)} | {exact:.4f} | {' | '.join(cells)} |", flush=True)


def main():
    print(f"{machine()}\n\n| Net | Images | fp32 | bf16 | int8 |\n|---|---|---|---|---|")
    for job in JOBS:
        if all(path and path.exists() for path in job[:3]):
            row(*job)
        else:
            print(f"| left out: it needs {job[2].parent} and the net's files |")


if __name__ == "__main__":
    main()
