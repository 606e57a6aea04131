import pytest

from darknet_py import DarknetError, DarknetWarning
from darknet_py.io.names import choose_names


@pytest.fixture
def choose(tmp_path):
    def run(classes, given=None, **files):
        for stem, content in files.items():
            (tmp_path / f"{stem}.names").write_bytes(content if isinstance(content, bytes) else content.encode())
        path = given and tmp_path / f"{given}.names"
        return choose_names(path, classes, tmp_path / "net.cfg", tmp_path / "net_best.weights")

    return run


def test_without_a_file(choose):
    (coco, coco_origin), (voc, voc_origin) = choose(80), choose(20)
    assert (coco[16], coco_origin[:4], voc[11], voc_origin[:3]) == ("dog", "COCO", "dog", "VOC")
    assert choose(3)[0] == ("0", "1", "2")


def test_the_file_that_fits(choose):
    assert choose(2, junk=bytes(9), other="a\nb\nc\n", obj="cat\ndog\n\n\n")[0] == ("cat", "dog")
    with pytest.raises(DarknetError, match=r"obj.names, .*pets.names: .* --names"):
        choose(2, pets="x\ny")
    assert choose(2, net="p\nq")[0] == ("p", "q")
    assert choose(2, "pets")[0] == ("x", "y")


def test_another_models_file_is_passed_over(choose, tmp_path):
    (tmp_path / "shapes.weights").touch()
    assert choose(2, shapes="circle\nsquare")[0] == ("0", "1")


def test_a_namesake_that_does_not_fit_is_reported(choose):
    with pytest.warns(DarknetWarning, match=r"net\.names: not used"):
        assert choose(2, net="only")[0] == ("0", "1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_script(encoding, choose):
    assert choose(2, "a", a='猫 \r\n"b" #\\\r\n'.encode(encoding))[0] == ("猫", '"b" #\\')


def test_a_blank_line_keeps_its_index(choose):
    with pytest.warns(DarknetWarning, match=r"a\.names:2"):
        assert choose(3, "a", a="x\n\nz")[0] == ("x", "1", "z")


@pytest.mark.parametrize("content, message", [("x\n", "1 names, but .* classes=2"), (b"x\ncaf\xe9", ":2: .* UTF-8")])
def test_bad_files(content, message, choose):
    with pytest.raises(DarknetError, match=message):
        choose(2, "a", a=content)
