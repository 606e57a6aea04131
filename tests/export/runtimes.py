"""Each `in_` function takes jobs, which are a file and a list of inputs, and gives each input's outputs."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from darknet_py.export import libraries

from ..support import IN_CI

HERE = Path(__file__).parent


def in_onnx_runtime(jobs, scratch):
    sessions = [libraries.session(str(path), threads=1) for path, _ in jobs]
    return [
        [session.run(None, {session.get_inputs()[0].name: x}) for x in inputs]
        for session, (_, inputs) in zip(sessions, jobs, strict=True)
    ]


def in_openvino(jobs, scratch):
    core = libraries.openvino().Core()
    models = [core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}) for path, _ in jobs]
    return [[model(x).to_tuple() for x in inputs] for model, (_, inputs) in zip(models, jobs, strict=True)]


def in_opencv_5(jobs, scratch):
    environment = os.environ | {"PYTHONPATH": _folder("DARKNET_OPENCV5", "OpenCV 5")}
    named = [(str(path), inputs, [port.name for port in onnx.load(path).graph.output]) for path, inputs in jobs]
    (scratch / "jobs").write_bytes(pickle.dumps(named))
    command = [sys.executable, HERE / "in_opencv5.py", scratch / "jobs", scratch / "results"]
    subprocess.run(command, env=environment, check=True)
    return pickle.loads((scratch / "results").read_bytes())


def in_node(jobs, scratch):
    settings = {"NODE_PATH": _folder("DARKNET_NODE_MODULES", "onnxruntime-node"), "ORT_DISABLE_TELEMETRY": "1"}
    listed = [(str(path), [{"data": x.ravel().tolist(), "dims": x.shape} for x in inputs]) for path, inputs in jobs]
    (scratch / "jobs.json").write_text(json.dumps(listed))
    printed = subprocess.check_output(["node", HERE / "in_node.js", scratch / "jobs.json"], env=os.environ | settings)
    return [[[np.reshape(*output) for output in outputs] for outputs in job] for job in json.loads(printed)]


def relative_rows(detections, image):
    """An end-to-end file's output as rows of class, score, cx, cy, w, h."""
    corners = detections[:, :4] / np.tile(image.shape[1::-1], 2)
    starts, ends = corners[:, :2], corners[:, 2:]
    return np.hstack([detections[:, 5:], detections[:, 4:5], (starts + ends) / 2, ends - starts])


def _folder(variable, content):
    folder = os.environ.get(variable)
    assert folder or not IN_CI, f"CI must run the files in {content}"
    return folder or pytest.skip(f"{variable} does not name a folder with {content}")
