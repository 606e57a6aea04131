"""The mechanism that swaps in a faster back end, with OpenVINO and with stand-ins that misbehave."""

import os
import shutil
import sys
import threading
import time
from itertools import count

import pytest

from darknet_py import DarknetWarning, Detector, load
from darknet_py.backends import cache, runner, select
from darknet_py.backends.builder import Builder, NotWorthwhile
from darknet_py.backends.eager.backend import EagerBackend
from darknet_py.backends.openvino.builder import OpenVinoBuilder

from ..inference.test_detector import same
from ..support import IN_CI, detector_cfg, noise, write_model
from .test_openvino import warm

pytestmark = pytest.mark.usefixtures("own_cache", "builds_here")


class StandIn(Builder):
    """Quick to build, as its back end is torch under another name."""

    name, tolerance, seconds_before_build, starts_sooner = "stand-in", 1e-4, 0.1, True

    def is_available(self):
        return True

    def fingerprint(self):
        return None

    def build(self, folder):
        self.builds.append(folder)
        self.while_building()

    def load(self, folder):
        backend = EagerBackend(self.model)
        backend.name = self.name
        return self.changed(backend)

    def while_building(self):
        pass

    def changed(self, backend):
        return backend


@pytest.fixture
def builds(monkeypatch):
    """Puts the stand-in in OpenVINO's place. The list grows by one for each build."""
    monkeypatch.setattr(select, "OpenVinoBuilder", StandIn)
    monkeypatch.setattr(StandIn, "builds", [], raising=False)
    return StandIn.builds


def wait_for_backend(detector, name):
    deadline = time.monotonic() + 60
    while detector.runner.backend != name and time.monotonic() < deadline:
        time.sleep(0.01)
    return detector.runner.backend == name


def test_images_do_not_wait_for_the_build(model, builds, monkeypatch):
    may_go_on, started = threading.Event(), threading.Event()
    monkeypatch.setattr(StandIn, "while_building", lambda _: (started.set(), may_go_on.wait(60)))
    monkeypatch.setattr(StandIn, "seconds_before_build", 0)
    detector = Detector(*model, device="cpu")
    first = detector(noise())
    assert not builds
    assert all(same(detector(noise()), first) for _ in range(8)) and started.wait(60)
    assert same(detector(noise()), first) and detector.runner.backend == "torch"
    may_go_on.set()
    assert wait_for_backend(detector, "stand-in") and same(detector(noise()), first) and len(builds) == 1


@pytest.mark.parametrize("to_come, starts", [(0, True), (10, False), (10_000, True)])
def test_a_job_of_known_size_builds_only_if_that_pays(to_come, starts, model, builds, monkeypatch):
    detector = Detector(*model, device="cpu")
    upgrade = detector.runner._upgrade
    monkeypatch.setattr(runner, "perf_counter", count(step=0.05).__next__)
    with detector.runner.job(to_come):
        for _ in range(8):
            detector(noise())
    assert bool(upgrade._thread) == starts
    detector.warm_up()


def test_it_can_be_switched_off(model, builds, monkeypatch):
    warm(model)
    monkeypatch.setenv("DARKNET_PY_AUTO_BUILD", "0")
    monkeypatch.setattr(StandIn, "seconds_before_build", 0)
    detector = Detector(*model, device="cpu")
    assert all(len(detector(noise())) for _ in range(8)) and not detector.runner._upgrade._thread
    assert detector.runner.backend == "torch" and warm(model).runner.backend == "stand-in"


