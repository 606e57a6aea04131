"""Absurd sizes are refused against a stated limit, in a process with little memory."""

import io
import json
import struct
import subprocess
import sys
import zlib
from itertools import cycle

import pytest
from PIL import Image

from ..detector_project import COMMANDS, IMAGES, write
from ..support import ROOT, conv, net, section, yolo

# It first imports what it needs, so the cap is on the work alone.
CAPPED = """
import contextlib, io, json, resource, sys
import darknet_py.inference.detector, darknet_py.training.session
from darknet_py.cli.main import main
import torch
torch.set_num_threads(1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
for words in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        status = main(words)
    print(json.dumps([status, said.getvalue()]))
"""
CFGS = {
    "filters": (net() + conv(10**9), "limit for each is 2,147,483,647"),
    "input": (net(10**6, 10**6) + conv(1), "2,147,483,647"),
    "upsample": (net() + section("upsample", stride=10**9), "limit for each is 2,147,483,647"),
    "anchors": (net() + conv(14) + yolo(num=10**9), "at most 10,000"),
    "layers": (net() + "[max]\n" * 10**5, "at most 10,000 layers"),
    "million": (net() + "[max]\n" * 10**6, "at most 4 MB"),
}


def gigapixel_png():
    small = io.BytesIO()
    Image.new("1", (8, 8)).save(small, "PNG")
    header = b"IHDR" + struct.pack(">2I", 40_000, 40_000) + small.getvalue()[24:29]
    return small.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + small.getvalue()[33:]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set in Linux's way")
def test_absurd_sizes_under_a_memory_cap(project, monkeypatch):
    jobs, others = [], cycle(words for name, words in COMMANDS.items() if name != "check")
    for name, (text, limit) in CFGS.items():
        write({f"{name}.cfg": text})
        commands = [COMMANDS["check"], next(others)]  # `check` has its own reader, and the others share one
        jobs += [([str(word).replace("net.cfg", f"{name}.cfg") for word in words], limit) for words in commands]
    write(dict.fromkeys(IMAGES, gigapixel_png()))
    jobs += [(list(map(str, words)), "limit of 178956970 pixels") for words in COMMANDS.values()]
    write({"huge.data": "train=huge.txt", "huge.txt": "huge/a.png", "huge/a.png": "", "huge/a.txt": "0 " * 10**7})
    jobs.append((["train", "huge.data", "net.cfg"], "at most 16 MB"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")  # each thread's arena would count against the cap
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-c", CAPPED, json.dumps([words for words, _ in jobs])]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr
    for (words, limit), line in zip(jobs, finished.stdout.splitlines(), strict=True):
        status, said = json.loads(line)
        assert status == 1 and limit in said, (words, said)
