import os
import subprocess
import sys

from ..support import ROOT

SCRIPT = """
import sys
from darknet_py.export import libraries

sys.modules["openvino_telemetry"] = None  # so that a failure of this test reports nothing either
library = libraries.openvino()
assert library.Core().available_devices and callable(library.convert_model)
assert not [name for name in sys.modules if name.startswith("openvino.tools.ovc")]
libraries.onnxruntime().get_available_providers()
"""


def test_the_runtimes_start_without_their_telemetry(tmp_path):
    """Left alone, each keeps an identifier for its reports under the home folder."""
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
    }
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
    assert not list(tmp_path.iterdir())
