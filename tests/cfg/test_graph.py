import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.cfg.graph import read_graph
from darknet_py.cfg.header import Header

from ..support import ROOT, SHARED, conv, detector_cfg, needs_shared, net, section, write_cfg, yolo

V1_HEAD = section("connected", output=7) + section("detection", side=1, classes=2, coords=4)
UNET = conv(4) + conv(4, stride=32) + section("upsample", stride=32) + section("route", layers=[-1, 0])


@pytest.mark.parametrize(
    "text, message",
    [
        (net() + "[convolutionl]", r":5: unknown section '\[convolutionl\]'. Did you mean 'convolutional'"),
        (net() + "[lstm]", r":5: Darknet's \[lstm\] is not supported"),
        (net() + conv(4) + conv(5, share_index=0), r":15: layer 1 .* layer 0 is not a .* with the same"),
        (net() + conv(4) + conv(2) + section("sam", from_=0), r":16: .* must give 32x32x4, not 32x32x2"),
        (net() + section("softmax", groups=5), r":6: .* groups that divide its 3,072 inputs"),
        (net() + section("softmax", tree="gone.tree"), r":6: 'gone.tree' does not exist"),
        (net() + section("crop", crop_width=40), r":6: .* larger than its 32x32x3 input"),
        (net() + "[cost]\n" + conv(4), r":6: layer 1 .* reads a \[cost\]"),
        (net() + conv(14) + section("Gaussian_yolo", classes=2, num=2), r"\(2 \+ 9\) x 2 = 22 channels"),
        (net() + "[convolutional", r":5: .* not a section header"),
        (net() + conv(4, activation="leeky"), r":8: activation cannot be 'leeky'.* Did you mean 'leaky'"),
        (net() + conv(4, activation="silu"), r":8: .* runs it as relu.* activation=relu.* activation=swish"),
        (net() + conv(4) + section("route", layers=","), r":11: layers cannot be ','"),
        (net() + conv("1e1"), r":6: filters cannot be '1e1'. Write one whole number"),
        (net() + conv(4, stride=0), r":10: stride cannot be '0'"),
        (net() + conv(4, coordconv=1), r":10: coordconv='1' changes what \[convolutional\] computes"),
        (net() + conv(4, numload=1), r":10: numload='1' changes"),
        (net() + conv(4, groups=2), r":10: layer 0 .* must divide both the 3 input channels"),
        (net() + conv(4, pad=0, dilation=2), r":10: layer 0 .* dilate only"),
        (net() + conv(21) + yolo(), r":11: layer 1 .* = 14 channels but gets 21. Set filters=14 in"),
        (net() + conv(16) + yolo(), r"Set filters=14 .*, or classes=3 here"),
        (net() + conv(14) + yolo(mask=[1, 2]), r":14: .* mask names anchor 2"),
        (net() + conv(14) + yolo(mask=[0, 1], num=10**9), r":12: .* at most 10,000"),
        (net() + conv(14) + yolo(scale_x_y="1,05"), r":14: scale_x_y cannot be '1,05'.* point for decimals"),
        (net() + conv(14) + yolo(anchors="6,8,14,1 000"), r":13: .* only a space between them"),
        (net() + V1_HEAD.replace("output=7", "output=8"), r"Set output=7"),
        (net() + conv(4) + section("route", layers=1), r":11: .* layers=1 is not an earlier layer"),
        (net() + conv(4) + section("route"), r":10: \[route\] has no layers"),
        (net(100, 64) + UNET, r":\d+: layer 3 .* layer 2 \(128x64x4\) and layer 0 \(100x64x4\).* to 96x64 or 128x64"),
        (net(2, 2) + conv(4, pad=0), r":7: .* 2x2x3 input is smaller than its window"),
        (net() + conv(10**9), r":5: .* the limit for each is 2,147,483,647"),
        (net() + "[maxpool]\n" * 10_001, r"at most 10,000 layers"),
        ("#" * (5 << 20), r"at most 4 MB"),
        (conv(4), r":1: a cfg starts with \[net\]"),
        (net(), r":1: there are no layers"),
        ("[net]\nwidth=8\n" + conv(4), r":1: \[net\] has no height"),
        ("\n<!DOCTYPE html>\n", r":2: this is a web page"),
        ("classes=80\ntrain=a.txt\n", r"no \[net\] section"),
        (Header((0, 2, 0)).to_bytes() + bytes(64), r"binary file, not a cfg"),
    ],
    ids=lambda value: value[-40:],
)
def test_one_message_with_place_and_remedy(text, message, tmp_path):
    with pytest.raises(DarknetError, match=message) as error:
        read_graph(write_cfg(tmp_path, text))
    assert str(error.value).startswith(str(tmp_path / "net.cfg"))


