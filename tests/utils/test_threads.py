from types import SimpleNamespace

import pytest

from darknet_py.utils import threads


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(threads, "_allowed_cores", lambda: set(range(8)))
    monkeypatch.setattr(threads, "_CGROUP_QUOTA", tmp_path / "cpu.max")


@pytest.mark.parametrize("quota, cores", [("max 100000", 8), ("150000 100000", 2), ("6400000 100000", 8)])
def test_a_containers_quota(quota, cores, tmp_path):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    assert threads.usable_cores() == cores


def test_only_other_processes_on_our_cores_count(monkeypatch):
    clock = SimpleNamespace(now=0, ours=0, each_core=0)
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.ours))
    monkeypatch.setattr("psutil.cpu_times", lambda percpu: [SimpleNamespace(user=clock.each_core, system=0)] * 16)
    meter = threads.CoreMeter()
    for ours, others, free in [(7.9, 0.1, 8), (5, 3, 5), (0.2, 7.8, 1), (1, 0, 8)]:
        clock.now, clock.ours, clock.each_core = clock.now + 1, clock.ours + ours, clock.each_core + (ours + others) / 8
        assert meter.free_cores() == free
