"""One iteration after another: batches in, updated weights out. It writes no files."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from ..cfg.header import Header
from ..data.augmentation import Augmenter
from ..data.cache import PictureCache
from ..data.classified import ClassifiedPictures
from ..data.cropping import Cropper
from ..data.dataset import Dataset
from ..deltas.loss import DarknetLoss
from ..engine.fused import is_opted_in
from ..errors import DarknetError, is_out_of_memory
from ..nn.network import Network
from ..prefetch import map_ahead
from .history import Record
from .memory import MemoryPlan
from .optimizer import Optimizer, frozen_layers
from .pool import PixelPool
from .render import render
from .render_crops import render_crops
from .replay import PassReplayer
from .schedule import ClassifierSizes, Sizes, learning_rate
from .team import Team

# Each kind of random draw has its own stream, named with the seed and the iteration.
_SAMPLES, _RATE, _DROPOUT = range(3)


class Trainer:
    def __init__(
        self,
        network: Network,
        dataset: Dataset | ClassifiedPictures,
        team: Team,
        seed: int,
        bf16: bool = False,
        cache_bytes: int | None = None,
    ) -> None:
        graph = network.graph
        self.network = network.to(team.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for layer in frozen_layers(network):
            layer.eval().requires_grad_(False)
        self.loss = DarknetLoss(network)
        self.optimizer = Optimizer(network)
        self.wants_to_stop = False  # set at any time; all processes agree on `stopping` by the iteration's end
        self.stopping = False
        self._options, self._team, self._seed, self._bf16 = graph.training, team, seed, bf16
        self._sizes = (ClassifierSizes if graph.is_classifier else Sizes)(graph, seed)
        self._passes = team.passes(self._options)
        self._memory = MemoryPlan(graph, self._sizes.largest, team.device, len(self._passes[0]), 2 if bf16 else 4)
        self._memory.check()
        budget = self._memory.cache_bytes() // team.size if cache_bytes is None else cache_bytes
        self.pictures = PictureCache(dataset, graph.input.channels, budget)
        self._augmenter = (Cropper if graph.is_classifier else Augmenter)(graph, self.pictures)
        self._require_statistics()
        self._wrapped = team.wrap(self.loss)
        self._pool = PixelPool(team.device, self._memory.pool_bytes(), self.pictures.keeps)
        replays = is_opted_in(team.device) and team.size == 1
        self._replayer = PassReplayer(network.parameters(), team.device) if replays else None

    def run(self, done: int, average_loss: float = math.nan) -> Iterator[Record]:
        """The iterations after `done`, up to max_batches."""
        iterations = range(done + 1, self._options.last_iteration + 1)
        wanted = ((iteration, place) for iteration in iterations for places in self._passes for place in places)
        samples = map_ahead(self._sample, wanted, ahead=sum(map(len, self._passes)))
        for iteration in iterations:
            started = time.perf_counter()
            try:
                loss, *statistics = self._accumulate(iteration, samples)
                if not math.isfinite(loss):
                    raise self.divergence(iteration)
                rate = learning_rate(self._options, iteration, np.random.default_rng([self._seed, iteration, _RATE]))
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

    def _sample(self, which: tuple[int, int]) -> Any:
        iteration, place = which
        return self._augmenter.sample(
            self._sizes.at(iteration), np.random.default_rng([self._seed, iteration, _SAMPLES, place])
        )

    def _render(self, samples: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
        graph, device = self.network.graph, self._team.device
        if graph.is_classifier:
            return render_crops(samples, graph.input.channels, device)
        return render(samples, graph.input.channels, graph.dialect.crops_to_augment, device, self._pool)

    def _accumulate(self, iteration: int, samples: Iterator[Any]) -> list[float]:
        """Sum the gradients of this process's passes. Returns the batch's loss, IoU, objectness and recall."""
        device, minibatch = self._team.device, self._options.minibatch
        sums = torch.zeros(6, device=device)
        with self._team.merging_statistics(self.loss):
            for places in self._passes:
                images, truths = self._render(list(islice(samples, len(places))))
                torch.manual_seed(
                    int(np.random.default_rng([self._seed, iteration, _DROPOUT, places[0]]).integers(2**62))
                )
                seen = self.network.header.seen + (places[0] // minibatch + 1) * minibatch
                run = partial(self._pass, seen=seen, done=iteration - 1)
                with self._team.sharing_gradients(self._wrapped, now=places is self._passes[-1]):
                    if self._replayer and (phase := self.loss.phase(seen, iteration - 1)):
                        sums[:5] += self._replayer(run, images, truths, phase)
                    else:
                        sums[:5] += run(images, truths)
        sums[5] = self.wants_to_stop
        batch_loss, *weighted, assigned, stop_votes = self._team.total(sums).tolist()
        self.stopping = stop_votes > 0
        return [batch_loss, *(value / max(1, assigned) if self.loss.statistics else math.nan for value in weighted)]

    def _pass(self, images: torch.Tensor, truths: torch.Tensor, seen: int, done: int) -> torch.Tensor:
        """Its share of the loss; the sums of IoU, objectness and recall; and how many boxes those are over."""
        with torch.autocast(self._team.device.type, torch.bfloat16, enabled=self._bf16, cache_enabled=False):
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
