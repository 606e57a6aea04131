"""Runs the jobs in one pickle into another. OpenCV 5 cannot share a process with OpenCV 4."""

import pickle
import sys
from pathlib import Path

import cv2


def run(model, inputs, names):
    net = cv2.dnn.readNetFromONNX(model)
    for x in inputs:
        net.setInput(x)
        yield [output.copy() for output in net.forward(names)]


if __name__ == "__main__":
    assert cv2.__version__.startswith("5."), cv2.__version__
    jobs, results = map(Path, sys.argv[1:])
    results.write_bytes(pickle.dumps([list(run(*job)) for job in pickle.loads(jobs.read_bytes())]))
