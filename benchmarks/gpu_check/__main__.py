"""Tests and times everything that needs a GPU, within 8 minutes, and writes one report."""

import argparse
import os
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from . import files, report
from .scheduler import Step, in_other_process, run_steps

SECONDS = 470
PARTS = ("tests", "cards", "network", "detector", "accuracy", "training")
NETS = ("yolov4-tiny", "yolov7-tiny", "yolov3", "yolov4")
NEEDED = ("torch", "triton", "platformdirs", "filelock", "threadpoolctl", "simplejpeg", "pytest", "xdist")


def all_steps(is_rehearsal):
    """With each one's part, and the seconds that it may have the GPU to itself. The most telling come first."""
    nets = (files.MINIATURE,) if is_rehearsal else NETS
    capabilities = (90,) if is_rehearsal else (75, 86, 87, 89, 90)
    yield from (Step("tests", "testing.tests", (group,)) for group in ("kernels", "others"))
    yield from (Step("cards", "testing.compile_for", (capability,)) for capability in capabilities)
    yield from (
        Step("accuracy", "accuracy.fp16", (data,)) for data in (("shapes",) if is_rehearsal else ("coco", "bccd"))
    )
    yield from (Step("network", "network.fused", (net,), 100) for net in nets)
    batches = (1,) if is_rehearsal else (1, 32)
    yield from (Step("network", "network.peers", (net, batch), 20) for net in nets for batch in batches)
    yield Step("training", "training.whole_run", (), 120)
    yield Step("detector", "detector.swap", nets[:1], 120)
    yield Step("detector", "detector.processes", nets[:1], 60)
    yield Step("training", "training.precisions", (), 60)
    yield Step("training", "training.layouts", (), 30)
    others = (files.MINIATURE,) if is_rehearsal else ("yolov3", "yolov4", "yolov1")
    yield from (Step("training", "training.other_net", (net,), 45) for net in others)


def set_environment(scratch, is_rehearsal):
    # Empty caches, so that the user's own neither help nor fill up.
    for name in ("XDG_CACHE_HOME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ[name] = str(scratch / name.lower())
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(files.ROOT), os.environ.get("PYTHONPATH")]))
    os.environ["TRITON_INTERPRET"] = str(int(is_rehearsal))
    if is_rehearsal:
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    if files.PACKED.is_dir() and not files.USUAL.is_dir():
        os.environ.setdefault("DARKNET_PY_SHARED", str(files.PACKED))


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"run only some of: {', '.join(PARTS)}")
    parser.add_argument("--report", type=Path, default=Path("build/gpu-check.md"), help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=SECONDS, help="the time limit (default: %(default)s)")
    parser.add_argument("--rehearse", action="store_true", help="try the check itself, on the CPU with miniature nets")
    parser.add_argument("--pack", action="store_true", help=f"only copy the files that it uses to {files.PACKED}")
    arguments, start = parser.parse_args(), time.monotonic()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}. Choose from: {', '.join(PARTS)}")
    if arguments.pack:
        return files.pack()
    if missing := [name for name in NEEDED if not find_spec(name)]:
        sys.exit(f"The check needs these packages: {', '.join(missing)}. `make setup` installs them.")
    steps = [step for step in all_steps(arguments.rehearse) if step.part in (arguments.parts or PARTS)]
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    outcomes = []
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as scratch:
        set_environment(Path(scratch), arguments.rehearse)
        machine = in_other_process(report.machine)  # so that this one never holds the device
        if not (machine.gpu_bytes or arguments.rehearse):
            sys.exit("PyTorch sees no GPU here, so nothing can be measured. --rehearse tries the check on the CPU.")
        for outcome in run_steps(steps, Path(scratch), machine, start + arguments.seconds):
            outcomes.append(outcome)
            print(f"{time.monotonic() - start:4.0f} s  {outcome.step}: {outcome.failure or 'done'}", flush=True)
            # After every step, so that a check which is itself cut off still leaves its report.
            arguments.report.write_text(report.render(machine, outcomes, time.monotonic() - start), "utf-8")
    print(f"\n{report.figures_table(outcomes)}\n\nThe whole report is in {arguments.report}.")
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
