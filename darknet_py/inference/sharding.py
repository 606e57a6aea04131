"""Shares a list of images among processes: one for each GPU of `-gpus`, or those that torchrun started.

The main process does the whole job, as it would alone. The others only run the network on every Nth image, and send
the results back. So there is one writer, the order is that of the list, and only the images and the model must be
readable on every machine.
"""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from ..backends.devices import has_cuda
from ..errors import DarknetError, OnError, warn
from .links import Link, TorchLink, joined_torchrun, spawned, torchrun_size

if TYPE_CHECKING:
    from .predictor import Predictor

Result = TypeVar("Result")
_RESULTS_PER_MESSAGE = 16


class _Share(NamedTuple):
    """What the main process asks of a worker."""

    make_predictor: Callable[..., "Predictor[Any]"]
    paths: Sequence[str]
    gpus: Sequence[int]
    device: Any


class Workers:
    """The main process's helpers, as a context manager. Without `gpus` or torchrun there are none, at no cost.

    `device` is what the user asked for; the attribute of that name is what the main process should use.
    With `torchrun`, the processes that it started are used, if any. Each of those must call `serve_torchrun`.
    """

    def __init__(self, gpus: Sequence[int] | None = None, device: Any = None, torchrun: bool = False) -> None:
        self._torchrun = torchrun and torchrun_size() > 1
        if gpus and device is None and not has_cuda():
            warn(f"-gpus {','.join(map(str, gpus))} has no effect here: there is no GPU, so the CPU is used.")
            gpus = None
        self._gpus, self._asked_device = gpus or (), device
        self.device = _device_of(0, self._gpus, device) if gpus or self._torchrun else device
        self._links: list[Link] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._torchrun:
                stack.enter_context(joined_torchrun())
                self._links = [TorchLink(rank) for rank in range(1, torchrun_size())]
                stack.push(self._dismiss)
            else:
                self._links = [stack.enter_context(spawned(_serve, rank)) for rank in range(1, len(self._gpus))]
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)

    def __len__(self) -> int:
        return len(self._links)

    def stream_files(
        self,
        predictor: "Predictor[Result]",
        make_predictor: Callable[..., "Predictor[Result]"],
        paths: Sequence[str],
        on_error: OnError,
    ) -> Iterator[tuple[int, Result]]:
        """Each image's index and result, in order. An unreadable one goes to `on_error` and is skipped.

        Each worker calls `make_predictor(device=...)` for its own copy of `predictor`, so it must be picklable.
        """
        size = len(self._links) + 1
        streams = [_outcomes(predictor, paths[::size])]
        for rank, link in enumerate(self._links, 1):
            with _noticing_end_of(rank):
                link.send(_Share(make_predictor, paths[rank::size], self._gpus, self._asked_device))
            streams.append(_received(link, rank))
        for index in range(len(paths)):
            outcome = next(streams[index % size])
            if isinstance(outcome, DarknetError):
                on_error(outcome)
            else:
                yield index, outcome

    def _dismiss(self, error_type: object, *_: object) -> None:
        if error_type is None:  # after an error they may be sending, and learn of it when this process ends
            for link in self._links:
                link.send(None)


def is_torchrun_worker() -> bool:
    return torchrun_size() > 1 and os.environ["RANK"] != "0"


def serve_torchrun() -> int:
    """All that a process other than the main one does under torchrun. Returns its exit status."""
    with joined_torchrun():
        _serve(TorchLink(0), int(os.environ["LOCAL_RANK"]))
    return 0


def _serve(main: Link, local_rank: int) -> None:
    """Sends lists of outcomes with the warnings that came up, or the error that ends this worker's share."""
    with suppress(EOFError, OSError), warnings.catch_warnings(record=True) as caught:
        while share := main.recv():
            try:
                predictor = share.make_predictor(device=_device_of(local_rank, share.gpus, share.device))
                caught.clear()  # the main process has said the same of the model
                outcomes = _outcomes(predictor, share.paths)
                while some := list(islice(outcomes, _RESULTS_PER_MESSAGE)):
                    main.send((some, [str(caught.pop(0).message) for _ in range(len(caught))]))
            except DarknetError as error:
                main.send(error)


def _received(link: Link, rank: int) -> Iterator[Any]:
    while True:
        with _noticing_end_of(rank):
            message = link.recv()
        if isinstance(message, DarknetError):
            raise DarknetError(f"In process {rank}: {message}")
        outcomes, remarks = message
        for remark in remarks:
            warn(remark)
        yield from outcomes


def _outcomes(predictor: "Predictor[Result]", paths: Sequence[str]) -> Iterator[Result | DarknetError]:
    """Exactly one for each path."""
    errors: deque[DarknetError] = deque()
    done = 0
    for index, _, result in predictor.stream_files(paths, errors.append):
        yield from (errors.popleft() for _ in range(done, index))
        yield result
        done = index + 1
    yield from errors


@contextmanager
def _noticing_end_of(rank: int) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise DarknetError(f"Process {rank} has ended early. See its message, or whether memory ran out.") from error


def _device_of(local_rank: int, gpus: Sequence[int], asked: Any) -> Any:
    if str(asked) == "cpu" or (asked is None and not has_cuda()):
        return asked
    if gpus and local_rank >= len(gpus):
        raise DarknetError(f"-gpus names {len(gpus)}, but this machine runs more processes. Name a GPU for each.")
    if gpus:
        return f"cuda:{gpus[local_rank]}"
    return f"cuda:{local_rank}" if str(asked) in ("None", "cuda") else asked
