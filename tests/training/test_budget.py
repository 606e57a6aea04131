"""--epochs, --minutes, --patience and --freeze, and watching a run."""

import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch

import darknet_py
from darknet_py.cfg.graph import read_graph
from darknet_py.training import budget, saver, session
from darknet_py.training.checkpoints import read_state
from darknet_py.training.schedule import learning_rate
from darknet_py.training.validation import Validation

from ..support import ROOT, conv, net, write_cfg, write_model
from ..training_project import floats, training_cfg
from .test_resuming import LAST, before_iteration

LONG = {"max_batches": 1000, "burn_in": 100, "policy": "steps", "steps": [800, 900], "scales": [0.1, 0.1]}


def rates(graph):
    options = graph.training
    return np.array([learning_rate(options, each, None) for each in range(1, options.max_batches + 1)])


def run(**options):
    return darknet_py.train("shapes.data", "net.cfg", **{"seed": 1, "device": "cpu", "quiet": True} | options)


@pytest.mark.parametrize(
    "keys",
    [
        LONG,
        {"policy": "step", "step": 300, "scale": 0.3},
        {"policy": "exp", "gamma": 0.995},
        {"policy": "sigmoid", "gamma": 0.02, "step": 500},
        {"policy": "poly", "power": 2},
        {"policy": "sgdr"},
    ],
    ids=lambda keys: keys["policy"],
)
def test_a_stretched_schedule_keeps_its_shape(keys, tmp_path):
    graph = read_graph(write_cfg(tmp_path, net(**{"max_batches": 1000, "burn_in": 100} | keys) + conv(1)))
    np.testing.assert_allclose(rates(budget.stretched(graph, 100)), rates(graph)[9::10], rtol=1e-6)
    np.testing.assert_allclose(rates(budget.stretched(graph, 3000))[2::3], rates(graph), rtol=1e-6)


@pytest.mark.parametrize("keys", [{}, LONG | {"max_batches": 500}, LONG | {"max_batches": 50}], ids=str)
def test_the_rate_has_risen_and_fallen_by_the_end_whatever_the_cfg(keys, tmp_path):
    found = rates(budget.stretched(read_graph(write_cfg(tmp_path, net(learning_rate=1, **keys) + conv(1))), 200))
    assert found.max() == 1 and found[-1] == pytest.approx(0.01)


def test_an_official_cfg_keeps_a_warm_up():
    options = budget.stretched(read_graph(ROOT / "cfgs/yolov4-tiny.cfg"), 500).training
    assert (options.burn_in, options.steps) == (50, (400, 450))


@pytest.mark.parametrize(
    "written, iterations, used",
    [
        ((0.1, 1.1), 500, (0.1, 1.1)),
        ((0.1, 1.1), 1000, (0.1, 1.1)),
        ((0.1, 1.1), 2000, (0.2, 1.2)),
        ((0.1, 1.1), 9000, (0.3, 1.5)),
        ((0, 1), 9000, (0, 1)),
        ((0.4, 2), 9000, (0.4, 2)),
        ((0.3, 0.8), 9000, (0.3, 0.8)),
    ],
)
def test_only_a_longer_run_augments_more(written, iterations, used):
    graph = read_graph(ROOT / "cfgs/yolov4-tiny.cfg").with_net_keys(max_batches=1000)
    graph = graph.with_keys(graph.heads[-1], jitter=written[0], resize=written[1])
    options = budget.stretched(graph, iterations).heads[-1].train_options
    assert (options.jitter, options.resize) == pytest.approx(used)


def test_a_run_says_when_it_augments_more(train):
    assert "augments more" not in train("--epochs", 1, max_batches=2)
    assert "augments more: jitter=0.3, resize=1\n" in train("--epochs", 4, max_batches=2)


def test_epochs(train):
    log = train("--epochs", 20, "-map", **LONG)
    history = np.genfromtxt("backup/net_history.csv", delimiter=",", names=True)
    assert "30 iterations of 4 images in 2 parts (20.0 epochs)" in log and "warning" not in log
    assert history["rate"][[2, -1]] == pytest.approx([1e-3, 1e-5])
    assert history["iteration"][~np.isnan(history["map"])].tolist() == [3, 10, 20, 30]


