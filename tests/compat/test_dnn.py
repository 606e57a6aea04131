"""`dnn` against OpenCV 4's own cv2.dnn."""

import subprocess
import sys

import numpy as np
import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.compat import darknet, dnn

from ..support import (
    ROOT,
    SHARED,
    conv,
    detector_cfg,
    needs_shared,
    net,
    noise,
    official_weights,
    section,
    write_model,
    yolo,
)
from .material import IMAGES, SHAPES

cv2 = pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(not hasattr(cv2.dnn, "readNetFromDarknet"), reason="needs OpenCV 4")

MASK = {"mask": [0, 1]}  # OpenCV insists on it
BN = {"batch_normalize": 1}
STEM = net(48, 32) + conv(8, stride=2, **BN) + conv(8, activation="mish", **BN)
REGION = {"classes": 3, "num": 2, "anchors": [1.5, 2, 3.5, 2.5], "softmax": 1}
POOLED = STEM + conv(10, 1, "linear") + section("avgpool") + section("softmax")
CFGS = {
    "yolo": detector_cfg(**MASK),
    "scale_x_y": detector_cfg(scale_x_y=1.2, **MASK),
    "new_coords": STEM + conv(14, 1, "logistic") + yolo(new_coords=1, scale_x_y=2, **MASK),
    "OpenCV's own keys": detector_cfg(thresh=0.05, nms_threshold=0.3, **MASK),
    "grey": detector_cfg(channels=1, **MASK),
    "two heads": STEM
    + section("route", layers=-1, groups=2, group_id=1)
    + conv(8, activation="swish", **BN)
    + section("shortcut", from_=-3, activation="leaky")
    + section("maxpool", size=2, stride=2)
    + conv(7, 1, "linear")
    + yolo(mask=1)
    + section("route", layers=-3)
    + section("upsample", stride=2)
    + section("route", layers=[-1, 1])
    + conv(7, 1, "linear")
    + yolo(mask=0),
    "region": STEM + section("reorg", stride=2) + conv(16, 1, "linear") + section("region", **REGION),
    "region with thresh": STEM + conv(16, 1, "linear") + section("region", thresh=0.3, classfix=-1, **REGION),
    "classifier": POOLED + section("cost", type="sse"),
    "attention": STEM
    + section("avgpool")
    + conv(8, 1, "logistic")
    + section("scale_channels", from_=-3)
    + conv(8, 1, "tanh")
    + section("sam", from_=-2),
    "connected": net(48, 32)
    + section("crop", crop_width=40, crop_height=24, noadjust=1)
    + conv(4, stride=2, activation="relu")
    + section("connected", output=9, activation="relu")
    + section("dropout", probability=0.5)
    + section("connected", output=5, activation="linear")
    + section("softmax"),
}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path, CFGS["yolo"])


def both(cfg, weights):
    return [module.readNetFromDarknet(str(cfg), str(weights)) for module in (dnn, cv2.dnn)]


def assert_same_outputs(nets, blob, tolerance=1e-4):
    results = []
    for each in nets:
        each.setInput(blob)
        outputs = each.forward(each.getUnconnectedOutLayersNames())
        assert isinstance(outputs, tuple)
        results.append([*map(np.copy, outputs), each.forward()])
    for ours, theirs in zip(*results, strict=True):
        assert theirs.any()
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("name", CFGS)
def test_names_ids_and_every_row(name, tmp_path):
    ours, theirs = nets = both(*write_model(tmp_path, CFGS[name]))
    for call in ("getLayerNames", "getUnconnectedOutLayersNames", "getLayerTypes", "getUnconnectedOutLayers"):
        np.testing.assert_array_equal(getattr(ours, call)(), getattr(theirs, call)(), strict=True)
    for layer in theirs.getLayerNames():
        index = theirs.getLayerId(layer)
        assert (ours.getLayerId(layer), ours.getLayer(index).type) == (index, theirs.getLayer(index).type)
    for images, height, width in [(1, 32, 48), (3, 32, 48), (1, 64, 40), (2, 32, 48)]:
        if (name == "attention" and images > 1) or (name == "connected" and height > 32):
            continue  # OpenCV cannot
        blob = np.random.default_rng(images).random((images, ours.graph.input.channels, height, width), np.float32)
        assert_same_outputs(nets, blob)


