"""Starts one process for each GPU of this machine. The caller's process only listens to them.

They send it their progress, notes, warnings, records and results. So the caller's stdout, logging and callback work as
they do with one process.
"""

import io
import logging
import math
import os
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from ..errors import DarknetError, warn
from .config import TrainConfig
from .distributed import STORE_VARIABLE
from .job import Job
from .progress import wants_bar
from .session import TrainingRun, run_session
from .stopping import StopRequest

_GRACE_SECONDS = 60
_POLL_SECONDS = 0.1
_notes = logging.getLogger(__name__)


def launch(job: Job) -> TrainingRun:
    config = job.config
    workers_job = replace(job, config=replace(config, callback=None, quiet=config.quiet or sys.stdout is None))
    context, stop, count = get_context("spawn"), StopRequest(), len(config.gpus or ())
    workers: dict[Any, BaseProcess] = {}  # by our end of the pipe to each, in order of rank
    with tempfile.TemporaryDirectory() as folder, stop.catching_signals(second_interrupts=False):
        try:
            for rank in range(count):
                environment = {"WORLD_SIZE": count, "RANK": rank, "LOCAL_RANK": rank, STORE_VARIABLE: f"{folder}/store"}
                ours, theirs = context.Pipe()
                arguments = workers_job, environment, theirs, wants_bar()
                worker: BaseProcess = context.Process(target=_work, args=arguments)
                worker.start()
                workers[ours] = worker
                theirs.close()
            run = _listen(workers, config, stop)
        finally:
            for worker in workers.values():
                worker.kill()
                worker.join()
    return replace(run, signal=stop.signal or run.signal)


def _listen(workers: dict[Any, BaseProcess], config: TrainConfig, stop: StopRequest) -> TrainingRun:
    """Until all have ended. Returns the main process's result, or raises the first error."""
    running, main, result = list(workers), next(iter(workers)), None
    errors: list[Exception] = []
    deadline, has_told = math.inf, False
    # After one has failed, the main process gets time to save. The others would wait for the failed one for ever.
    while running and time.monotonic() < deadline and not (errors and main not in running):
        if stop.is_asked() and not has_told:
            with suppress(OSError):
                main.send("stop")  # not a signal, which on Windows would end it before it has saved
            has_told = True
        pipe: Any
        for pipe in wait(running, _POLL_SECONDS):
            try:
                kind, content = pipe.recv()
            except (EOFError, ConnectionError):
                running.remove(pipe)
                workers[pipe].join()
                if status := workers[pipe].exitcode:
                    errors.append(DarknetError(f"One of the training processes ended with status {status}."))
                    deadline = time.monotonic() + _GRACE_SECONDS
                continue
            if kind == "error":
                errors.insert(0, DarknetError(content))
            elif kind == "result":
                result = content if pipe is main else result
            else:
                try:
                    _tell_caller(kind, content, config, stop)
                except Exception as error:  # from the caller's callback or stdout; it is raised once the run has saved
                    errors.append(error)
                    stop.ask()
    if errors:
        raise errors[0]
    assert isinstance(result, TrainingRun)
    return result


def _tell_caller(kind: str, content: Any, config: TrainConfig, stop: StopRequest) -> None:
    if kind == "note":
        with suppress(OSError):  # the terminal may be gone
            _notes.info(content)
    elif kind == "output":
        print(content, end="", flush=True)
    elif kind == "warning":
        warn(content)
    elif config.callback and not stop.is_asked() and config.callback(content) is False:
        stop.ask()


class _OutputSender(io.TextIOBase):
    def __init__(self, send: Callable[[object], None], is_terminal: bool) -> None:
        self._send, self._is_terminal = send, is_terminal

    def write(self, text: str) -> int:
        self._send(text)
        return len(text)

    def isatty(self) -> bool:
        return self._is_terminal


class _NoteSender(logging.Handler):
    def __init__(self, send: Callable[[object], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(record.getMessage())


def _work(job: Job, environment: dict[str, object], pipe: Connection, is_terminal: bool) -> None:
    config = job.config
    lock = threading.Lock()  # the threads that read images may warn too

    def send(kind: str, content: object) -> None:
        with lock, suppress(ConnectionError):
            pipe.send((kind, content))

    os.environ.update({name: str(value) for name, value in environment.items()})
    torch.set_num_threads(max(1, torch.get_num_threads() // len(config.gpus or ())))
    sys.stdout = _OutputSender(partial(send, "output"), is_terminal)
    notes = logging.getLogger("darknet_py")
    notes.handlers, notes.propagate = [_NoteSender(partial(send, "note"))], False
    notes.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: send("warning", str(message))
    job = replace(job, config=replace(config, callback=partial(send, "record")))
    try:
        # The pipe has something to read if the caller asks to stop, and also if the caller has died.
        send("result", run_session(job, StopRequest(pipe.poll)))
    except DarknetError as error:
        send("error", str(error))
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
