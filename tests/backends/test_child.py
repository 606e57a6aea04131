import os
import signal
import sys
import threading
import time

import psutil
import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.backends.child import Child, ChildFailed, run_in_child
from darknet_py.errors import fail, warn

from ..support import ROOT

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals")


def test_results_warnings_and_errors_come_back():
    assert run_in_child(os.getppid) == os.getpid()
    with pytest.warns(DarknetWarning, match="odd"):
        run_in_child(warn, "odd")
    with pytest.raises(DarknetError, match="wrong"):
        run_in_child(fail, DarknetError("wrong"))
    with pytest.raises(ChildFailed, match="invalid literal") as caught:
        run_in_child(int, "x")
    assert not caught.value.is_passing


@posix
@pytest.mark.parametrize("name, is_passing", [("SIGUSR1", False), ("SIGKILL", True)])
def test_a_crash_costs_the_caller_nothing(name, is_passing):
    """SIGKILL is how the system ends a process when memory runs out."""
    with pytest.raises(ChildFailed, match="ended early") as caught:
        run_in_child(signal.raise_signal, getattr(signal, name))
    assert caught.value.is_passing == is_passing


def test_it_can_be_stopped_and_leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    child = Child()
    threading.Timer(0.2, child.stop).start()
    with pytest.raises(ChildFailed) as caught:
        child.run(time.sleep, 600)
    assert caught.value.is_passing and not list(tmp_path.iterdir())


@posix
def test_it_ends_with_its_parent(tmp_path):
    code = "import time; from darknet_py.backends.child import run_in_child; run_in_child(time.sleep, 600)"
    parent = psutil.Popen([sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"TMPDIR": str(tmp_path)})
    while not (children := parent.children()):
        assert parent.poll() is None
        time.sleep(0.02)
    parent.kill()
    deadline = time.monotonic() + 60
    while list(tmp_path.iterdir()) and time.monotonic() < deadline:  # the last thing that the child does
        time.sleep(0.02)
    assert not list(tmp_path.iterdir()) and parent.wait() == -signal.SIGKILL
    while is_alive(children[0]) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_alive(children[0])


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