@pytest.mark.parametrize(
    "text, version, complete, dialect, letterbox",
    [
        (detector_cfg(), None, True, "pjreddie", True),
        (detector_cfg(), (0, 2, 5), True, "alexeyab", False),
        (detector_cfg(), (0, 2, 5), False, "pjreddie", True),
        (detector_cfg(), (0, 2, 0), True, "pjreddie", True),
        (detector_cfg(), (0, 1, 0), True, "pjreddie", True),
        (detector_cfg(iou_loss="ciou"), (0, 2, 0), True, "alexeyab", False),
        (net() + conv(4, activation="mish"), (0, 2, 0), True, "alexeyab", False),
        (net(letter_box=1) + conv(4), None, True, "alexeyab", True),
        (net() + V1_HEAD, (0, 2, 5), True, "pjreddie", False),
        (net(letter_box=1) + V1_HEAD, None, True, "alexeyab", False),
        (net() + conv(4) + conv(4, stride=2) + section("shortcut", from_=0), (0, 2, 5), True, "pjreddie", True),
        (net() + conv(4) + section("shortcut", from_=0, alpha=2), (0, 2, 5), True, "pjreddie", True),
    ],
)
def test_the_dialect_and_what_it_decides(text, version, complete, dialect, letterbox, tmp_path):
    cfg, weights = write_cfg(tmp_path, text), None
    if version:
        floats = read_graph(cfg).weight_floats if complete else 8
        weights = write_cfg(tmp_path, Header(version).to_bytes() + bytes(4 * floats), "net.weights")
    graph = read_graph(cfg, weights)
    assert (graph.dialect.name, graph.letterbox) == (dialect, letterbox)


def test_an_asked_dialect_wins_but_drops_no_key(tmp_path):
    graph = read_graph(write_cfg(tmp_path, detector_cfg(scale_x_y=2)), dialect="pjreddie")
    assert (graph.dialect.name, graph.letterbox, graph.heads[0].scale_x_y) == ("pjreddie", True, 2)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"anchors": "6,8 14,10"}, "a space between two numbers is read as a comma"),
        ({"anchors": "6,8,, ,14,10"}, ":27: a doubled comma is read as one"),
        ({"num": 1}, "mask goes past num=1"),
    ],
)
def test_anchors_are_read_as_meant_with_a_warning(keys, message, tmp_path):
    with pytest.warns(DarknetWarning, match=message):
        graph = read_graph(write_cfg(tmp_path, detector_cfg(mask=[0, 1], **keys)))
    assert graph.heads[0].anchor_sizes == [[6, 8], [14, 10]]


def test_defaults_follow_the_dialect(tmp_path):
    cfg = write_cfg(tmp_path, net() + section("dropout"))
    assert [read_graph(cfg, dialect=name).layers[0].probability for name in ("pjreddie", "alexeyab")] == [0.5, 0.2]


def test_a_slip_in_the_schedule_matters_only_for_training(tmp_path):
    graph = read_graph(write_cfg(tmp_path, net(learning_rate="0,001") + conv(4)))
    with pytest.raises(DarknetError, match=":5: learning_rate"):
        _ = graph.training


@pytest.mark.parametrize(
    "name, weight_floats",
    [
        ("yolov1", 197328243),
        ("yolov2", 50983561),
        ("yolov3", 62001757),
        ("yolov3-tiny", 8858734),
        ("yolov4-tiny", 6062814),
    ],
)
def test_our_cfgs_fit_the_official_weights_and_are_set_to_train(name, weight_floats):
    graph = read_graph(ROOT / "cfgs" / f"{name}.cfg")
    assert (graph.weight_floats, graph.training.batch) == (weight_floats, 64)


@needs_shared
@pytest.mark.parametrize("ours", sorted((ROOT / "cfgs").glob("yolo*.cfg")), ids=lambda path: path.stem)
def test_our_cfgs_have_the_official_graphs(ours, tmp_path):
    graph = read_graph(ours)
    text = (SHARED / "cfgs" / graph.dialect.name / ours.name).read_text()
    if ours.stem == "yolov3-tiny":  # ours has the mask that the official weights were trained with
        text = text.replace("mask = 0,1,2", "mask = 1,2,3")
    official = read_graph(write_cfg(tmp_path, text))
    assert (graph.net, graph.layers) == (official.net, official.layers)


@needs_shared
def test_the_annotated_yolov1():
    with pytest.warns(DarknetWarning, match="annotated-yolov1.cfg:5: 'Training'"):
        graph = read_graph(SHARED / "cfgs/annotated-yolov1.cfg")
    assert graph.layers == read_graph(SHARED / "cfgs/pjreddie/yolov1.cfg").layers
    training = graph.training
    assert (training.batch, training.policy, training.steps) == (64, "steps", (200, 400, 600, 20000, 30000))
