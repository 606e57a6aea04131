"""One iteration after another: batches in, updated weights out. It writes no files."""

import math
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from ..augment.pixel_pool import PixelPool
from ..backends.triton import is_opted_in
from ..cfg.header import Header
from ..data.cache import ImageCache
from ..data.classified import ClassifiedImages
from ..data.dataset import Dataset
from ..deltas.loss import DarknetLoss
from ..errors import DarknetError, is_out_of_memory, needing_extra
from ..nn.network import Network
from .distributed import ProcessGroup
from .feed import Batches, Feed
from .history import Record
from .memory import MemoryPlan
from .optimizer import Optimizer, frozen_layers
from .replay import PassReplayer
from .schedule import DROPOUT, RATE, ClassifierSizes, Sizes, learning_rate


class Trainer:
    def __init__(
        self,
        network: Network,
        dataset: Dataset | ClassifiedImages,
        processes: ProcessGroup,
        seed: int,
        bf16: bool = False,
        cache_bytes: int | None = None,
    ) -> None:
        graph = network.graph
        self.network = network.to(processes.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for layer in frozen_layers(network):
            layer.eval().requires_grad_(False)
        self.loss = DarknetLoss(network)
        self.optimizer = Optimizer(network)
        self.wants_to_stop = False  # set at any time; all processes agree on `stopping` by the iteration's end
        self.stopping = False
        self._options, self._processes, self._seed, self._bf16 = graph.training, processes, seed, bf16
        sizes = (ClassifierSizes if graph.is_classifier else Sizes)(graph, seed)
        self._passes = processes.passes(self._options)
        self._memory = MemoryPlan(graph, sizes.largest, processes.device, len(self._passes[0]), 2 if bf16 else 4)
        self._memory.check()
        budget = self._memory.cache_bytes() // processes.size if cache_bytes is None else cache_bytes
        self.images = ImageCache(dataset, graph.input.channels, budget)
        pool = PixelPool(processes.device, self._memory.pool_bytes(), self.images.keeps)
        self._feed = Feed(graph, self.images, pool, sizes, seed)
        self._require_statistics()
        self._wrapped = processes.wrap(self.loss)
        self._replayer: PassReplayer | None = None
        if is_opted_in(processes.device):
            self._take_up_kernels()

    def _take_up_kernels(self) -> None:
        with needing_extra("gpu", "Fused training"):
            from ..augment.kernel import augment_kernel
            from .batch_norm_kernels import fuse_normalization

        self._feed.augment_kernel = augment_kernel
        if not self._processes.splits_minibatches(self._options):
            fuse_normalization(self.network)
        if self._processes.size == 1 and self._processes.device.type == "cuda":
            self._replayer = PassReplayer(self.network.parameters(), self._processes.device)

    def run(self, done: int, average_loss: float = math.nan) -> Iterator[Record]:
        """The iterations after `done`, up to max_batches."""
        iterations = range(done + 1, self._options.last_iteration + 1)
        batches = self._feed.batches(iterations, self._passes)
        for iteration in iterations:
            started = time.perf_counter()
            try:
                loss, *statistics = self._accumulate(iteration, batches)
                if not math.isfinite(loss):
                    raise self.divergence(iteration)
                rate = learning_rate(self._options, iteration, np.random.default_rng([self._seed, iteration, RATE]))
                self.optimizer.step(iteration, rate, len(self._passes))
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error):
                    raise self._memory.shortage() from None
                raise
            seen = self.network.header.seen + self._options.images
            self.network.header = Header(self.network.graph.dialect.header_version, seen)
            average_loss = loss if math.isnan(average_loss) else 0.9 * average_loss + 0.1 * loss
            yield Record(iteration, loss, average_loss, rate, time.perf_counter() - started, *statistics)

    def divergence(self, iteration: int) -> DarknetError:
        more = (
            " or lengthen burn_in"
            if self.network.graph.is_classifier
            else ", lengthen burn_in, or set max_delta in the [yolo] sections"
        )
        return self._options.problem(
            f"training diverged at iteration {iteration}; the checkpoints from before it are untouched. "
            f"Lower learning_rate{more}.",
            "learning_rate",
        )

    def _accumulate(self, iteration: int, batches: Batches) -> list[float]:
        """Sum the gradients of this process's passes. Returns the batch's loss, IoU, objectness and recall."""
        device, minibatch = self._processes.device, self._options.minibatch
        sums = torch.zeros(6, device=device)
        with self._processes.merging_statistics(self.loss):
            for places in self._passes:
                images, truths = batches.take()
                _seed_torch(
                    int(np.random.default_rng([self._seed, iteration, DROPOUT, places[0]]).integers(2**62)), device
                )
                seen = self.network.header.seen + (places[0] // minibatch + 1) * minibatch
                run = partial(self._pass, seen=seen, done=iteration - 1)
                with self._processes.sharing_gradients(self._wrapped, now=places is self._passes[-1]):
                    if self._replayer and (phase := self.loss.phase(seen, iteration - 1)):
                        sums[:5] += self._replayer(run, images, truths, phase)
                    else:
                        sums[:5] += run(images, truths)
        batches.prepare_next()  # while a GPU is still busy with the last pass
        sums[5] = self.wants_to_stop
        batch_loss, *weighted, assigned, stop_votes = self._processes.total(sums).tolist()
        self.stopping = stop_votes > 0
        return [batch_loss, *(value / max(1, assigned) if self.loss.statistics else math.nan for value in weighted)]

    def _pass(self, images: torch.Tensor, truths: torch.Tensor, seen: int, done: int) -> torch.Tensor:
        """Its share of the loss; the sums of IoU, objectness and recall; and how many boxes those are over."""
        with torch.autocast(self._processes.device.type, torch.bfloat16, enabled=self._bf16, cache_enabled=False):
            loss = self._wrapped(images, truths, seen, done)
        loss.backward()
        figures = images.new_zeros(5)
        figures[0] = loss.detach() * len(images) / self._options.images
        for head in self.loss.statistics:
            figures[1:4] += head.assigned * torch.stack([head.iou, head.objectness, head.recall_50])
            figures[4] += head.assigned
        return figures

    def _require_statistics(self) -> None:
        for layer in self.network.normalizing_layers():
            spec = layer.spec
            if self._options.minibatch * spec.shape.size == spec.shape.channels:
                raise spec.problem("batch norm needs more than one image at once here. Lower --subdivisions.")


def _seed_torch(seed: int, device: torch.device) -> None:
    """torch.manual_seed formats a stack trace for each kind of device that is not in use."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
