"""Which device a process trains on, and at which precision."""

import copy

import numpy as np
import torch

from ..backends.devices import gains_from_bf16, has_cuda
from ..backends.select import choose_device
from ..cfg.graph import Graph
from ..deltas.loss import DarknetLoss
from ..errors import warn
from ..nn.network import Network
from ..weights import initial_weights
from .config import TrainConfig
from .distributed import ProcessGroup

_TOLERANCE = 0.05  # of the gradient's length. Rounding alone flips some ReLUs, and a wrong operator is off by far more.


def training_device(config: TrainConfig, graph: Graph, processes: ProcessGroup) -> torch.device:
    wants_cuda = str(config.device).startswith("cuda") if config.device else bool(config.gpus) or has_cuda()
    if wants_cuda and (config.gpus or processes.size > 1):  # each process touches only its own card
        return choose_device(f"cuda:{config.gpus[processes.local_rank] if config.gpus else processes.local_rank}")
    device = choose_device(config.device or None)
    if device.type not in ("cpu", "cuda") and (problem := difference_from_cpu(graph, device)):
        warn(f"{device} cannot train this net ({problem}), so the CPU does.")
        return torch.device("cpu")
    return device


def training_precision(asked: str | None, device: torch.device) -> str:
    """The default is "tf32" on an NVIDIA GPU: FP32 whose convolutions may use the tensor cores."""
    if device.type != "cuda":
        return asked or "fp32"
    if asked == "bf16" and not gains_from_bf16(str(device)):
        warn(f"{torch.cuda.get_device_name(device)} has no BF16 instructions, so training is in FP32.")
        return "fp32"
    return asked or "tf32"


def difference_from_cpu(graph: Graph, device: torch.device) -> str | None:
    """Runs one training pass on both. torch's mps and xpu lack some operators, and have had wrong gradients."""
    random = np.random.default_rng(0)
    network = Network(graph, initial_weights(graph, random)).train()
    for layer in network.layers:
        layer.train(bool(layer.spec.owner.arrays))  # no dropout, as each device has its own random numbers
    images = torch.from_numpy(random.random((2, *graph.input), np.float32))
    truth = torch.tensor([[0, 0.4, 0.6, 0.3, 0.2]]) if graph.heads else torch.eye(1, graph.output_layer.shape.size)[0]
    truths = torch.stack([truth, truth])

    def gradient(where: torch.device) -> torch.Tensor:
        moved = copy.deepcopy(network).to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
        DarknetLoss(moved)(images.to(where, memory_format=torch.channels_last), truths, seen=2**31).backward()
        return torch.cat([each.grad.cpu().flatten() for each in moved.parameters() if each.grad is not None])

    expected = gradient(torch.device("cpu"))
    try:
        error = float((gradient(device) - expected).norm() / expected.norm())
    except (RuntimeError, TypeError) as failure:
        return str(failure).partition("\n")[0]
    return None if error <= _TOLERANCE else f"its gradients are {error:.0%} off"