def test_inner_layers_and_the_input_s_scale(model):
    outputs = []
    for each in both(*model):
        each.setInput(noise(32, 48).transpose(2, 0, 1)[None].copy(), "data", 1 / 255, (10, 20, 30))
        outputs.append(each.forward(["leaky_1", "yolo_3"]))
    for ours, theirs in zip(*outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, strict=True)


@needs_shared
@pytest.mark.parametrize("name", ["yolov4-tiny", "yolo-fastest", "classifier"])
def test_trained_models_on_a_photo(name):
    if name == "yolov4-tiny":
        model = ROOT / "cfgs/yolov4-tiny.cfg", official_weights(name)
    else:
        (cfg,) = (SHARED / "models").glob(f"*{name}/*.cfg")
        model = cfg, cfg.with_suffix(".weights")
    blob = cv2.dnn.blobFromImage(cv2.imread(str(SHARED / "images/dog.png")), 1 / 255, (256, 224), swapRB=True)
    assert_same_outputs(both(*model), blob)


def test_every_way_to_read_a_model(model):
    cfg, weights = map(str, model)
    text, data = (np.fromfile(path, np.uint8) for path in model)
    theirs = cv2.dnn.readNet(weights, cfg)
    for ours in (
        dnn.readNet(weights, cfg),
        dnn.readNet(*model),
        dnn.readNet(model=weights, config=cfg, framework="Darknet"),
        dnn.readNet("darknet", data, text),
        dnn.readNet(framework="darknet", bufferModel=data, bufferConfig=text),
        dnn.readNetFromDarknet(text.tobytes(), bytearray(data)),
        dnn.readNetFromDarknet(bufferCfg=text, bufferModel=data),
    ):
        ours.setPreferableBackend(cv2.dnn.DNN_BACKEND_OPENCV)
        ours.setPreferableTarget(dnn.DNN_TARGET_CPU)
        assert_same_outputs([ours, theirs], dnn.blobFromImage(noise(32, 48), 1 / 255))
        assert ours.getPerfProfile()[0] > 0


def test_the_constants():
    names = [name for name in dir(cv2.dnn) if name.startswith(("DNN_BACKEND", "DNN_TARGET"))]
    assert names and all(getattr(dnn, name) == getattr(cv2.dnn, name) for name in names)