def test_without_the_extra_it_stays_in_torch(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    detector = warm(model)
    assert detector.runner.backend == "torch" and len(detector(noise()))


def with_wrong_outputs(_, backend):
    backend.forward = lambda images, forward=backend.forward: [x * 1.01 for x in forward(images)]
    return backend


def with_wrong_boxes(_, backend):
    backend.detect = lambda *given, detect=backend.detect: [b._replace(xywh=b.xywh + 0.05) for b in detect(*given)]
    return backend


@pytest.mark.parametrize(
    "change, reason",
    [(with_wrong_outputs, "outputs differ"), (with_wrong_boxes, "boxes differ"), (lambda *_: 1 / 0, "by zero")],
)
def test_a_wrong_or_failing_build_warns_once_and_is_not_tried_again(change, reason, model, builds, monkeypatch):
    monkeypatch.setattr(StandIn, "changed", change)
    with pytest.warns(DarknetWarning, match=f"stays in torch: .*{reason}") as caught:
        detectors = [warm(model), warm(model)]
    assert len(caught) == len(builds) == 1
    assert all(each.runner.backend == "torch" and len(each(noise())) for each in detectors)


def raising(error):
    def method(*_):
        raise error

    return method


def test_a_shortage_of_memory_is_tried_again(model, builds, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(DarknetWarning, match="stays in torch"):
        patch.setattr(StandIn, "while_building", raising(MemoryError()))
        warm(model)
    assert warm(model).runner.backend == "stand-in"


def test_one_that_is_no_faster_is_remembered_in_silence(model, builds, monkeypatch):
    monkeypatch.setattr(StandIn, "while_building", raising(NotWorthwhile()))
    assert [warm(model).runner.backend for _ in range(2)] == ["torch"] * 2 and len(builds) == 1


def test_one_that_fails_in_use_hands_back_to_torch(model, builds):
    detector = warm(model)
    expected = detector(noise())
    detector.runner.run(lambda backend: setattr(backend, "forward", raising(RuntimeError("out of luck"))))
    with pytest.warns(DarknetWarning, match="stand-in failed, so .* in torch on cpu: out of luck") as caught:
        assert same(detector(noise()), expected) and same(detector(noise()), expected)
    assert len(caught) == 1


def test_a_changed_model_is_never_answered_from_the_cache(model, builds, tmp_path):
    def backend(*files, **options):
        return Detector(*files or model, device="cpu", **options).runner.backend

    warm(model)
    moved = write_model(tmp_path, detector_cfg())
    assert backend() == backend(*moved) == "stand-in"
    assert backend(size=(32, 32)) == backend(cpu_parity=True) == "torch"
    cfg, weights = model
    for path, old, new in [(cfg, b"leaky", b"relu "), (weights, weights.read_bytes()[400:404], bytes(4))]:
        content, status = path.read_bytes(), path.stat()
        path.write_bytes(content.replace(old, new, 1))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # the same size and time
        assert backend() == "torch"
        path.write_bytes(content)
    assert backend() == "stand-in" and len(builds) == 1


def test_damage_to_the_cache_costs_only_time(model, tmp_path):
    expected = warm(model)(noise())
    (network,) = cache.folder().glob("*/network")
    entry, content = network.parent, network.read_bytes()
    shutil.copytree(entry, tmp_path / "whole")
    for damaged in (content[:2000] + bytes([content[2000] ^ 1]) + content[2001:], b"", None):
        shutil.copytree(tmp_path / "whole", entry, dirs_exist_ok=True, ignore=lambda *_: ["network"])
        network.unlink(missing_ok=True)
        if damaged is not None:
            network.write_bytes(damaged)
        assert same(Detector(*model, device="cpu")(noise()), expected) and not entry.exists()


def test_a_cache_that_cannot_be_written_is_harmless(model, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(model[0]))
    detector = warm(model)
    assert len(detector(noise())) and detector.runner.backend == "OpenVINO"


def test_a_networks_passing_weights_stay_off_the_disk(model, builds):
    detector = Detector.from_network(load(*model))
    detector.warm_up()
    assert detector.runner.backend == "stand-in" and not list(cache.folder().glob("*"))


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 25_000)
    for age, key in enumerate("ab"):
        cache.remembered(key, lambda: bytes(10_000))
        os.utime(cache.folder() / key, (age, age))
    for key, size in (("a", 0), ("c", 10_000), ("too large", 30_000)):
        cache.remembered(key, bytes(size).__bytes__)
    assert sorted(path.name for path in cache.folder().iterdir()) == ["a", "c"]


@pytest.mark.skipif(not IN_CI, reason="that exporter takes ten seconds")
def test_torchs_next_exporter_builds_it_too(model, monkeypatch):
    pytest.importorskip("onnxscript")
    expected = Detector(*model, device="cpu")(noise())
    monkeypatch.setattr("darknet_py.export.tracing.has_torchscript_exporter", lambda: False)
    detector = warm(model)
    assert same(detector(noise()), expected) and detector.runner.backend == OpenVinoBuilder.name
