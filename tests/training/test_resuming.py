"""Nothing is lost: interruptions, kills, full disks and divergence."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from darknet_py.training import checkpoints, trainer

from ..support import write_cfg
from ..training_project import floats, training_cfg

LAST = "backup/net_last.weights"
TRAIN = ["train", "shapes.data", "net.cfg", "--seed", "1", "--device", "cpu"]


def before_iteration(number, action, monkeypatch):
    accumulate = trainer.Trainer._accumulate

    def act(self, iteration, samples):
        if iteration == number:
            action(self)
        return accumulate(self, iteration, samples)

    monkeypatch.setattr(trainer.Trainer, "_accumulate", act)


def history_without_times():
    return np.delete(np.genfromtxt("backup/net_history.csv", delimiter=",", skip_header=1), 4, axis=1)


@pytest.mark.parametrize(
    "number, keys",
    [
        (signal.SIGINT, {"mosaic": 1, "gaussian_noise": 5, "burn_in": 5}),
        (signal.SIGTERM, {"adam": 1, "policy": "random"}),
        (signal.SIGINT, {"ema_alpha": 0.9, "head": {"random": 1}}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(number, keys, train, monkeypatch):
    train("--seed", 1, **keys)
    unbroken, history = floats(), history_without_times()
    with monkeypatch.context() as patch:
        before_iteration(4, lambda _: signal.raise_signal(number), patch)
        assert "To resume" in train("--seed", 1, fails=True, **keys)
    Path(LAST).rename("backup/renamed.weights")
    assert "after iteration 4, with its momentum" in train("backup/renamed.weights", **keys)
    assert (floats() == unbroken).all()
    np.testing.assert_array_equal(history_without_times(), history)


def test_going_back_to_an_older_checkpoint_keeps_the_later_ones(train, data):
    data.write_text(data.read_text() + "saveweights=2\n")
    train()
    finished = floats()
    train("backup/net_2.weights", learning_rate=0.01)
    assert all(
        (floats(f"backup/net_earlier_1/net_{label}.weights") == finished).all() for label in ("last", "6", "final")
    )


def test_a_checkpoint_of_format_1_resumes(train):
    """The stored files must never be made again: they stand for the ones that users have."""
    stored = Path(__file__).with_name("format_1")
    state = checkpoints.read_state(stored / "net_last.weights")
    assert (state.seed, state.iteration, state.history.shape, len(state.optimizer)) == (1, 3, (3, 9), 11)
    assert "after iteration 3, with its momentum" in train(stored / "net_last.weights")
    assert history_without_times()[:, 0].tolist() == [1, 2, 3, 4, 5, 6]


def test_bare_weights_resume_as_in_darknet(train):
    train("--max-batches", 3)
    for side in Path("backup").glob("*.state"):
        side.unlink()
    assert "after iteration 3, without momentum" in train(LAST)
    assert history_without_times()[:, 0].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_worse_map_after_resuming_leaves_the_best(train, monkeypatch):
    for words, precision in (([], 0.9), ([LAST, "--max-batches", 8], 0.2)):
        monkeypatch.setattr(
            "darknet_py.metrics.average_precision.Evaluation.average_precisions", lambda _, p=precision: np.array([p])
        )
        train(*words, "-map")
    assert checkpoints.read_state("backup/net_best.weights").iteration == 6


@pytest.mark.parametrize("replacements", [2, 3, 4])
def test_a_kill_during_a_save(replacements, train, data):
    """The first save is whole. In the second, the process dies as the n-th file is about to take its name."""
    train("--seed", 1)
    unbroken = floats()
    data.write_text(data.read_text() + "savelast=2\n")
    script = f"""
import os, pathlib, sys
from darknet_py.cli.main import main
replace, calls = pathlib.Path.replace, []
def dying(self, target):
    calls.extend([target] * ("net_last" in target.name or len(calls) == 4))
    if len(calls) > {replacements}:
        os.kill(os.getpid(), 9)
    return replace(self, target)
pathlib.Path.replace = dying
main({TRAIN})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == -signal.SIGKILL
    assert f"after iteration {4 if replacements == 4 else 2}, with its momentum" in train(LAST)
    assert (floats() == unbroken).all()


@pytest.mark.parametrize("survives", [0, 1])
def test_a_full_disk(survives, train, data, monkeypatch):
    data.write_text(data.read_text() + "savelast=2\n")
    outcomes = iter([None] * survives)

    def full(_):
        if next(outcomes, "full"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        before_iteration(4, lambda _: patch.setattr(os, "fsync", full), patch)
        assert "No space left on device" in train(fails=True)
    assert not list(Path("backup").glob(".*"))
    assert "after iteration 2, with its momentum" in train(LAST)


@pytest.mark.parametrize(
    "spoil", [lambda layer: layer.bias.data.fill_(np.nan), lambda layer: layer.rolling_variance.fill_(np.inf)]
)
def test_divergence_never_overwrites_a_checkpoint(spoil, train, data, monkeypatch):
    data.write_text(data.read_text() + "savelast=2\n")
    before_iteration(4, lambda self: spoil(self.network.layers[0]), monkeypatch)
    assert "diverged at iteration 4" in train(fails=True)
    assert np.isfinite(floats(LAST)).all() and checkpoints.read_state(LAST).iteration == 2


def test_side_files_that_cannot_be_used(train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 2)
        train("--max-batches", 2)
    assert "a later darknet_py" in train(LAST, fails=True)
    for side in Path("backup").glob("*.state"):
        with side.open("wb") as file:
            np.savez(file, version=np.array([print], object))
    assert "damaged. Move it away" in train(LAST, fails=True)


@pytest.mark.parametrize("words, closes_pipe", [([], False), (["-gpus", "0,1"], False), ([], True)])
def test_sigterm_from_outside_or_a_closed_pipe_saves(words, closes_pipe, data):
    write_cfg(Path(), training_cfg(max_batches=100_000))
    command = [sys.executable, "-m", "darknet_py", *TRAIN, *words]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ) as process:
        process.stdout.readline()
        process.stdout.close() if closes_pipe else process.terminate()
        _, err = process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM and b"Traceback" not in err
    assert checkpoints.read_state(LAST).iteration >= 1
