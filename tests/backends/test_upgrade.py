import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import torch

from darknet_py import DarknetWarning, Detector
from darknet_py.backends import cache, upgrade
from darknet_py.backends.openvino import winograd
from darknet_py.backends.select import Runner, cpu_gains_from_bf16
from darknet_py.cfg.graph import read_graph
from darknet_py.export import tracing
from darknet_py.nn.network import Network
from darknet_py.parity.compare import LAYER_TOLERANCE, relative_error
from darknet_py.weights import read_weights

from ..inference.test_detector import agree_roughly, same
from ..parity.miniatures import COUNT, miniature
from ..support import ROOT, conv, detector_cfg, net, noise, section, write_model
from .test_eager import read


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def traces(monkeypatch):
    """Grows by one for each model that is traced."""
    calls = []
    monkeypatch.setattr(upgrade, "trace", lambda *arguments: calls.append(1) or tracing.trace(*arguments))
    return calls


def warm(model, **options):
    detector = Detector(*model, device="cpu", **options)
    detector.warm_up()
    return detector


@torch.inference_mode()
def compiled_and_checked(folder, text):
    graph, weights = read(folder, text)
    runner, images = Runner(graph, weights, torch.device("cpu"), "fp32"), torch.rand(2, *graph.input)
    runner.warm_up()
    assert runner.backend == "OpenVINO"
    plain = Network(graph, weights).layer_outputs(images)
    for output, index in zip(runner(images), runner._plan.outputs, strict=True):
        assert relative_error(output.numpy(), plain[index].numpy()) <= LAYER_TOLERANCE
    return runner.compiled


@pytest.mark.parametrize("dialect, number", [(d, n) for d in ("pjreddie", "alexeyab") for n in range(0, COUNT, 7)])
def test_openvino_equals_the_plain_network(dialect, number, tmp_path):
    compiled_and_checked(tmp_path, miniature(dialect, number))


@pytest.mark.parametrize("width, height, rewritten", [(20, 20, 2), (13, 13, 2), (51, 6, 2), (1, 101, 2), (9, 9, 0)])
def test_winograd_at_any_size(width, height, rewritten, tmp_path):
    wide = conv(128) + conv(144, batch_normalize=1) + conv(128, activation="mish") + section("shortcut", from_=-3)
    others = conv(128, dilation=2) + conv(128, groups=2) + conv(128, stride=2)
    assert compiled_and_checked(tmp_path, net(width, height) + wide + others).winograd_layers == rewritten


def test_winograd_is_dropped_if_it_rounds_too_much(tmp_path, monkeypatch):
    monkeypatch.setitem(winograd._POINTS, 4, (0, 1, 1.01, 1.02, 1.03))
    assert compiled_and_checked(tmp_path, net(20, 20) + conv(128) + conv(128)).winograd_layers == 0


def test_images_do_not_wait_for_the_build(model, monkeypatch):
    may_go_on, started = threading.Event(), threading.Event()

    def slow_trace(*arguments):
        started.set()
        assert may_go_on.wait(60)
        return tracing.trace(*arguments)

    monkeypatch.setattr(upgrade, "trace", slow_trace)
    monkeypatch.setattr(upgrade, "_SECONDS", -1)
    detector = Detector(*model, device="cpu")
    first = detector(noise())
    assert not detector.runner._upgrade._is_started
    assert all(same(detector(noise()), first) for _ in range(8)) and started.wait(60)
    assert same(detector(noise()), first) and detector.runner.backend == "torch"
    may_go_on.set()
    detector.warm_up()
    assert same(detector(noise()), first) and detector.runner.backend == "OpenVINO"


@pytest.mark.parametrize("to_come, starts", [(0, True), (10, False), (10_000, True)])
def test_a_job_of_known_size_builds_only_if_that_pays(to_come, starts, model, monkeypatch):
    detector = Detector(*model, device="cpu")
    monkeypatch.setattr(upgrade.time, "perf_counter", count(step=0.05).__next__)
    monkeypatch.setattr(upgrade.Upgrade, "finish", lambda _: None)
    detector.runner.expect(to_come)
    for _ in range(8):
        detector(noise())
    assert detector.runner._upgrade._is_started == starts


