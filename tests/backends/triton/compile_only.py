"""Compiles kernels for a card that need not be there: python -m tests.backends.triton.compile_only CAPABILITY NET..."""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from darknet_py import load
from darknet_py.augment.detector_rendering import render
from darknet_py.augment.detector_sampling import Axis, Sample, Tile
from darknet_py.augment.kernel import augment_kernel
from darknet_py.backends.triton.launches import slide
from darknet_py.backends.triton.network import FusedNetwork
from darknet_py.backends.triton.pipeline import Pipeline, Selector
from darknet_py.training.batch_norm_kernels import fuse_normalization

from ...support import conv, net, noise, write_cfg
from .cases import DEVICE, NETS, frames_for, head, prepare


def compile_instead_of_running(capability):
    target, run = GPUTarget("cuda", capability, 32), JITFunction.run
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=int, get_current_stream=int, get_current_target=lambda: target)
    )

    def compile_(kernel, *arguments, **options):
        compiled = run(kernel, *arguments, **options | {"warmup": True})
        features = [word for word in ("wgmma", "cp.async", "global.v4") if word in compiled.asm["ptx"]]
        print(kernel.fn.__name__, f"{compiled.metadata.shared} bytes shared", *features)

    JITFunction.run = compile_


@torch.inference_mode()
def detect_once(names):
    last_way = SimpleNamespace(choose=lambda signature, candidates, out: list(candidates)[-1][1]())
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            plain, program = prepare(folder, NETS[name] + head(nms_kind="diounms"))
        frames = frames_for(plain.graph)
        network = FusedNetwork(program, frames.permute(0, 3, 1, 2).to(program.device), last_way)
        slide(*network.outputs[:1] * 2)()
        heads = [plain.layers[layer.index].to(program.device) for layer in plain.graph.heads]
        Pipeline(Selector(network, heads))(list(frames.numpy()), 0.5, 0.5)


def train_once():
    with tempfile.TemporaryDirectory() as folder:
        layers = conv(32, batch_normalize=1) + conv(70, activation="mish", batch_normalize=1)
        network = load(write_cfg(Path(folder), net(16, 16) + layers), device=DEVICE).train()
    axis = Axis(*np.zeros((5, 16), np.float32))
    tile = Tile(noise(4, 4, 4), np.zeros(4), axis, axis, np.zeros((0, 5)), (0, 1, 1), 0, 0, 0)
    images, _ = render([Sample([tile], tile.corners)], 3, True, DEVICE, augment_kernel=augment_kernel)
    fuse_normalization(network)
    with torch.autocast(DEVICE.type, torch.bfloat16):
        network(images)[0].sum().backward()


if __name__ == "__main__":
    compile_instead_of_running(int(sys.argv[1]))
    detect_once(sys.argv[2:])
    train_once()
