"""How the processes of `sharding` reach each other: by a pipe to a child, or through torchrun's process group."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Protocol

_PATIENCE = timedelta(days=7)  # a worker waits while the main process lists millions of files, or runs a video


class Link(Protocol):
    """To one other process. Both methods raise EOFError or OSError if that has ended."""

    def send(self, message: Any, /) -> None: ...
    def recv(self) -> Any: ...


@contextmanager
def spawned(work: Callable[[Link, int], None], rank: int) -> Iterator[Link]:
    """A child process that runs `work(link to us, rank)` until the block ends."""
    from multiprocessing import get_context

    context = get_context("spawn")  # CUDA does not survive a fork
    ours, theirs = context.Pipe()
    child = context.Process(target=_run_child, args=(work, theirs, rank))
    child.start()
    theirs.close()  # or we would not notice the child's end
    try:
        with ours:
            yield ours
    finally:
        child.terminate()
        child.join()


def _run_child(work: Callable[[Link, int], None], parent: Link, rank: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, but is for the parent to handle
    work(parent, rank)


def torchrun_size() -> int:
    """How many processes torchrun started, or 1. Clusters also set WORLD_SIZE for jobs that it did not start."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


@contextmanager
def joined_torchrun() -> Iterator[None]:
    import torch.distributed as dist

    dist.init_process_group("gloo", timeout=_PATIENCE)  # results are NumPy arrays, so NCCL would gain nothing
    yield
    dist.destroy_process_group()  # not after an error, when it would wait for the others


class TorchLink:
    """To the process of this rank, inside `joined_torchrun`."""

    def __init__(self, rank: int) -> None:
        self._rank = rank

    def send(self, message: Any, /) -> None:
        from torch.distributed import send_object_list

        self._transfer(send_object_list, [message])

    def recv(self) -> Any:
        from torch.distributed import recv_object_list

        return self._transfer(recv_object_list, [None])

    def _transfer(self, operation: Callable[[list[Any], int], object], slot: list[Any]) -> Any:
        try:
            operation(slot, self._rank)
        except RuntimeError as error:  # gloo's way to say that the connection has closed
            raise EOFError(str(error)) from error
        return slot[0]
