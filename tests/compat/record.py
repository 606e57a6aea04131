"""Records what AlexeyAB's program and the real Python modules give.

    python -m tests.compat.record CURRENT_DARKNET_PY OLD_DARKNET_PY PJREDDIE_DARKNET_PY

Each module must find its libdarknet. The old one is AlexeyAB's before commit 52c73143, with today's DETECTION.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .material import HERE, RECORDED, fill
from .programs import LINES, find_program, run_program
from .scripts import SCRIPTS

_RUN = """if 1:
    import json, sys
    sys.path[:0] = sys.argv[1:3]
    import darknet, scripts
    json.dump(scripts.flattened(scripts.SCRIPTS[sys.argv[3]](darknet)), open("reply.json", "w"))"""


def run_module(module, script, folder):
    """In a process of its own, since the two libraries have the same symbols."""
    command = [sys.executable, "-c", _RUN, os.path.dirname(os.path.abspath(module)), HERE, script]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return json.loads((folder / "reply.json").read_text())


def main(current, old, pjreddie):
    results = {}
    for name in (*LINES["alexeyab"], *SCRIPTS):
        with tempfile.TemporaryDirectory() as scratch:
            folder = fill(Path(scratch))
            if name in SCRIPTS:
                results[name] = run_module({"before_2020": old, "pjreddie": pjreddie}.get(name, current), name, folder)
            else:
                results[name] = run_program(find_program("alexeyab"), name, folder)
    lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
