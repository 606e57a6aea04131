"""docs/yolo.md stays true: its code runs, its links lead somewhere, and its figures can be drawn."""

import re

from darknet_py.cfg.syntax import read_sections
from docs import figures

from ..support import ROOT, write_cfg

PAGE = (ROOT / "docs/yolo.md").read_text(encoding="utf-8")


def test_the_code_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    assert names["x"].grad is not None


def test_the_cfg_is_the_shipped_one(tmp_path):
    def settings(section):
        return {(section.name, key, option.value) for key, option in section.options.items()}

    shipped = [settings(section) for section in read_sections(ROOT / "cfgs/shapes.cfg")]
    for section in read_sections(write_cfg(tmp_path, re.search(r"```ini\n(.*?)```", PAGE, re.DOTALL)[1])):
        assert any(settings(section) <= each for each in shipped), section.name


def test_the_links_and_figures(tmp_path):
    targets = re.findall(r"\]\(([^)#]+)", PAGE)
    assert [target for target in targets if not (ROOT / "docs" / target).exists()] == []
    figures.main(tmp_path)
    assert {f"images/{path.name}" for path in tmp_path.iterdir()} == {each for each in targets if "images/" in each}
