"""Classifiers beside Darknet's programs: python -m benchmarks.classifiers [classify | train | learn]..."""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from darknet_py.cfg.dialects import DIALECTS, PJREDDIE
from darknet_py.data.dataset import read_dataset
from darknet_py.parity.oracle import find_library

from .models import SHARED, machine, photo

TINY = [SHARED / f"models/tiny-classifier/tiny.{suffix}" for suffix in ("cfg", "weights", "names")]
CELLS = ("RBC", "WBC", "Platelets")
OURS = [sys.executable, "-m", "darknet_py"]
ON_CPU = ["--device", "cpu"]
IMAGES, PER_CLASS = 100, 200


def darknets():
    """Each fork's `darknet classifier`, if the program is beside its library or on the path."""
    for name in DIALECTS:
        library = find_library(name)
        beside = library and shutil.which("darknet", path=library.parent)
        if program := beside or (name == "pjreddie" and shutil.which("darknet")):
            yield name, [program, "classifier"]


def timed(folder, *words, stdin=""):
    """Seconds and stdout."""
    start = time.perf_counter()
    run = subprocess.run([*map(str, words)], cwd=folder, input=stdin, check=True, capture_output=True, text=True)
    return time.perf_counter() - start, run.stdout


def write_data(folder, labels, **lists):
    for name, lines in {"labels": labels, **lists}.items():
        Path(folder, f"{name}.list").write_text("".join(f"{line}\n" for line in lines))
    keys = "".join(f"{name}={name}.list\n" for name in ("labels", *lists))
    Path(folder, "net.data").write_text(f"classes={len(labels)}\nbackup=.\ntop=1\n{keys}")


def classify(folder):
    Image.fromarray(photo((500, 375))).save(Path(folder, "photo.jpg"), quality=90)
    for count in (1, IMAGES, 10 * IMAGES):
        write_data(folder, TINY[2].read_text().splitlines(), valid=["photo.jpg"] * count)
        times = {"darknet_py": timed(folder, *OURS, "classify", *TINY[:2], "valid.list", *ON_CPU)[0]}
        for name, program in darknets() if count <= IMAGES else ():
            times[name] = timed(folder, *program, "predict", "net.data", *TINY[:2], stdin="photo.jpg\n" * count)[0]
        print(f"tiny, {count} JPEGs, whole process:", ", ".join(f"{name} {each:.2f} s" for name, each in times.items()))


def train(folder):
    labels = [f"n{number:04}" for number in range(1000)]
    for label in labels:
        Image.fromarray(photo((500, 375))).save(Path(folder, f"{label}.jpg"), quality=90)
    write_data(folder, labels, train=[f"{label}.jpg" for label in labels])
    for name, program, iterations in [("darknet_py", OURS, 12), *((*each, 2) for each in darknets())]:
        cfg = re.sub(r"(?m)^batch *=.*", "batch=16", TINY[0].read_text())
        Path(folder, "net.cfg").write_text(re.sub(r"(?m)^max_batches *=.*", f"max_batches={iterations}", cfg))
        log = timed(folder, *program, "train", "net.data", "net.cfg", *ON_CPU * (program is OURS))[1]
        seconds = statistics.median(map(float, re.findall(r"rate, (\S+) seconds", log)))
        print(f"tiny, an iteration of 16 images: {name} {seconds:.2f} s", flush=True)


def cut_cells(folder, which):
    """Up to PER_CLASS boxes of each class in the blood-cell photos, as images of their own."""
    dataset, paths = read_dataset(str(SHARED / f"data/bccd/{which}.txt"), len(CELLS), PJREDDIE), {}
    for index, path in enumerate(dataset.images):
        with Image.open(path) as image:
            for class_id, *box in dataset.labels(index):
                x, y, width, height = (value * side for value, side in zip(box, image.size * 2, strict=True))
                own = paths.setdefault(CELLS[int(class_id)], [])
                if len(own) < PER_CLASS and min(width, height) > 4:
                    own.append(f"{which}{len(own)}_{CELLS[int(class_id)]}.png")
                    image.crop((x - width / 2, y - height / 2, x + width / 2, y + height / 2)).save(
                        Path(folder, own[-1])
                    )
    return [path for own in paths.values() for path in own]


def learn(folder):
    """AlexeyAB's CPU build diverges here: it never clears the deltas of layers without weights."""
    write_data(folder, CELLS, train=cut_cells(folder, "train"), valid=cut_cells(folder, "valid"))
    block = (
        "[convolutional]\nbatch_normalize=1\nfilters={}\nsize=3\npad=1\nactivation=leaky\n[maxpool]\nsize=2\nstride=2\n"
    )
    Path(folder, "net.cfg").write_text(
        "[net]\nwidth=32\nheight=32\nchannels=3\nbatch=32\nsubdivisions=2\nmax_batches=500\nlearning_rate=.05\n"
        "policy=poly\nmax_crop=48\nangle=7\naspect=.75\nhue=.1\nsaturation=.75\nexposure=.75\n"
        + "".join(map(block.format, (8, 16, 32)))
        + "[convolutional]\nfilters=3\nsize=1\nactivation=linear\n[avgpool]\n[softmax]\n"
    )
    runs = [(f"darknet_py as {name}", OURS, ["--dialect", name, *ON_CPU]) for name in DIALECTS]
    for name, program, options in [*runs, *((*each, []) for each in darknets())]:
        seconds, _ = timed(folder, *program, "train", "net.data", "net.cfg", *options)
        weights = "net.weights" if name == "pjreddie" else "net_final.weights"
        report = timed(folder, *program, "accuracy" if program is OURS else "valid", "net.data", "net.cfg", weights)[1]
        print(f"Blood cells, from scratch: {name} {seconds:.0f} s, top-1 {report.split()[-1]}", flush=True)


if __name__ == "__main__":
    if not SHARED.is_dir():
        sys.exit(f"This needs the classifier and the photos in {SHARED}.")
    print(machine())
    for job in sys.argv[1:] or ["classify", "train", "learn"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"classify": classify, "train": train, "learn": learn}[job](scratch)
