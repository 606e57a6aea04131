import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
import torch
from PIL import Image

import darknet_py
from darknet_py import DarknetError, DarknetWarning, Detector, TiledDetector
from darknet_py.ops.boxes import iou

from ..support import as_rows, conv, detector_cfg, needs_gpu, net, noise, unmatched, write_model, yolo

every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def same(a, b):
    return len(a) > 0 and unmatched(as_rows(a), as_rows(b)) == 0


def agree_roughly(a, b):
    """Each of the ten best has a near twin, as far as 16 bits allow."""
    return len(a) >= 10 and np.abs(as_rows(a)[:10, None] - as_rows(b)).max(2).min(1).max() < 0.03


def test_every_kind_of_image(model, tmp_path):
    detector, pixels = Detector(*model, device="cpu"), noise()
    Image.fromarray(pixels).save(tmp_path / "a.png")
    images = [
        tmp_path / "a.png",
        str(tmp_path / "a.png"),
        Image.fromarray(pixels),
        pixels[:, :, ::-1].copy()[:, :, ::-1],
    ]
    for found in [*detector(images), *map(detector, images)]:
        assert same(found, detector(pixels))
    assert detector([]) == []


def test_the_result(model):
    found = Detector(*model, names=["a", "b"])(noise(40, 56))
    centres, sides = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2, found.xyxy[:, 2:] - found.xyxy[:, :2]
    np.testing.assert_allclose(np.hstack([centres, sides]), found.relative * [56, 40, 56, 40], atol=1e-3)
    assert (np.diff(found.confidence) <= 0).all() and found.confidence[-1] > 0.25
    assert set(found[found.class_id == 1].class_name) == {"b"}
    assert [len(part) for part in (found[0], found[:3], list(found))] == [1, 3, len(found)]


def test_nothing_found(model):
    found = Detector(*model)(noise(), threshold=1)
    assert (found.xyxy.shape, found.class_name) == ((0, 4), [])
    assert (np.asarray(found.draw(noise())) == noise()).all()


def test_no_candidate_is_dropped(model):
    assert len(Detector(*model, nms=1)(noise(), threshold=0)) == 12 * 8 * 2 * 2


@every_device
def test_batches_of_mixed_sizes_threads_and_reuse(model, device):
    detector = Detector(*model, device=device, precision="fp32")
    images = [noise(20 + 3 * seed, 90 - seed, seed=seed) for seed in range(40)]
    expected = list(map(Detector(*model, device="cpu"), images))
    with ThreadPoolExecutor(4) as pool:
        for results in (detector(images), detector(images), list(pool.map(detector, images))):
            assert all(map(same, results, expected)) and len(results) == 40


def test_a_stream_is_lazy_and_its_source_may_reuse_a_buffer(model):
    detector, buffer, numbers = Detector(*model, device="cpu"), noise(), count()

    def camera():
        for seed in numbers:
            buffer[...] = noise(seed=seed)
            yield buffer

    results = list(islice(detector.stream(camera()), 3))
    assert next(numbers) < 100
    assert all(same(found, detector(noise(seed=seed))) for seed, found in enumerate(results))


def test_a_grey_net_takes_grey_and_colour(tmp_path):
    detector, grey = Detector(*write_model(tmp_path, detector_cfg(channels=1))), noise(channels=1)
    assert same(detector(grey[:, :, 0]), detector(grey)) and same(detector(grey.repeat(3, 2)), detector(grey))


@every_device
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_sixteen_bits(model, device, precision, monkeypatch):
    monkeypatch.setattr("darknet_py.backends.devices.gains_from_bf16", lambda _: True)
    detector = Detector(*model, device=device, precision=precision, nms=1)
    for _ in range(3):
        assert agree_roughly(detector(noise()), Detector(*model, device="cpu", nms=1)(noise()))
    assert detector.precision == precision


