import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from darknet_py.training.distributed import STORE_VARIABLE

from ..support import write_model
from ..training_project import floats, training_cfg


def two_processes(*launcher, words=()):
    command = [
        sys.executable,
        *launcher,
        "-m",
        "darknet_py",
        "train",
        "shapes.data",
        "net.cfg",
        "net.weights",
        "--seed",
        "1",
        "--device",
        "cpu",
    ]
    return subprocess.run(
        [*command, *words], capture_output=True, text=True, timeout=120, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )


def torchrun():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return two_processes(
        "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    )


@pytest.mark.parametrize(
    "launch, keys",
    [
        (torchrun, {"batch": 8, "subdivisions": 4}),
        (lambda: two_processes(words=["-gpus", "0,1", "-map"]), {"subdivisions": 1, "dropout": 0}),
        (lambda: two_processes(words=["-gpus", "0,1"]), {"flip": 1, "second": {"stopbackward": 1}}),
    ],
    ids=["whole minibatches", "split minibatches", "frozen layers"],
)
def test_two_processes_give_one_processs_weights(launch, keys, train):
    write_model(Path(), training_cfg(**keys))
    train("net.weights", "--seed", 1, **keys)
    alone, start = floats(), floats("net.weights")
    run = launch()
    assert run.returncode == 0 and run.stdout.count("avg loss") == 6 and "2 x cpu" in run.stderr, run.stderr
    assert np.linalg.norm(floats() - alone) <= 1e-4 * np.linalg.norm(alone - start)


def test_a_batch_that_cannot_be_shared_is_one_message(data):
    write_model(Path(), training_cfg(batch=3, subdivisions=1))
    run = two_processes(words=["-gpus", "0,1"])
    assert run.returncode == 1 and run.stderr.count("2 processes must divide") == 1 and "Traceback" not in run.stderr


def test_no_gloo_thread_outlives_training(data):
    """One that does can abort the process as Python shuts down."""
    write_model(Path(), training_cfg())
    script = """
import pathlib
from darknet_py.cli.main import main
assert main(["train", "shapes.data", "net.cfg", "--device", "cpu"]) == 0
assert not any("gloo" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm"))
"""
    shared = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        STORE_VARIABLE: str(Path("a store").absolute()),
    }
    workers = [subprocess.Popen([sys.executable, "-c", script], env=shared | {"RANK": rank}) for rank in "01"]
    assert [worker.wait(120) for worker in workers] == [0, 0]