def test_threads_batches_and_earlier_results(model):
    detector, threads = warm(model), torch.get_num_threads()
    images = [noise(20 + 3 * seed, 90 - seed, seed=seed) for seed in range(20)]
    expected = Detector(*model, device="cpu")(images)
    with ThreadPoolExecutor(4) as pool:
        for results in (detector(images), list(pool.map(detector, images))):
            assert all(map(same, results, expected)) and len(results) == 20
    (first,) = detector.runner(torch.zeros(1, 3, 32, 48))
    kept = first.clone()
    detector(noise())
    assert torch.equal(first, kept) and torch.get_num_threads() == threads


def test_without_the_extra_it_stays_in_torch(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    detector = warm(model)
    assert detector.runner.backend == "torch" and len(detector(noise()))


def test_a_wrong_or_failing_build_is_not_used(model, monkeypatch):
    expected = Detector(*model, device="cpu")(noise())
    monkeypatch.setitem(tracing._RESPELLED, torch.addcmul, lambda offset, x, factor: x * factor)
    wrong = warm(model)
    monkeypatch.setattr(upgrade, "Compiled", lambda *_: 1 / 0)
    with pytest.warns(DarknetWarning, match="stays in torch: division by zero"):
        failing = warm(model)
    assert all(each.runner.backend == "torch" and same(each(noise()), expected) for each in (wrong, failing))


@pytest.mark.skipif(not cpu_gains_from_bf16(), reason="this CPU has no BF16")
def test_bf16_in_openvino(model):
    detector, exact = warm(model, precision="bf16", nms=1), warm(model, nms=1)(noise())
    assert detector.runner.backend == "OpenVINO"
    assert agree_roughly(detector(noise()), exact) and not same(detector(noise()), exact)


def test_bf16_where_it_cannot_gain(model, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.warns(DarknetWarning, match="would not be faster"):
        assert Detector(*model, device="cpu", precision="bf16").precision == "fp32"


def test_the_cache_tells_models_apart_and_survives_damage(model, traces, tmp_path):
    expected = warm(model)(noise())
    entry = cache.folder() / cache.key_for(
        graph := read_graph(*model), tracing.LIBRARIES, read_weights(model[1], graph)
    )
    assert same(warm(model)(noise()), expected) and len(traces) == 1
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert same(warm(model)(noise()), expected) and len(traces) == 2
    others = [warm(model, size=(32, 32)), warm(model, cpu_parity=True), warm(write_model(tmp_path, detector_cfg(), 1))]
    assert len(traces) == 5 and {other.runner.backend for other in others} == {"OpenVINO"}


def test_a_cache_that_cannot_be_written_is_harmless(model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(model[0]))
    assert warm(model).runner.backend == "OpenVINO"


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    for age, key in enumerate("ab"):
        cache.remembered(key, lambda: bytes(1000))
        cache.os.utime(cache.folder() / key, (age, age))
    for key, size in (("a", 0), ("c", 1000), ("too large", 3000)):
        cache.remembered(key, bytes(size).__bytes__)
    assert sorted(path.name for path in cache.folder().iterdir()) == ["a", "c"]


FORKING = """
import os, signal, sys
import numpy as np, torch
from darknet_py import Detector

torch.set_num_threads(2)
image = np.zeros((400, 400, 3), np.uint8)
compiled, plain = (Detector(*sys.argv[1:], device="cpu", size=(160, 160)) for _ in range(2))
compiled.warm_up()
expected = [len(compiled(image)), len(plain(image))]
if not os.fork():
    signal.alarm(60)
    plain.warm_up()
    found = [len(compiled(image)), len(plain(image))]
    del compiled
    sys.exit(found != expected)
assert os.wait()[1] == 0 and len(compiled(image)) == expected[0]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forking is usual only on Linux")
def test_the_child_of_a_fork_detects_and_exits(model):
    subprocess.run([sys.executable, "-c", FORKING, *model], cwd=ROOT, check=True)
