import importlib.util

import pytest

from ..support import ROOT


@pytest.fixture(scope="session")
def shapes_data(tmp_path_factory):
    """The .data file of 40 labelled images for the shipped detector."""
    spec = importlib.util.spec_from_file_location("shapes", ROOT / "examples/shapes.py")
    shapes = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(shapes)
    return shapes.write(tmp_path_factory.mktemp("shapes"), 0, 40)
