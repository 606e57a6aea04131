"""Runs MODEL.onnx on IMAGES.npy into OUTPUTS.npz. OpenCV 5 cannot share a process with OpenCV 4."""

import sys

import cv2
import numpy as np

if __name__ == "__main__":
    assert cv2.__version__.startswith("5."), cv2.__version__
    model, images, outputs = sys.argv[1:]
    net = cv2.dnn.readNetFromONNX(model)
    net.setInput(np.load(images))
    np.savez(outputs, *net.forward(["boxes", "scores"]))
