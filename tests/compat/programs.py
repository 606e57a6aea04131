"""The command lines on which we are compared with the real programs, and how their outputs are compared."""

import hashlib
import json
import os
import re
import shutil
import subprocess

import numpy as np

from darknet_py.parity.oracle import find_library

AB, PJ = "obj.data ab.cfg ab.weights", "obj.data pj.cfg pj.weights"
KINDS = "kinds.data kinds.cfg kinds.weights"
# Each has list.txt on stdin.
LINES = {
    "alexeyab": [
        f"detector test {AB} -dont_show -ext_output -out result.json",
        f"detector -letter_box test -thresh 0.6 {AB} pictures/13.png -ext_output -dont_show",
        f"detector test {PJ} -dont_show",
        f"detector test {AB} new/a.png -dont_show -save_labels",
        f"detector map {AB}",
        f"detector map {PJ} -iou_thresh 0.75 -points 101 -thresh 0.5",
        f"detector valid {AB}",
        "detector valid coco.data ab.cfg ab.weights -out mine",
        f"detector recall {AB}",
        "detector calc_anchors obj.data -num_of_clusters 1 -width 416 -height 320",
        "detector calc_anchors obj.data -num_of_clusters 1 -width 13 -height 13",
        "yolo test v1.cfg v1.weights pictures/11.png -dont_show",
        f"classifier predict {KINDS} -dont_show",
        f"classifier valid {KINDS} -dont_show",
        "partial ab.cfg ab.weights ab.conv.5 5",
    ],
    "pjreddie": [
        f"detector test {PJ} -out drawn",
        f"detector test {PJ} pictures/13.png -thresh .2 -out drawn",
        f"detector valid {PJ} -out mine_",
        "detector valid coco.data pj.cfg pj.weights",
        "yolo test v1.cfg v1.weights pictures/11.png",
        f"classifier predict {KINDS} -t 3",
        f"classifier valid {KINDS}",
        "partial pj.cfg pj.weights pj.conv.7 7",
    ],
}
_SCRIPTS_READ = re.compile(
    r"Enter Image Path|Detection layer|Predicted in|^\w+: [\d.]+%?(\t|$)|^ ?\d+\.\d\d%: |^\d+ \d+$|classes = |Recall:"
    r"|detections_count|class_id =|conf_thresh|IoU|^ mean average|anchors|num_of_clusters|counters_per_class|^2: top 1"
)
_NUMBER = re.compile(r" *-?\d+\.?(\d*)")


def find_program(fork):
    """Debian's, or the one that was built beside the library."""
    library = find_library(fork)
    return library and (
        shutil.which("darknet", path=library.parent) or (fork == "pjreddie" and shutil.which("darknet"))
    )


def run_program(program, line, folder):
    # With no display, pjreddie's `yolo test` aborts after its last line, in place of waiting for a key.
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    before = set(folder.rglob("*"))
    with open(folder / "list.txt") as stdin:
        command = ["stdbuf", "-oL", program, *line.split()]
        run = subprocess.run(command, cwd=folder, env=environment, stdin=stdin, capture_output=True, timeout=60)
    return outcome(line, run.stdout.decode(), run.stderr.decode(), folder, before)


def outcome(line, out, err, folder, before):
    """What a script would read: the lines of results, and the new files."""
    text = re.sub(r"Predicted in \d+\.\d{6}", "Predicted in T", out + (err if "recall" in line else ""))
    lines = [each for each in re.split(r"[\r\n]|(?<=Path: )", text) if _SCRIPTS_READ.search(each)]
    made = (path for path in sorted(set(folder.rglob("*")) - before) if path.name not in ("bad.list", "core"))
    return {"stdout": lines} | {path.relative_to(folder).as_posix(): _content(path) for path in made}


def _content(path):
    if path.suffix == ".json":
        entries = json.loads(path.read_text())
        flat = [{**each, "objects": len(each["objects"])} if "objects" in each else each for each in entries]
        flat += [{"frame": each["frame_id"], **one} for each in entries for one in each.get("objects", ())]
        return [re.sub(r"-?\d+(\.\d+e?|e)-?\d*", lambda m: f"{float(m[0]):f}", json.dumps(each)) for each in flat]
    if ".conv." in path.name:
        return [hashlib.sha256(path.read_bytes()).hexdigest()]
    return [] if path.suffix in (".jpg", ".png") else path.read_text().split("\n")


def differences(ours, theirs):
    """The lines that have no partner: the same text, and numbers of the same format within 0.001 and 0.1%."""
    free, lonely = list(ours), []
    for line in theirs:
        partner = next((other for other in free if _is_like(other, line)), None)
        free.remove(partner) if partner is not None else lonely.append(line)
    return free + lonely


def _is_like(ours, theirs):
    if _NUMBER.sub(lambda m: f"#{len(m[1])}", ours) != _NUMBER.sub(lambda m: f"#{len(m[1])}", theirs):
        return False
    pairs = zip(_NUMBER.finditer(ours), _NUMBER.finditer(theirs), strict=True)
    return ours == theirs or (
        any(match[1] for match in _NUMBER.finditer(theirs))
        and all(np.isclose(float(a[0]), float(b[0]), 1e-3, 1e-3 if b[1] else 0) for a, b in pairs)
    )
