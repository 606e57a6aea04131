"""One iteration after another: batches in, updated weights out. It writes no files."""

import math
import time
from collections.abc import Generator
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
from .config import TrainConfig
from .distributed import ProcessGroup
from .extra_loss import ExtraLossTerm
from .feed import Batches, Feed
from .history import Record
from .memory import MemoryPlan
from .optimizer import Optimizer, frozen_layers
from .replay import PassReplayer
from .schedule import DROPOUT, RATE, ClassifierSizes, Sizes, learning_rate
from .settings import keeping_random_state, seed_torch
from .stopping import StopRequest


class Trainer:
    def __init__(
        self,
        network: Network,
        dataset: Dataset | ClassifiedImages,
        processes: ProcessGroup,
        seed: int,
        config: TrainConfig,
        stop: StopRequest,
    ) -> None:
        graph, bf16 = network.graph, config.precision == "bf16"
        self.network = network.to(processes.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for layer in frozen_layers(network):
            layer.eval().requires_grad_(False)
        self.loss = DarknetLoss(network)
        self.optimizer = Optimizer(network)
        self.stopping = False  # whether any process was asked to stop; they all agree on it at an iteration's end
        self._stop = stop
        self._extra_loss = config.extra_loss and ExtraLossTerm(network, config.extra_loss)
        self._options, self._processes, self._seed, self._bf16 = graph.training, processes, seed, bf16
        sizes = (ClassifierSizes if graph.is_classifier else Sizes)(graph, seed)
        self._passes = processes.passes(self._options)
        self._memory = MemoryPlan(graph, sizes.largest, processes.device, len(self._passes[0]), 2 if bf16 else 4)
        self._memory.check()
        budget = self._memory.cache_bytes() // processes.size if config.cache is None else config.cache << 20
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
        if self._processes.size == 1 and self._processes.device.type == "cuda" and not self._extra_loss:
            self._replayer = PassReplayer(self.network.parameters(), self._processes.device)

    def run(self, done: int, average_loss: float = math.nan) -> Generator[Record, None, None]:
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
        with self._processes.merging_statistics(self.loss), keeping_random_state(device):
            for places in self._passes:
                images, truths = batches.take()
                seed_torch(np.random.default_rng([self._seed, iteration, DROPOUT, places[0]]), device)
                seen = self.network.header.seen + (places[0] // minibatch + 1) * minibatch
                run = partial(self._pass, seen=seen, done=iteration - 1)
                with self._processes.sharing_gradients(self._wrapped, now=places is self._passes[-1]):
                    if self._replayer and (phase := self.loss.phase(seen, iteration - 1)):
                        sums[:5] += self._replayer(run, images, truths, phase)
                    else:
                        sums[:5] += run(images, truths)
        batches.prepare_next()  # while a GPU is still busy with the last pass
        sums[5] = self._stop.is_asked()
        batch_loss, *weighted, assigned, stop_votes = self._processes.total(sums).tolist()
        self.stopping = stop_votes > 0
        return [batch_loss, *(value / max(1, assigned) if self.loss.statistics else math.nan for value in weighted)]

    def _pass(self, images: torch.Tensor, truths: torch.Tensor, seen: int, done: int) -> torch.Tensor:
        """Its share of the loss; the sums of IoU, objectness and recall; and how many boxes those are over."""
        with torch.autocast(self._processes.device.type, torch.bfloat16, enabled=self._bf16, cache_enabled=False):
            loss = self._wrapped(images, truths, seen, done)
            total = loss + self._extra_loss(images) if self._extra_loss else loss
        total.backward()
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
