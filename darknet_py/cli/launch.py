"""Starts one process for each GPU of this machine."""

import os
import signal
import tempfile
from collections.abc import Callable
from multiprocessing import connection, get_context
from pathlib import Path
from typing import Any

import torch

from ..errors import DarknetError
from ..training.distributed import RENDEZVOUS_VARIABLE
from .common import reporting_warnings

_GRACE_SECONDS = 60
_LONGEST_MESSAGE = 4000  # so that it fits the pipe before anyone reads


def launch(work: Callable[[Any], int], argument: Any, count: int) -> int:
    """Returns the first failing process's status, or raises its error."""
    context = get_context("spawn")
    errors = context.SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        shared = {"WORLD_SIZE": str(count), RENDEZVOUS_VARIABLE: Path(folder, "store").as_uri()}
        environments = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)]
        workers = [context.Process(target=_work, args=(work, argument, each, errors)) for each in environments]
        for worker in workers:
            worker.start()

        def pass_on(number: int, _: object) -> None:
            for worker in workers:
                if worker.pid and worker.is_alive():
                    os.kill(worker.pid, number)

        previous = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            running, leader = list(workers), workers[0]
            while running:
                ended = connection.wait([worker.sentinel for worker in running])
                for worker in [worker for worker in running if worker.sentinel in ended]:
                    worker.join()
                    running.remove(worker)
                    if worker.exitcode:  # the others would wait for it for ever, but the leader may still be saving
                        leader.join(_GRACE_SECONDS)
                        for other in running:
                            other.kill()
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
    if not errors.empty():
        raise DarknetError(errors.get())
    return next((abs(worker.exitcode) for worker in workers if worker.exitcode), 0)


def _work(work: Callable[[Any], int], argument: Any, environment: dict[str, str], errors: Any) -> None:
    os.environ.update(environment)
    torch.set_num_threads(max(1, torch.get_num_threads() // int(environment["WORLD_SIZE"])))
    try:
        with reporting_warnings():
            raise SystemExit(work(argument))
    except DarknetError as error:
        errors.put(str(error)[:_LONGEST_MESSAGE])
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
