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

_TOLERANCE = 0.05  # of the length of a layer's gradient. A wrong operator is off by far more
_NEGLIGIBLE = 1e-4  # of the longest gradient: one that should be 0 consists of rounding errors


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
    # Keep most values clear of ReLU's kink, on either side. Otherwise mere rounding moves YOLOv4's gradient by 5%.
    for layer in network.normalizing_layers():
        layer.bias.data[0::2], layer.bias.data[1::2] = 3, -3
    images = torch.from_numpy(random.random((2, *graph.input), np.float32))
    truth = torch.tensor([[0, 0.4, 0.6, 0.3, 0.2]]) if graph.heads else torch.eye(1, graph.output_layer.shape.size)[0]
    truths = torch.stack([truth, truth])

    def gradients(where: torch.device) -> list[torch.Tensor]:
        """One for each layer that learns."""
        moved = copy.deepcopy(network).to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
        DarknetLoss(moved)(images.to(where, memory_format=torch.channels_last), truths, seen=2**31).backward()
        parts = ([each.grad for each in layer.parameters() if each.grad is not None] for layer in moved.layers)
        return [torch.cat([part.cpu().flatten() for part in of_layer]) for of_layer in parts if of_layer]

    expected = gradients(torch.device("cpu"))
    try:
        found = gradients(device)
    except (RuntimeError, TypeError) as failure:
        return str(failure).partition("\n")[0]
    floor = 1e-30 + _NEGLIGIBLE * max((float(each.norm()) for each in expected), default=0)
    for ours, theirs in zip(found, expected, strict=True):
        error = (ours - theirs).norm() / (theirs.norm() + floor)
        if not error <= _TOLERANCE:
            return f"a layer's gradient is {float(error):.0%} off"
    return None
