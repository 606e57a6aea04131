import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from darknet_py import Detector

from ..support import ROOT, noise

# Ray's API server asks the cloud providers' metadata addresses where it is, even with usage statistics off.
# A test must stay on this machine, so that server is not started. That rests on a private part of Ray 2.61, so the test
# runs only when asked for. Run it where there is no network, as under `unshare --net` with the loopback device up.
ON_THIS_MACHINE = """
import runpy, sys, ray
assert ray._private.node.Node.start_api_server
ray._private.node.Node.start_api_server = lambda *_, **__: None
ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@pytest.mark.skipif(not os.environ.get("DARKNET_PY_TEST_RAY"), reason="DARKNET_PY_TEST_RAY is not set")
def test_ray_data_finds_what_a_detector_finds(model, tmp_path):
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / f"photos/{number}.png" for number in range(6)]
    for number, path in enumerate(paths):
        Image.fromarray(noise(seed=number)).save(path)
    (tmp_path / "photos/damaged.png").write_text("not an image")
    words = ROOT / "examples/ray_data.py", *model, tmp_path / "photos", tmp_path / "out", "--workers", "2"
    environment = os.environ | LOOPBACK | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", ON_THIS_MACHINE, *words], env=environment, check=True, timeout=300)
    rows = [json.loads(line) for file in (tmp_path / "out").iterdir() for line in file.read_text().splitlines()]
    expected = Detector(*model, device="cpu")(paths)
    assert len(rows) == sum(map(len, expected)) > 0
    for path, found in zip(paths, expected, strict=True):
        assert np.allclose([row["xyxy"] for row in rows if row["path"] == str(path)], found.xyxy, atol=1e-2)
