"""On a GPU these run the kernels; elsewhere Triton's interpreter does."""

import itertools
import os
import subprocess
import sys

import pytest
import torch

pytest.importorskip("triton")

from darknet_py.backends.triton.network import FusedNetwork
from darknet_py.backends.triton.tuning import Tuner
from darknet_py.parity.compare import relative_error

from ...support import ROOT
from .cases import DEVICE, NETS, frames_for, prepare

FP16_TOLERANCE = 5e-3


def preferring_kernels(choices=None):
    clock = itertools.count(0, -1)  # so the last way is the fastest
    return Tuner({} if choices is None else choices, lambda launch: next(clock))


@pytest.mark.parametrize("name", NETS)
@torch.inference_mode()
def test_every_kernel_equals_its_layer_and_the_engine_the_plain_network(name, tmp_path):
    plain, program = prepare(tmp_path, NETS[name])
    tuner, (first, second) = preferring_kernels(), (frames_for(plain.graph).permute(0, 3, 1, 2) for _ in range(2))
    as_given = (lambda x: x.to(DEVICE)) if len(name) % 2 else (lambda x: x.to(DEVICE).half() / 255)
    network = FusedNetwork(program, as_given(first), tuner)
    assert [text for text in tuner.rejected if "cudnn" not in text or "another result" in text] == []
    assert name == "plain layers" or "plain" not in tuner.choices.values()
    *outputs, overflowed = network(as_given(second))
    expected = plain.layer_outputs(second / 255)
    assert not overflowed
    for index, output in zip(program.plan.outputs, outputs, strict=True):
        assert relative_error(output.float().cpu().numpy(), expected[index].numpy()) <= FP16_TOLERANCE


@torch.inference_mode()
def test_known_choices_are_not_timed_again(tmp_path):
    plain, program = prepare(tmp_path, NETS["csp"])
    images, choices = frames_for(plain.graph, 1).permute(0, 3, 1, 2).to(DEVICE), {}
    first = FusedNetwork(program, images, preferring_kernels(choices))(images)
    again = FusedNetwork(program, images, Tuner(choices, lambda launch: pytest.fail("timed")))(images)
    torch.testing.assert_close(again, first, rtol=0, atol=0)


def test_a_way_that_fails_is_wrong_or_writes_nothing_is_never_chosen():
    out, tuner = torch.zeros(3), preferring_kernels()
    candidates = {
        "plain": lambda: lambda: out.fill_(1),
        "right": lambda: lambda: out.fill_(1),
        "wrong": lambda: lambda: out.fill_(2),
        "lazy": lambda: lambda: out[:2].fill_(1),
        "unbuilt": lambda: 1 / 0,
    }
    tuner.choose("step", candidates.items(), out)
    assert tuner.choices == {"step": "right"} and len(tuner.rejected) == 3


def test_the_kernels_compile_for_an_h100():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.backends.triton.compile_only", "90", "residual"]
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for_training = {"_paint", "_sum_values", "_normalize", "_sum_gradients", "_pass_back"}
    kernels = {line.split()[0] for line in run.stdout.splitlines()}
    assert kernels == {"convolve", "slide", "collect", "suppress", *for_training}
    assert "wgmma" in run.stdout
