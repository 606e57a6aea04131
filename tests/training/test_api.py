"""darknet_py.train, as a program that imports it meets it."""

import platform
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from darknet_py import DarknetError
from darknet_py.training import api
from darknet_py.training.checkpoints import read_state

from ..support import write_cfg
from ..training_project import floats, training_cfg

LAST = Path("backup/net_last.weights")


@pytest.fixture
def run(data):
    write_cfg(Path(), training_cfg())
    return lambda weights=None, **options: api.train(
        data.name, "net.cfg", weights, **{"seed": 1, "device": "cpu"} | options
    )


def test_it_equals_the_command_and_reports_each_iteration(run, train):
    train("--seed", 1)
    seen = []
    result = run(callback=seen.append, backup="elsewhere", map=True)
    assert result.weights == Path("elsewhere/net_final.weights") and (floats(result.weights) == floats()).all()
    assert [record.iteration for record in seen] == [1, 2, 3, 4, 5, 6] and result.history[-1] == seen[-1]
    assert result.finished and result.best_weights.exists() and result.best_score == seen[-1].map
    assert Path("elsewhere/chart.png").exists()


def test_values_in_place_of_the_cfgs(run, capsys):
    result = run(
        learning_rate=0.5e-3,
        max_batches=3,
        net_keys={"policy": "steps", "steps": [2, 9], "scales": "0.1,0.1", "flip": False},
        quiet=True,
    )
    assert [record.rate for record in result.history] == pytest.approx([5e-4, 5e-5, 5e-5])
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [
        {"batch": 0},
        {"seed": -1},
        {"max_batches": 2.5},
        {"precision": "int8"},
        {"gpus": "0,1"},
        {"net_keys": {"burnin": 0}},
    ],
)
def test_impossible_options(options, run):
    with pytest.raises(DarknetError, match=next(iter(options))):
        run(**options)


def test_the_process_is_left_as_it_was(run):
    def settings():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, torch.get_rng_state().tolist(), torch.get_num_threads(), torch.backends.cudnn.benchmark

    before = settings()
    with torch.inference_mode():
        run(map=True, threads=torch.get_num_threads() + 1)
    assert settings() == before


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_freed_memory_goes_back_to_the_system_afterwards(run):
    run()
    memory = psutil.Process().memory_info
    before = memory().vms
    np.empty(4 << 30, np.uint8)
    assert memory().vms < before + (1 << 30)


def test_a_second_run_is_refused_before_torch_is_imported(run):
    def start_another(_):
        script = "import sys, darknet_py\ntry: darknet_py.train('shapes.data', 'net.cfg')\n"
        script += "finally: print('torch' in sys.modules)"
        other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert other.stdout == "False\n" and "another run is saving" in other.stderr

    assert run(max_batches=1, callback=start_another).finished


def test_off_the_main_thread(run):
    expected = floats(run().weights)
    with ThreadPoolExecutor(1) as pool:
        assert (floats(pool.submit(run).result().weights) == expected).all()


@pytest.mark.parametrize(
    "action, error",
    [(lambda: False, None), (lambda: 1 / 0, ZeroDivisionError), (lambda: signal.raise_signal(2), KeyboardInterrupt)],
)
def test_a_run_that_is_cut_short_has_saved(action, error, run):
    def callback(record):
        return action() if record.iteration == 2 else None

    if error:
        with pytest.raises(error):
            run(callback=callback)
    else:
        result = run(callback=callback)
        assert result.weights == LAST and not result.finished
    assert read_state(LAST).iteration == 2
