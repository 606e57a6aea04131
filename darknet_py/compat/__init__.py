"""Stand-ins for other programs' Python modules: `darknet` for darknet.py, and `dnn` for OpenCV 4's cv2.dnn."""
