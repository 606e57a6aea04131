"""The reference files that the check uses if they are there, and their copy for a machine that lacks them."""

import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
USUAL, PACKED = ROOT.parent / "shared", ROOT / "build/gpu-check-files"
MINIATURE = "miniature"  # the name of the rehearsal's net
WANTED = (
    *("data/bccd", "data/coco-sample", "trajectories"),
    *("cfgs/alexeyab/yolov7-tiny.cfg", "cfgs/alexeyab/yolov4.cfg", "images/dog.jpg"),
)


def pack():
    sources = {name: USUAL / name for name in WANTED} | {"yolov4-tiny.weights": ROOT / "weights/yolov4-tiny.weights"}
    for name, source in sources.items():
        if not source.exists():
            print(f"{source} is not there, so the check will do without it.", file=sys.stderr)
        for file in filter(Path.is_file, [source, *source.rglob("*")]):
            copy = PACKED / name / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    megabytes = sum(file.stat().st_size for file in PACKED.rglob("*") if file.is_file()) / 1e6
    print(f"{PACKED}: {megabytes:.0f} MB")
