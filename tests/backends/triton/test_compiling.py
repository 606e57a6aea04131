"""Triton's compiler needs no card. `make gpu-check` does this for every tiling, activation and precision."""

import re
import subprocess
import sys

import pytest

pytest.importorskip("triton")

from ...support import ROOT


def launched_kernels():
    """Those that are not helpers, whose names start with _."""
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "darknet_py").rglob("*.py"))
    return set(re.findall(r"@triton\.jit.*\ndef ([a-z]\w+)", sources))


@pytest.mark.parametrize(
    "capability, tensor_cores", [(75, None), (86, "mma.sync"), (87, "mma.sync"), (89, "mma.sync"), (90, "wgmma")]
)
def test_every_kernel_compiles_within_the_cards_shared_memory(capability, tensor_cores):
    command = [sys.executable, "-m", "tests.backends.triton.compile_only", str(capability)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert {line.split()[0] for line in run.stdout.splitlines()} == launched_kernels()
    assert tensor_cores is None or tensor_cores in run.stdout
