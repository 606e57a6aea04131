"""The fused back end as a user gets it: built by a child process beside the frames, then loaded from the cache."""

import os
import shutil
import subprocess
import sys
import time

from PIL import Image

from ..models import photo
from .material import COCO, detector_of, net_files
from .session import use_fused_path

_CAMERA_SECONDS = 0.03  # between frames, once the build has begun


def swap(session, name):
    use_fused_path(True)
    detector = detector_of(session, net_files(session, name))
    frame, first_backend, upgrade = photo((640, 480)), detector.runner.backend, detector.runner._upgrade

    def milliseconds():
        start = time.perf_counter()
        detector(frame)
        return 1000 * (time.perf_counter() - start)

    session.wait_for_turn()
    while not upgrade._thread:
        milliseconds()
    start, meanwhile = time.perf_counter(), [0]
    while not upgrade.is_finished:
        meanwhile.append(milliseconds())
        time.sleep(_CAMERA_SECONDS)
    session.figure(f"{name}: the build beside the frames, s", time.perf_counter() - start)
    session.figure(f"{name}: the longest of {len(meanwhile):,} frames meanwhile, ms", max(meanwhile), at_most=50)
    afterwards = [milliseconds() for _ in range(session.few(50))]
    session.figure(f"{name}: the longest frame after the swap, ms", max(afterwards), at_most=50)
    session.figure(f"{name}: back end before and after", f"{first_backend}, {detector.runner.backend}")
    if detector.runner.backend != "Triton":
        sys.exit("The fused back end was not taken up. Unless the log has a warning, it was the slower one.")


def processes(session, name):
    """Whole processes, with the cache that `swap` left."""
    cfg, weights = net_files(session, name)
    count = session.few(12_000)
    one, many = _folder_of_jpegs(session, "one", 1), _folder_of_jpegs(session, "many", count)
    session.wait_for_turn()
    opening = _seconds("-c", f"import torch; torch.ones(1, device='{session.device}').item()")
    warm_start = (
        f"import darknet_py, sys; d = darknet_py.Detector(*sys.argv[1:3], device='{session.device}', precision='fp16');"
        "d.warm_up(); d(sys.argv[3]); assert d.runner.backend == 'Triton'"
    )
    command = ["-m", "darknet_py", "detect", cfg, weights, "--device", session.device, "--precision", "fp16"]
    start_up = _seconds(*command, one)
    for path in ("default", "fused"):
        use_fused_path(path == "fused")
        pace = count / max(1e-3, _seconds(*command, many) - start_up)
        target = 3000 if path == "fused" else None
        session.figure(f"{name}, {path}: `detect` on a folder of JPEGs, images/s", pace, at_least=target)
    more = _seconds("-c", warm_start, cfg, weights, one / "0.jpg") - opening
    session.figure(f"{name}, fused: a warm start, beyond opening the device, s", more, at_most=3)


def _folder_of_jpegs(session, name, count):
    """Hard links to a few photos of COCO's size."""
    folder, photos = session.folder / name, sorted(COCO.rglob("*.jpg"))[:count]
    folder.mkdir()
    for number, path in enumerate(photos):
        shutil.copyfile(path, folder / f"{number}.jpg")
    if not photos:
        Image.fromarray(photo((640, 480))).save(folder / "0.jpg", quality=90)
    originals = max(1, len(photos))
    for number in range(originals, count):
        os.link(folder / f"{number % originals}.jpg", folder / f"{number}.jpg")
    return folder


def _seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
