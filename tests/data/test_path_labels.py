import random
from pathlib import Path

import numpy as np
import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.cfg.graph import read_graph
from darknet_py.cfg.layers.softmax import NO_TRUTH
from darknet_py.data.classified import read_classified
from darknet_py.data.datafile import read_data_file
from darknet_py.data.path_labels import one_class_each

from ..classifier_project import TREE, classifier_cfg, write_data
from ..support import noise, section, write_cfg

pytestmark = pytest.mark.usefixtures("scratch_folder")


@pytest.mark.parametrize(
    "labels, meant",
    [
        ("cat,dog", {"/cats_vs_dogs/train/cat.1.jpg": "cat", "/cats_vs_dogs/train/dog.1.jpg": "dog"}),
        ("cat,dog", {"a/cat_or_dog/cat1.jpg": "cat", "b/vacation/dog1.jpg": "dog", "dog/with_cat.jpg": "dog"}),
        ("cat,dog", {"Cats/1.jpg": "cat", "DOG/cat_and_me.jpg": "dog", "x/mydog.jpg": "dog"}),
        ("male,female", {"male/1.jpg": "male", "female/1.jpg": "female", "Female/2.jpg": "female"}),
        ("mask,no_mask", {"1_mask.jpg": "mask", "2_no_mask.jpg": "no_mask", "No Mask/3.jpg": "no_mask"}),
        ("glass,glasses", {"glass/1.jpg": "glass", "glasses/1.jpg": "glasses"}),
        ("0,1,7,10", {"v1/train/7/10.png": "7", "v1/train/10/1.png": "10", "v1/train/170_0.png": "0"}),
        ("_3.,_7.", {"3/3_7.png": "_7.", "7/7_3.png": "_3."}),
        ("/a/,/b/", {"data/a/b.png": "/a/", "data/b/a.png": "/b/"}),
        ("a,A,g,n,p", {"a/1.png": "a", "A/1.png": "A", "1_g.png": "g"}),
        ("caf\u00e9,猫", {"cafe\u0301/1.jpg": "caf\u00e9", "黒猫1.jpg": "猫"}),
        ("cat,dog", {"/data/dog/1.jpg": "dog", "/data/dog/2.jpg": "dog", "/data/dog/cat.jpg": "dog"}),
        ("cat,dog", {"/education/dog/1.jpg": "dog", "/education/bird/1.jpg": "", "/education/bird/2.jpg": ""}),
        ("cat,dog", {"cat/1.jpg": "cat", "cat_and_dog.jpg": "cat,dog", "cat/dog/1.jpg": "cat,dog", "dog.jpg": "dog"}),
    ],
)
def test_a_path_gets_the_class_that_was_meant(labels, meant):
    labels = labels.split(",")
    found = one_class_each(list(meant), labels)
    assert [",".join(labels[index] for index in classes) for classes in found] == list(meant.values())


def test_a_list_that_darknet_reads_as_whole_words_is_read_the_same():
    draw = random.Random(0)

    def word():
        return "".join(draw.choices("abAB1", k=draw.randint(1, 4)))

    compared = 0
    for _ in range(300):
        labels = list(dict.fromkeys(word() for _ in range(4)))
        paths = [f"{n % 2 + 7}/{word()}/{word()}_{draw.choice(labels)}-{word()}.png" for n in range(40)]
        darknets = {path: tuple(i for i, label in enumerate(labels) if label in path) for path in paths}
        clear = {path: classes for path, classes in darknets.items() if len(classes) == 1}
        if {path[0] for path in clear} == {"7", "8"}:
            assert one_class_each(list(clear), labels) == list(clear.values())
            compared += len(clear)
    assert compared > 1000


def read(paths, labels, ending=None, outputs=None, **options):
    write_data(dict.fromkeys(paths, noise(4, 4)), labels, **options.pop("keys", {}))
    graph = read_graph(write_cfg(Path(), classifier_cfg(outputs or len(labels), ending)))
    return read_classified(read_data_file("net.data"), "train", graph, **options)


def truths(dataset, smoothing=0):
    return [dataset.truth(dataset.labels(index), smoothing).tolist() for index in range(len(dataset))]


@pytest.mark.parametrize("keys", [{}, {"tree": "life.tree"}])
def test_a_tree_teaches_only_the_choices_above_a_class(keys):
    Path("life.tree").write_text(TREE)
    labels, x = [line.split()[0] for line in TREE.splitlines()], NO_TRUTH
    dataset = read(["animal/dog/1_pug.png", "plant/2.png"], labels, section("softmax", tree="life.tree"), keys=keys)
    assert truths(dataset) == [[1, 0, 0, 1, x, x, 1, 0], [0, 1, x, x, x, x, x, x]]


def test_groups_take_a_class_each_and_a_logistic_takes_any_number():
    labels = ["red", "blue", "car", "van"]
    grouped = read(["red/van.png", "blue/car.png"], labels, section("softmax", groups=2))
    assert truths(grouped) == [[1, 0, 0, 1], [0, 1, 1, 0]]
    free = read(["red_blue_car_van.png", "other.png"], labels, section("logistic"))
    assert truths(free) == [[1, 1, 1, 1], [0, 0, 0, 0]]


def test_smoothing_shares_a_little_among_the_other_classes():
    np.testing.assert_allclose(truths(read(["x.png", "y.png", "z.png"], "xyz"), 0.1)[0], [0.9, 0.05, 0.05])


@pytest.mark.parametrize(
    "paths, labels, options, message",
    [
        (["cat.png", "emu.png", "yak.png"], ["cat", "dog"], {}, "train.list: emu.png has no class"),
        (["cat.png", "cat_dog.png", "dog_cat.png"], ["cat", "dog"], {}, "cat_dog.png could be 'cat' or 'dog'"),
        (["vacation/1.png", "vacation/2.png"], ["cat", "dog"], {}, "every path names 'cat'"),
        (["cat.png"], ["cat", "dog"], {"keys": {"tree": "labels.list"}}, "net.data:5: this is not the tree"),
        (["cat.png"], ["cat", "dog", "cat"], {}, "labels.list:3: 'cat' is also"),
        (["cat.png"], ["cat", "dog"], {"outputs": 5}, "labels.list: 2 labels, but the net has 5 outputs"),
        (["cat.png"], ["cat", "dog"], {"outputs": 1}, "labels.list: 2 labels"),
    ],
)
def test_unclear_data_is_explained(paths, labels, options, message):
    with pytest.raises(DarknetError, match=message):
        read(paths, labels, **options)


def test_an_isolated_unclear_path_is_left_out():
    with pytest.warns(DarknetWarning, match=r"emu\.png has no class"):
        assert read(["cat.png", "emu.png", "dog.png"], ["cat", "dog"]).images == ["cat.png", "dog.png"]


def test_a_stale_class_count_only_warns():
    with pytest.warns(DarknetWarning, match="classes=7, but"):
        assert len(read(["cat.png", "dog.png"], ["cat", "dog"], keys={"classes": 7})) == 2


def test_a_class_without_images_is_reported():
    with pytest.warns(DarknetWarning, match="no image for 1 of the classes, such as 'emu'"):
        assert read(["cat.png", "dog.png"], ["cat", "dog", "emu"]).counts().tolist() == [1, 1, 0]
