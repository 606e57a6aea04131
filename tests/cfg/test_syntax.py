import random
import warnings
from contextlib import suppress

import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.cfg.graph import read_graph

from ..parity.miniatures import miniature
from ..support import conv, detector_cfg, net, write_cfg

CLEAN = detector_cfg()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip(),
        CLEAN.replace("=", " =\t").replace(",", " , ").replace("\n", "  \n\n\t"),
        CLEAN.replace("filters=8", "filters=8 #test, 9").replace("]", "] ; note").replace("size=3", "size=3 // odd"),
        "# 卷积层\n".encode("gbk") + CLEAN.encode(),
        "# a\u2028b\x0cc\n" + CLEAN,
        CLEAN.replace("14,10", "14,10,").replace("filters=8", "filters=8.0").replace("width=", "width=\xa0"),
    ],
)
def test_files_as_people_save_them(saved, tmp_path):
    assert read_graph(write_cfg(tmp_path, saved)) == read_graph(write_cfg(tmp_path, CLEAN))


@pytest.mark.parametrize(
    "addition, warning",
    [
        ("filters=9", r"net.cfg:10: 'filters' is already set on line 6"),
        ("strde=2", r"net.cfg:10: .* no key 'strde'.* Did you mean 'stride'"),
        ("Training", r"net.cfg:10: 'Training' is ignored"),
        ("stride=", r"net.cfg:10: 'stride=' is ignored"),
    ],
)
def test_what_darknet_ignores_is_ignored_with_a_warning(addition, warning, tmp_path):
    with pytest.warns(DarknetWarning, match=warning):
        graph = read_graph(write_cfg(tmp_path, net() + conv(4) + addition))
    assert graph == read_graph(write_cfg(tmp_path, net() + conv(4)))


def test_a_comment_after_an_activation(tmp_path):
    with pytest.warns(DarknetWarning, match="Darknet read relu"):
        assert (
            read_graph(write_cfg(tmp_path, net() + conv(4, activation="leaky # yes"))).layers[0].activation == "leaky"
        )


def test_a_list_where_one_number_is_due(tmp_path):
    with pytest.warns(DarknetWarning, match=":5: learning_rate takes one number"):
        assert read_graph(write_cfg(tmp_path, net(learning_rate="0.5,0.1") + conv(4))).training.learning_rate == 0.5


def test_warnings_are_capped(tmp_path):
    with pytest.warns(DarknetWarning) as caught:
        read_graph(write_cfg(tmp_path, net() + conv(4) + "word\n" * 5000))
    assert len(caught) == 21


def test_damaged_cfgs_raise_only_our_error(tmp_path):
    r = random.Random(0)
    junk = [
        "0",
        "-1",
        "-99",
        "1e9",
        "99999999999",
        "2000000000",
        "nan",
        "",
        ",",
        "1,2",
        "[",
        "]",
        "[yolo]",
        "\xff",
        "9" * 5000,
    ]
    survivors = 0
    for _ in range(300):
        lines = miniature(r.choice(["pjreddie", "alexeyab"]), r.randrange(24)).splitlines()
        for _ in range(r.randint(1, 2)):
            at = r.randrange(len(lines))
            lines[at] = r.choice([lines[at].split("=")[0] + "=" + r.choice(junk), r.choice(junk), r.choice(lines)])
        with warnings.catch_warnings(action="ignore"), suppress(DarknetError):
            graph = read_graph(write_cfg(tmp_path, "\n".join(lines)))
            assert all(min(layer.shape) > 0 and layer.flops >= 0 for layer in graph.layers)
            survivors += 1
    assert 20 < survivors < 280
