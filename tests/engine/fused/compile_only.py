"""Compiles kernels for a card that need not be there: python -m tests.engine.fused.compile_only CAPABILITY NET..."""

import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from darknet_py.engine.fused.launches import slide
from darknet_py.engine.fused.network import FusedNetwork
from darknet_py.engine.fused.pipeline import Pipeline, Selector

from .cases import NETS, frames_for, head, prepare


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
def main(capability, *names):
    compile_instead_of_running(int(capability))
    last_way = SimpleNamespace(choose=lambda signature, ways, out: list(ways)[-1][1]())
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            plain, program = prepare(folder, NETS[name] + head(nms_kind="diounms"))
        frames = frames_for(plain.graph)
        network = FusedNetwork(program, frames.permute(0, 3, 1, 2).to(program.device), last_way)
        slide(*network.outputs[:1] * 2)()
        heads = [plain.layers[layer.index].to(program.device) for layer in plain.graph.heads]
        Pipeline(Selector(network, heads))(list(frames.numpy()), 0.5, 0.5)


if __name__ == "__main__":
    main(*sys.argv[1:])
