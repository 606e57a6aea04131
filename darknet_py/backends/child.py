"""Calls a function in a new Python process, so that its crashes, memory and global settings never touch the caller.

multiprocessing would do, but it imports the user's script again, which then needs `if __name__ == "__main__"`.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ..errors import DarknetError, DarknetWarning, is_out_of_memory, warn

Result = TypeVar("Result")
TIME_LIMIT = 1800  # seconds
_NICENESS = 5  # of a child that runs beside the caller's own work


class ChildFailed(Exception):
    """The function raised, or its process crashed."""

    def __init__(self, reason: str, is_passing: bool = False) -> None:
        super().__init__(reason)
        self.is_passing = is_passing  # whether another try could succeed, as after a shortage of memory


def can_start() -> bool:
    """In a frozen or embedding program, sys.executable is that program and not Python."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith("python")


def run_in_child(function: Callable[..., Result], *arguments: Any) -> Result:
    """The function must be importable, and its arguments and result picklable."""
    return Child().run(function, *arguments)


class Child:
    """One call in a child process, which another thread can stop."""

    def __init__(self, in_background: bool = False, shows_progress: bool = False) -> None:
        self._in_background, self._shows_progress = in_background, shows_progress
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """A DarknetError or DarknetWarning comes through as itself. Any other failure raises ChildFailed."""
        if can_start():
            outcome, warned = self._call_in_child(function, arguments)
            for message in warned:
                warn(message)
        else:
            outcome = _outcome(function, arguments)
        if isinstance(outcome, DarknetError | ChildFailed):
            raise outcome
        result: Result = outcome
        return result

    def stop(self) -> None:
        self._is_stopped = True
        if (process := self._process) and process.poll() is None:
            _kill_with_descendants(process.pid)

    def _call_in_child(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        folder = Path(tempfile.mkdtemp(prefix="darknet_py-"))
        try:
            with open(folder / "call", "wb") as file:
                pickle.dump((function, arguments), file, pickle.HIGHEST_PROTOCOL)
            status = self._start_and_wait(folder)
            if (folder / "outcome").exists():
                return pickle.loads((folder / "outcome").read_bytes())
            last_words = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            how = signal.strsignal(-status) if status < 0 else f"status {status}"
            was_killed = self._is_stopped or -status in (signal.SIGTERM, getattr(signal, "SIGKILL", None))
            raise ChildFailed(f"its process ended early ({how}). {last_words}".strip(), was_killed)
        finally:
            self.stop()
            shutil.rmtree(folder, ignore_errors=True)

    def _start_and_wait(self, folder: Path) -> int:
        package_home = str(Path(__file__).parents[2])
        settings = {"PYTHONPATH": os.pathsep.join([package_home, *filter(None, map(str, sys.path))])}
        settings["TMPDIR"] = str(folder)  # so that a killed child leaves nothing behind
        if self._in_background:
            settings["OMP_NUM_THREADS"] = "1"
        niceness = _NICENESS if self._in_background else 0
        with open(folder / "log", "wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()}, {niceness})", folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=None if self._shows_progress else log,
                env=os.environ | settings,
                process_group=None if sys.platform == "win32" else 0,  # Ctrl-C is for the caller to handle
            )
        if self._is_stopped:  # while it was starting
            self.stop()
        try:
            return self._process.wait(TIME_LIMIT)
        except subprocess.TimeoutExpired:
            raise ChildFailed(f"it took over {TIME_LIMIT // 60} minutes", is_passing=True) from None


def serve(parent: int, niceness: int) -> None:
    """The child's main function."""
    folder = Path(sys.argv[1])
    if hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=_end_with, args=(parent, folder), daemon=True).start()
    with open(folder / "call", "rb") as file:
        function, arguments = pickle.load(file)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DarknetWarning)
        outcome = _outcome(function, arguments)
    warned = [str(warning.message) for warning in caught if warning.category is DarknetWarning]
    (folder / "part").write_bytes(pickle.dumps((outcome, warned)))
    (folder / "part").rename(folder / "outcome")
    _kill_with_descendants(os.getpid())  # quicker than unloading the libraries, and it ends any compilers


def _outcome(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except DarknetError as error:
        return DarknetError(str(error))
    except Exception as error:  # each library has its own kinds, and not all of them can be pickled
        return ChildFailed(str(error) or type(error).__name__, is_out_of_memory(error) or isinstance(error, OSError))


def _end_with(parent: int, folder: Path) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    shutil.rmtree(folder, ignore_errors=True)
    _kill_with_descendants(os.getpid())


def _kill_with_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                each.kill()