@every_device
@pytest.mark.parametrize(
    "gains, last",
    [
        ((1e3, 1e3, 1e-3, 1e-3), "linear"),
        ((1e7, 1e-7, 1, 1), "linear"),
        ((1e-6, 1e3, 1e3, 1), "linear"),
        ((50, 50, 80, 2e-3), "logistic"),
    ],
)
def test_a_net_that_does_not_fit_fp16_is_still_right(gains, last, device, tmp_path):
    """In the last case the infinities come from one channel, so the logistic turns them into plain 0s and 1s."""
    text = (
        net()
        + conv(4)
        + conv(4)
        + conv(1, activation="linear")
        + conv(14, 1, last)
        + yolo(new_coords=int(last == "logistic"))
    )
    cfg, weights = write_model(tmp_path, text)
    network = darknet_py.load(cfg, weights)
    for layer, gain in zip(network.layers, gains, strict=False):
        layer.weight.data *= gain
        layer.bias.data.zero_()
    network.save_weights(weights)
    with pytest.warns(DarknetWarning, match="FP16"):
        detector = Detector(cfg, weights, device=device, precision="fp16", nms=1)
        found = detector(noise())
    assert detector.precision == "fp32"
    assert same(found, Detector(cfg, weights, device="cpu", nms=1)(noise()))


def test_the_callers_autocast_changes_nothing(model):
    detector = Detector(*model, device="cpu")
    with torch.autocast("cpu"):
        inside = detector(noise())
    assert same(inside, detector(noise()))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"precision": "int4"}, "Choose from: fp32"),
        ({"dialect": "alexey"}, "pjreddie or alexeyab"),
        ({"threshold": 25}, "from 0 to 1"),
        ({"classes": "2"}, "no class .2."),
        ({"names": ["car", "bus"], "classes": "cars"}, "Did you mean .car."),
        ({"classes": []}, "is empty"),
        ({"threads": 0}, "1 or more"),
    ],
)
def test_bad_options(options, message, model):
    with pytest.raises(DarknetError, match=message):
        Detector(*model, **options)


@pytest.mark.parametrize(
    "text, message",
    [(net() + conv(4), "finds no boxes"), (detector_cfg() + conv(16) + yolo(3), "has 3 classes but layer 3 has 2")],
)
def test_nets_that_are_not_detectors(text, message, tmp_path):
    with pytest.raises(DarknetError, match=message):
        Detector(*write_model(tmp_path, text))


def test_bytes_files_and_tensors_in_calls_and_streams(model):
    detector, pixels, encoded = Detector(*model, device="cpu"), noise(), io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")

    def forms():
        yield from (encoded.getvalue(), torch.tensor(pixels), torch.tensor(pixels).permute(2, 0, 1))
        with io.BytesIO(encoded.getvalue()) as file:  # closed before its turn comes
            yield file
        reused = torch.tensor(pixels)
        yield reused
        reused.zero_()

    results = [*map(detector, forms()), *detector.stream(forms())]
    assert len(results) == 10 and all(same(found, detector(pixels)) for found in results)


@pytest.mark.parametrize("kind, options", [(Detector, {}), (TiledDetector, {"tile": 32})])
def test_a_copy_needs_no_files_and_keeps_the_settings(kind, options, model):
    detector = kind(*model, names=["a", "b"], classes="b", threshold=0.3, **options)
    expected = detector(noise())
    detector.runner.model.set_weights_aside()
    for path in model:
        path.unlink()
    for twin in (copy.copy(detector), copy.deepcopy(detector), pickle.loads(pickle.dumps(detector))):
        assert same(twin(noise()), expected) and set(twin(noise()).class_name) == {"b"}
        twin.threshold = 1
    assert same(detector(noise()), expected)


def test_from_network_finds_names_and_keeps_its_own_weights(model):
    model[1].with_suffix(".names").write_text("ant\nbee\n")
    network = darknet_py.load(*model)
    detector = Detector.from_network(network, nms=1)
    network.layers[0].weight.data.zero_()
    assert detector.names == ("ant", "bee") and same(detector(noise()), Detector(*model, nms=1, device="cpu")(noise()))
    with pytest.raises(DarknetError, match="a Network has its own size"):
        Detector.from_network(network, size=(64, 64))


@pytest.mark.parametrize("kind, options", [(Detector, {}), (TiledDetector, {"tile": 32})])
def test_classes_and_agnostic_nms(kind, options, model):
    def detect(**more):
        return kind(*model, names=["a", "b, c"], **options, **more)(noise())

    everything = detect()
    for classes in ("b, c", 1, ["1"], np.array([1])):
        assert same(detect(classes=classes), everything[everything.class_id == 1])
    assert same(detect(classes="a,1"), everything)
    boxes = detect(agnostic_nms=True).relative
    assert 0 < len(boxes) < len(everything) and np.triu(iou(boxes[:, None], boxes), 1).max() <= 0.45
    assert same(detect(classes="a", agnostic_nms=True), detect(classes="a"))  # a dropped class suppresses nothing
