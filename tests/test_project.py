"""The package as a whole: its layering, and that it installs."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from PIL import Image

from .support import ROOT, noise

# Each part imports only from earlier ones.
WITHOUT_TORCH = """errors files prefetch cfg weights images fonts drawing detections classification formats names inputs
    outputs zoo download charts video data"""
ORDER = [
    *WITHOUT_TORCH.split(),
    "torch",
    *["boxes", "anchors", "placement", "nn", "deltas", "export", "engine", "tiles", "evaluate", "accuracy", "train"],
    *["parity", "timing", "compat", "checks", "templates"],
    "cli",
    "__main__",
]


def imported_parts(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            name = resolve_name("." * node.level + (node.module or ""), package)
            yield name.removeprefix("darknet_py.").split(".")[0]


def test_imports_point_one_way():
    for path in set((ROOT / "darknet_py").rglob("*.py")) - {ROOT / "darknet_py/__init__.py"}:
        rank = ORDER.index(path.relative_to(ROOT).with_suffix("").parts[1])
        assert not set(imported_parts(path)) & set(ORDER[rank + 1 :]), path


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_detects_outside_the_checkout(source, model, tmp_path):
    clone, site = tmp_path / "clone", tmp_path / "site"
    shutil.copytree(ROOT / "darknet_py", clone / "darknet_py", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "cfgs", clone / "cfgs")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-build-isolation", "--no-index")
    if source == "wheel":
        run(*pip, "wheel", *offline, "-w", tmp_path, clone)
        package = next(tmp_path.glob("*.whl"))
    else:
        for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=clone)
        package = f"git+{clone.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    Image.fromarray(noise()).save(tmp_path / "a.png")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import darknet_py.cli.main as m; print(m.__file__)", **outside).startswith(
        str(site)
    )
    assert "%" in run(sys.executable, "-m", "darknet_py", "detect", *model, "a.png", **outside)
    assert (tmp_path / "predictions.jpg").exists() and (site / "share/darknet_py/yolov4-tiny.cfg").exists()
