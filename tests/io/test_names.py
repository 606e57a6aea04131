import pytest

from darknet_py import DarknetWarning
from darknet_py.io.names import choose_names, read_names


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
    with pytest.warns(DarknetWarning, match=r"obj\.names names the classes, only because"):
        assert choose(2, junk=bytes(9), other="a\nb\nc\n", obj="cat\ndog\n\n\n")[0] == ("cat", "dog")
    with pytest.warns(DarknetWarning, match=r"obj.names, .*pets.names: .* --names"):
        assert choose(2, pets="x\ny")[0] == ("0", "1")
    assert choose(2, best="u\nv")[0] == ("u", "v")
    assert choose(2, net="p\nq")[0] == ("p", "q")
    assert choose(2, "pets")[0] == ("x", "y")


def test_a_projects_file_needs_no_warning(choose, tmp_path, recwarn):
    (tmp_path / "obj.data").touch()
    assert choose(2, obj="cat\ndog", stray="x\ny")[0] == ("cat", "dog") and not recwarn
    (tmp_path / "obj.cfg").touch()
    with pytest.warns(DarknetWarning, match="none is used"):
        assert choose(2)[0] == ("0", "1")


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


@pytest.mark.parametrize(
    "content, names, message",
    [("x\n", "x1", "1 name, but .* 2 classes"), ("x\ny\nz", "xy", "3 names"), (b"x\ncaf\xe9", "x1", ":2: .* UTF-8")],
)
def test_flawed_files_still_name_each_class(content, names, message, choose):
    with pytest.warns(DarknetWarning, match=message):
        assert choose(2, "a", a=content)[0] == tuple(names)


@pytest.mark.parametrize("names", ["[no,\xa0'010', 2]", "\n  - no\n  - 010\n  - 2", "\n  1: 010\n  0: no\n  2:"])
def test_a_data_yaml_gives_its_names(names, tmp_path):
    (tmp_path / "data.yaml").write_text(f"train: images\nnames: {names}", encoding="utf-8")
    assert read_names(tmp_path / "data.yaml") == ("no", "010", "2")
