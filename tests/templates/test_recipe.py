"""The schedule that `new` writes."""

from pathlib import Path

import pytest

from darknet_py.cfg.graph import read_graph
from darknet_py.templates.editing import edited
from darknet_py.templates.recipe import for_fine_tuning
from examples import shapes

from ..support import ROOT


@pytest.mark.parametrize("template, frozen", [("yolov4-tiny", 9), ("yolov3-tiny", 5), ("yolov2", 7), ("yolov1", 3)])
def test_fine_tuning_passes_check_and_keeps_the_dialect(template, frozen, cli):
    Path("photos").mkdir()
    shapes.write(Path("photos").absolute(), 22, 0, (64, 56))
    status, _, err = cli("new", template, "a", "--pictures", "photos", "--classes", 80)
    assert status == 0 and "340 iterations of 8 images" in err and "136 epochs" in "".join(err.splitlines()[-3:])
    graph = read_graph("a.cfg")
    assert graph.dialect == read_graph(ROOT / f"cfgs/{template}.cfg").dialect
    assert [layer.index for layer in graph.layers if layer.train_options.stopbackward] == [frozen]
    assert (graph.training.adam, graph.training.decay, graph.heads[-1].train_options.random) == (True, 0, 0)
    resize = 1.1 if template == "yolov4-tiny" else 1  # only that template has the key
    assert {(head.train_options.jitter, head.train_options.resize) for head in graph.heads} == {(0.1, resize)}
    assert cli("check", "a.cfg")[1].endswith("0 errors, 0 warnings\n")


@pytest.mark.parametrize("classes, frozen, iou_thresh", [(1, 17, 0.3), (5, 9, 0.3), (6, 9, 1)])
def test_the_classes_decide_what_is_frozen_and_which_anchors_learn(classes, frozen, iou_thresh, tmp_path):
    template = read_graph(ROOT / "cfgs/yolov4-tiny.cfg")
    (tmp_path / "a.cfg").write_bytes(edited(template, for_fine_tuning(template, 300, classes, None)))
    graph = read_graph(tmp_path / "a.cfg")
    assert [layer.index for layer in graph.layers if layer.train_options.stopbackward] == [frozen]
    assert [head.train_options.iou_thresh for head in graph.heads] == [pytest.approx(iou_thresh)] * 2


def test_from_scratch_counts_only_classes_with_boxes(cli):
    Path("photos").mkdir()
    shapes.write(Path("photos").absolute(), 22, 0, (64, 56))
    cli("new", "yolov4-tiny", "a", "--pictures", "photos", "--classes", 80, "--from-scratch")
    graph = read_graph("a.cfg")
    assert graph.training.max_batches == 6000 and not any(layer.train_options.stopbackward for layer in graph.layers)


@pytest.mark.parametrize("photos, epochs, batch", [(20, 136, 8), (300, 35, 8), (5000, 10, 16), (20_000, 10, 64)])
def test_more_photos_get_fewer_epochs_and_larger_batches(photos, epochs, batch, tmp_path):
    template = read_graph(ROOT / "cfgs/yolov4-tiny.cfg")
    (tmp_path / "a.cfg").write_bytes(edited(template, for_fine_tuning(template, photos, 2, None)))
    graph = read_graph(tmp_path / "a.cfg")
    assert (round(graph.training.max_batches * batch / photos), graph.training.images) == (epochs, batch)
    assert any(layer.train_options.stopbackward for layer in graph.layers) == (photos < 1000)
