import shutil
import sys

import pytest

from .material import fill


@pytest.fixture(scope="session")
def _filled(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("darknet"))


@pytest.fixture
def folder(_filled, tmp_path, monkeypatch):
    """The working directory, with list.txt on stdin."""
    shutil.copytree(_filled, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with open("list.txt") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield tmp_path