@pytest.mark.parametrize("seed", range(40))
def test_blobs_are_the_very_same(seed):
    random = np.random.default_rng(seed)
    size, channels = tuple(random.integers(2, 90, 2).tolist()), [3, 3, 1, 4][seed % 4]
    sources = [random.integers(1, 200, 2), np.array(size[::-1]) * random.integers(1, 4)]
    images = [noise(*source, channels, seed) for source in sources]
    options = (1 / 255, size, [0, 7, (10, 20, 30)][seed % 3], seed % 5 < 2, seed % 7 < 3)
    expected = cv2.dnn.blobFromImages(images, *options)
    np.testing.assert_allclose(dnn.blobFromImages(images, *options), expected, 1e-6, strict=True)
    floats = images[0].astype(np.float32)
    np.testing.assert_allclose(dnn.blobFromImage(floats, *options), cv2.dnn.blobFromImage(floats, *options), atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_suppression(seed):
    random = np.random.default_rng(seed)
    count = [0, 1, 30, 300][seed % 4]
    boxes = np.hstack([random.uniform(-20, 100, (count, 2)), random.uniform(20, 60, (count, 2))])
    boxes, scores = (boxes.astype(int) if seed % 2 else boxes).tolist(), random.random(count).round(2).tolist()
    for options in ((0.3, 0.45), (0.1, 0.8, 0.9), (0, 0.55, 1, 20), (0.999, 0.5), (0.2, 0)):
        for call, extra in (("NMSBoxes", ()), ("NMSBoxesBatched", (random.integers(0, 3, count).tolist(),))):
            if call == "NMSBoxesBatched":  # OpenCV parts the classes by an offset that assumes no negative corner
                boxes = np.abs(boxes).tolist()
            ours, theirs = (getattr(module, call)(boxes, scores, *extra, *options) for module in (dnn, cv2.dnn))
            assert type(ours) is type(theirs)
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", ["shapes", "two heads", "region"])
def test_detection_model(name, tmp_path):
    cfg, weights = map(str, SHAPES if name == "shapes" else write_model(tmp_path, CFGS[name]))
    models = [dnn.DetectionModel(weights, cfg), cv2.dnn_DetectionModel(cv2.dnn.readNet(weights, cfg))]
    frame = cv2.imread(str(IMAGES[0])) if name == "shapes" else noise(150, 200)  # flat colour would tie random scores
    for options, across in (((), False), ((0.3, 0.4), False), ((0.25, 0.3), True), ((1, 0.4), False)):
        for each in models:
            each.setInputParams(size=(96, 64), scale=1 / 255, swapRB=True)
            each.setNmsAcrossClasses(across)
        ours, theirs = (each.detect(frame, *options) for each in models)
        assert len(theirs[0]) or options in ((), (1, 0.4))
        for mine, expected in zip(ours, theirs, strict=True):
            assert type(mine) is type(expected)
            np.testing.assert_allclose(mine, expected, atol=1e-4, strict=True)


def test_classification_model(tmp_path):
    answers = []
    for module in (dnn, cv2.dnn):
        model = module.ClassificationModel(*map(str, write_model(tmp_path, POOLED)))
        model.setInputSize(48, 32).setInputScale(1 / 255).setInputMean((1, 2, 3)).setInputSwapRB(True).setInputCrop(
            True
        )
        answers.append(model.classify(noise()))
    assert answers[0] == pytest.approx(answers[1], abs=1e-5)


def test_mistakes_are_explained(model, tmp_path):
    ours, weightless = dnn.readNet(*model), dnn.readNetFromDarknet(model[0])
    fixed = dnn.readNet(*write_model(tmp_path, STEM + section("connected", output=3)))
    fixed.setInput(np.zeros((1, 3, 64, 64)))
    for call, message in (
        (ours.forward, "Call setInput"),
        (lambda: ours.forward("yolo_4"), "Did you mean 'yolo_3'"),
        (lambda: ours.forward("conv_0"), "Ask for leaky_1"),
        (lambda: ours.setInput(noise()), "blobFromImage"),
        (weightless.forward, "without weights"),
        (fixed.forward, "only a 48x32x3 input"),
        (lambda: dnn.readNet("a.onnx"), "use cv2.dnn"),
        (lambda: dnn.readNet(model[1]), "needs its .cfg"),
        (lambda: dnn.blobFromImage(None), "imread"),
        (lambda: dnn.NMSBoxes([[1, 2, 3, 4]], [], 0.5, 0.5), "1 boxes for 0 scores"),
    ):
        with pytest.raises(DarknetError, match=message):
            call()
    with pytest.warns(DarknetWarning, match="runs on the CPU"):
        ours.setPreferableTarget(dnn.DNN_TARGET_MYRIAD)


FROM_THE_CACHE = """
import sys
sys.modules["cv2"] = None
import numpy as np
from PIL import Image
from darknet_py.compat import darknet, dnn

*files, path = sys.argv[1:]
frame = np.array(Image.open(path).convert("RGB"))
classes, _, _ = dnn.DetectionModel(*files).setInputScale(1 / 255).detect(frame, 0.5, 0.4)
found = darknet.detect_image(darknet.load_net_custom(*files), "abc", darknet.array_to_image(frame)[0])
assert (darknet.draw_boxes(found, frame.copy(), darknet.class_colors("abc")) != frame).any()
print(len(classes), len(found), "torch" in sys.modules)
"""


def test_from_the_cache_neither_module_needs_torch_or_opencv(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("DARKNET_PY_AUTO_BUILD", "1")
    ours = dnn.readNet(*SHAPES)
    ours.setInput(np.zeros((1, *ours.graph.input)))
    ours.forward()
    for engine in (*ours._engines.values(), darknet.load_net_custom(*SHAPES)):
        engine.runner.warm_up()
    printed = subprocess.check_output([sys.executable, "-c", FROM_THE_CACHE, *SHAPES, IMAGES[0]], cwd=ROOT, text=True)
    objects = str(len(IMAGES[0].with_suffix(".txt").read_text().splitlines()))
    assert printed.split() == [objects, objects, "False"]