@pytest.mark.parametrize("again", [["--minutes", 1], []])
def test_a_run_in_minutes_resumes_exactly_though_the_machine_has_changed_speed(again, train, monkeypatch):
    monkeypatch.setattr(budget, "_LONGEST_TRIAL", 0)
    measure = budget._seconds_per_iteration

    def with_pace(seconds):
        monkeypatch.setattr(budget, "_seconds_per_iteration", lambda *arguments: measure(*arguments) and seconds)
        monkeypatch.setattr(budget, "time", type("Clock", (), {"monotonic": count(step=0.01).__next__}))

    with_pace(5)
    assert "11 iterations" in train("--seed", 1, "--minutes", 1, **LONG)
    unbroken = floats()
    with monkeypatch.context() as patch:
        before_iteration(4, lambda _: signal.raise_signal(signal.SIGINT), patch)
        train("--seed", 1, "--minutes", 1, fails=True, **LONG)
    with_pace(1)
    train(LAST, *again, **LONG)
    assert (floats() == unbroken).all()
    assert "nothing to do" in train(LAST, *again, fails=True, **LONG)
    train("--seed", 1, "--epochs", 7.3, **LONG)  # also 11 iterations, but with no trial before them
    assert (floats() == unbroken).all()


def test_more_minutes_lengthen_a_run(train, monkeypatch):
    monkeypatch.setattr(budget, "_seconds_per_iteration", lambda *_: 20)
    train("--minutes", 1, **LONG)
    train(LAST, "--minutes", 3, **LONG)
    assert read_state(LAST).budget == (read_state(LAST).iteration, 3) and read_state(LAST).iteration > 4


@pytest.mark.parametrize(
    "words, message",
    [
        (["--minutes", 1, "--epochs", 2], "Give only one"),
        (["--epochs", 2, "--max-batches", 2], "Give only one"),
        (["--minutes", "nan"], "above 0"),
        (["--patience", 0], "above 0"),
        (["--freeze", 4], "leaves nothing to train"),
    ],
)
def test_mistakes(words, message, train):
    assert message in train(*words, fails=True)


def test_a_run_that_ends_in_its_burn_in_says_so(train):
    assert "ends after 2 iterations, inside its burn_in of 100" in train("--max-batches", 2, **LONG)


def test_patience(data, monkeypatch):
    write_cfg(Path(), training_cfg(max_batches=100))
    scores = {10: 0.2, 20: 0.5, 30: 0.4, 40: 0.5, 50: 0.9}
    validation = Validation("", 3, 4, lambda network: scores[network.header.seen // 4])
    monkeypatch.setattr(session, "read_validation", lambda *_: validation)
    result = run(patience=12)  # 18 iterations
    assert result.finished and result.history[-1].iteration == 40 and result.best_score == 0.5
    assert result.weights.name == "net_final.weights" and result.weights.exists()


@pytest.mark.parametrize("dialect", ["pjreddie", "alexeyab"])
def test_frozen_layers_stay_as_they_are(dialect, train):
    before = darknet_py.load(*write_model(Path(), training_cfg())).state_dict()
    assert "warning" not in train("net.weights", "--freeze", 2, "--dialect", dialect, adam=1)
    after = darknet_py.load("net.cfg", "backup/net_final.weights").state_dict()
    assert all(torch.equal(before[name], after[name]) == (int(name.split(".")[1]) <= 2) for name in before)
    assert "would keep their random weights" in train("--freeze", 2)


def test_after_ctrl_c_there_is_a_best_file_and_it_is_this_runs(train, monkeypatch):
    with monkeypatch.context() as patch:
        before_iteration(2, lambda _: signal.raise_signal(signal.SIGINT), patch)
        train("-map", fails=True)
    assert (floats("backup/net_best.weights") == floats(LAST)).all()
    assert not np.isnan(np.genfromtxt("backup/net_history.csv", delimiter=",", names=True)["map"][-1])
    assert "earlier run" not in train(LAST, "-map")


def test_the_history_grows_between_checkpoints(data, monkeypatch):
    monkeypatch.setattr(saver, "_SECONDS_BETWEEN_ROWS", -1)
    write_cfg(Path(), training_cfg())
    rows = []
    run(callback=lambda _: rows.append(len(Path("backup/net_history.csv").read_bytes().splitlines()) - 1))
    assert rows == [1, 2, 3, 4, 5, 6]


def test_tensorboard_reads_the_curves_of_a_resumed_run(data):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    write_cfg(Path(), training_cfg())
    run(tensorboard=True, callback=lambda record: record.iteration < 2)
    result = run(weights=LAST, tensorboard=True, map=True)
    curves = events.EventAccumulator("backup/net_tensorboard/seed_1").Reload()
    assert [each.value for each in curves.Scalars("loss")] == pytest.approx([each.loss for each in result.history])
    assert [each.step for each in curves.Scalars("map")] == [6]
