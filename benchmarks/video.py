"""`detect` on 1080p video beside an OpenCV 4 loop, or its memory over an hour: python -m benchmarks.video [hour]"""

import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from .commands import measure
from .models import ROOT, machine, photo, prepare

FRAMES = 600
RATE = 30
DETECT = ["-m", "darknet_py", "detect", "--device", "cpu", "-out", "out.jsonl"]
OPENCV_LOOP = """
import sys, cv2
cfg, weights, source, *target = sys.argv[1:]
model = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(cfg, weights))
model.setInputParams(1 / 255, (416, 416), swapRB=True)
video = cv2.VideoCapture(source)
writer = target and cv2.VideoWriter(target[0], cv2.VideoWriter_fourcc(*"mp4v"), 30, (1920, 1080))
while (frame := video.read()[1]) is not None:
    found = list(zip(*model.detect(frame, 0.25, 0.45)))
    print(found)
    if writer:
        for class_id, score, box in found:
            cv2.rectangle(frame, box, (0, 255, 0), 4)
            cv2.putText(frame, f"{class_id} {score:.0%}", box[:2], cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
        writer.write(frame)
if writer:
    writer.release()
"""


def film(path, frames, width, height):
    """The sample photo as a swaying camera sees it, in H.264. One second is encoded, and its packets are repeated."""
    scene = photo((width + width // 10, height + height // 10))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=width, height=height)
        packets = []
        for angle in np.linspace(0, 2 * np.pi, RATE, endpoint=False):
            left, top = int(width // 20 * (1 + np.cos(angle))), int(height // 20 * (1 + np.sin(angle)))
            packets += stream.encode(av.VideoFrame.from_ndarray(scene[top : top + height, left : left + width]))
        packets += stream.encode()
        for second in range(frames // RATE):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                copy.pts, copy.dts, copy.duration = packet.pts + second * RATE, packet.dts + second * RATE, 1
                container.mux(copy)


def row(title, frames, arguments, folder):
    seconds, megabytes = measure(arguments, folder)
    print(f"| {title} | {frames:,} | {seconds:.1f} | {frames / seconds:.1f} | {megabytes:,.0f} |", flush=True)


def speed(folder):
    job = [*prepare("yolov4-tiny", 416, folder)[:2], "in.mp4"]
    film(Path(folder, "in.mp4"), RATE, 160, 96)
    for _ in range(2):  # the second run of a model fills the cache
        measure([*DETECT, *job], folder)
    film(Path(folder, "in.mp4"), FRAMES, 1920, 1080)
    row("yolov4-tiny, 1080p, results only", FRAMES, [*DETECT, *job], folder)
    row("the same, OpenCV 4", FRAMES, ["-c", OPENCV_LOOP, *job], folder)
    row("yolov4-tiny, 1080p, drawn and saved as H.264", FRAMES, [*DETECT, *job, "--save", "out.mp4"], folder)
    row("the same, OpenCV 4, saved as MPEG-4 part 2", FRAMES, ["-c", OPENCV_LOOP, *job, "cv.mp4"], folder)


def memory(folder):
    job = [ROOT / "cfgs/shapes.cfg", ROOT / "weights/shapes.weights", "in.mp4", "--size", "64", "--save", "out.mp4"]
    for minutes in (6, 60):
        film(Path(folder, "in.mp4"), minutes * 60 * RATE, 160, 96)
        row(f"shapes at 64, {minutes} minutes of 160x96, saved", minutes * 60 * RATE, [*DETECT, *job], folder)


def main():
    print(f"{machine()}\n\n| Whole process | Frames | Seconds | Frames a second | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        (memory if "hour" in sys.argv[1:] else speed)(folder)


if __name__ == "__main__":
    main()
