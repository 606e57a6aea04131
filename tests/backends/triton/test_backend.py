"""The fused engine as Detector uses it. Without a GPU, the interpreter stands in and nothing is replayed or timed."""

import threading
from functools import partial

import pytest
import torch

pytest.importorskip("triton")

from darknet_py import Detector
from darknet_py.backends import select as runner
from darknet_py.backends.triton import OPT_IN, is_opted_in, pipeline
from darknet_py.backends.triton import backend as engine
from darknet_py.backends.triton.tuning import Tuner

from ...support import as_rows, conv, net, noise, unmatched, write_model
from .cases import DEVICE, head


def one_at_a_time(forward):
    """What a Replayer promises, without a graph."""
    lock = threading.Lock()

    def run(images):
        with lock:
            return tuple(output.clone() for output in forward(images))

    return run


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(engine, "CALLS_BEFORE_TUNING", 3)
    if DEVICE.type == "cpu":
        monkeypatch.setattr(engine, "Tuner", partial(Tuner, measure=lambda launch: 0))
        for module in (engine, runner):
            monkeypatch.setattr(module, "Replayer", one_at_a_time)
    return write_model(tmp_path, net(8, 6) + conv(8, stride=2) + head())


@pytest.fixture
def detectors(model, monkeypatch):
    """Makes one on the usual path, and then ones on the fused path."""
    make = partial(Detector, *model, device=DEVICE, precision="fp16", dialect="alexeyab", threshold=0.4)
    usual = make()
    monkeypatch.setattr(runner, "is_opted_in", lambda device: True)
    return usual, make


def assert_same(ours, theirs):
    assert len(theirs) and unmatched(as_rows(ours), as_rows(theirs)) == 0
    torch.testing.assert_close(ours.xyxy, theirs.xyxy, atol=0.05, rtol=0)


def test_it_is_off_unless_asked_for(monkeypatch):
    monkeypatch.delenv(OPT_IN, raising=False)
    assert not is_opted_in(torch.device("cuda"))
    monkeypatch.setenv(OPT_IN, "1")
    assert is_opted_in(torch.device("cuda")) and not is_opted_in(torch.device("cpu"))


@pytest.mark.parametrize(
    "frame, kind", [(noise(6, 8), "frames"), (noise(20, 30), "images")], ids=["net-sized", "other"]
)
def test_it_tunes_once_the_work_recurs_and_the_next_detector_does_not_wait(frame, kind, detectors):
    usual, make = detectors
    for first_fused_call in (4, 2):
        detector = make()
        for call in range(1, 5):
            assert_same(detector(frame), usual(frame))
            assert ((kind, 1) in detector.runner.fused._built) == (call >= first_fused_call)


def test_a_crowded_image_loses_no_boxes_and_a_stream_keeps_its_order(detectors, monkeypatch):
    monkeypatch.setattr(pipeline, "CAPACITY", 32)
    usual, make = detectors
    detector, frames = make(), [noise(6, 8, seed=seed) for seed in range(6)]
    detector.batch_size = 2
    detector.warm_up()
    for threshold in (0.33, 0.005):
        for ours, frame in zip(detector.stream(frames, threshold), frames, strict=True):
            assert_same(ours, usual(frame, threshold))
