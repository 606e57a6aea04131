"""`serve` beside `detect` and a plain FastAPI app on OpenCV 4: python -m benchmarks.serve [SET ...] [--seconds S]

All get the same JPEGs, the servers as forms on kept connections. The clients run on the same cores as the server.
"""

import argparse
import asyncio
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import cycle, islice, product, takewhile
from pathlib import Path

import psutil
from PIL import Image
from urllib3 import encode_multipart_formdata

from darknet_py import Detector
from darknet_py.utils.threads import usable_cores

from .models import SHARED, machine, photo, prepare

SIZES = {"320x320": (320, 320), "1920x1080": (1920, 1080), "4000x3000": (4000, 3000)}
CLIENTS = 16
THREADS = usable_cores()  # stated, or each program would leave cores to the others between its turns
FASTAPI = """
import sys, threading, cv2, numpy as np, uvicorn
from fastapi import FastAPI, UploadFile

model = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(*sys.argv[1:3]))
model.setInputParams(1 / 255, (416, 416), swapRB=True)
app, lock = FastAPI(telemetry={"auto_configure": False}), threading.Lock()

@app.post("/detect")
def detect(image: UploadFile):
    pixels = cv2.imdecode(np.frombuffer(image.file.read(), np.uint8), cv2.IMREAD_COLOR)
    with lock:
        found = model.detect(pixels, 0.25, 0.45)
    return [{"class_id": int(id), "confidence": float(score), "box": box.tolist()} for id, score, box in zip(*found)]

uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[-1]), log_level="warning")
"""


def jpegs(name, folder):
    if name == "photos" and (paths := sorted(SHARED.glob("data/coco-sample/images/*.jpg"))):
        return paths
    Image.fromarray(photo(SIZES.get(name, (640, 480)))).save(path := Path(folder, f"{name}.jpg"), quality=90)
    return [path]


def post(jpeg):
    """The form that `requests` sends. Its boundary's length matters, as a short one takes longer to search for."""
    body, kind = encode_multipart_formdata({"image": ("a.jpg", jpeg)})
    head = f"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


@contextmanager
def server(*words):
    """Yields its port once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([sys.executable, *words, "--port", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                if process.poll() is not None:
                    raise SystemExit("A server did not start. Install the extra `bench`.")
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
                    connection.recv(1)
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.kill()


async def ask(connection, request):
    reader, writer = connection
    writer.write(request)
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head
    await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


async def server_rate(port, images, seconds):
    times, requests, end = [], cycle(list(map(post, images))), time.perf_counter() + seconds

    async def client():
        connection = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < end:
            await ask(connection, next(requests))
            times.append(time.perf_counter())
        connection[1].close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return rate(times)


def rate(times):
    """A slope, since results come in batches, and the first of them would count without their time."""
    return 1 / statistics.linear_regression(range(len(times)), times).slope


async def milliseconds(ours, theirs, detector, images, seconds):
    """The median for our server, for a call in this process, and for their server. They take turns of 5 images."""
    connections = {port: await asyncio.open_connection("127.0.0.1", port) for port in (ours, theirs)}
    waits, upcoming, end = {ours: [], None: [], theirs: []}, cycle(images), time.perf_counter() + seconds
    while time.perf_counter() < end:
        for port, image in product(waits, islice(upcoming, 5)):
            request, start = post(image), time.perf_counter()
            await ask(connections[port], request) if port else detector(image)
            waits[port].append(time.perf_counter() - start)
    for _, writer in connections.values():
        writer.close()
    return [1000 * statistics.median(each) for each in waits.values()]


@contextmanager
def detecting(model, paths, folder):
    """Yields a function that lets one long `detect` run for some seconds, and gives its rate."""
    (listed := Path(folder, "list.txt")).write_text("\n".join(map(str, islice(cycle(paths), 50_000))), "utf-8")
    words = [sys.executable, "-m", "darknet_py", "detect", *model, listed, f"--threads={THREADS}"]
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        results = (time.perf_counter() for line in process.stdout if line.rstrip().endswith(b" found"))

        def turn(seconds):
            process.resume()
            *_, start = islice(results, CLIENTS)  # these were in hand when it was paused
            times = list(takewhile(lambda now: now < start + seconds, results))
            process.suspend()
            return rate(times)

        try:
            turn(1)  # past its start
            yield turn
        finally:
            process.kill()


def one_round(ours, theirs, detect_rate, detector, images, seconds):
    """A value for each of the table's columns. A machine's speed drifts, so shares are taken within a round."""
    our_rate, command_rate = asyncio.run(server_rate(ours, images, seconds)), detect_rate(seconds)
    their_rate = asyncio.run(server_rate(theirs, images, seconds))
    waits = asyncio.run(milliseconds(ours, theirs, detector, images, seconds))
    return our_rate, command_rate, 100 * our_rate / command_rate, their_rate, *waits, waits[0] - waits[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"photos, {', '.join(SIZES)} (default: all)")
    parser.add_argument("--seconds", type=float, default=0.7, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=40, help="in which the programs take turns; the median counts")
    arguments = parser.parse_args()
    print(f"{machine()}\n\nImages a second with {CLIENTS} clients, and milliseconds with one.\n")
    print("| JPEGs | `serve` | `detect` | % | FastAPI | `serve`, ms | `Detector`, ms | FastAPI, ms | Added, ms |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as folder:
        model = prepare("yolov4-tiny", 416, folder)[:2]
        (detector := Detector(*model, threads=THREADS)).warm_up()
        serve = "-m", "darknet_py", "serve", *model, f"--threads={THREADS}"
        with server(*serve) as ours, server("-c", FASTAPI, *model) as theirs:
            for port in (ours, theirs):  # to warm them up
                asyncio.run(server_rate(port, [jpegs("320x320", folder)[0].read_bytes()], 0.5))
            for name in arguments.sets or ["photos", *SIZES]:
                paths = jpegs(name, folder)
                with detecting(model, paths, folder) as detect_rate:
                    job = ours, theirs, detect_rate, detector, [path.read_bytes() for path in paths], arguments.seconds
                    rounds = [one_round(*job) for _ in range(arguments.rounds)]
                cells = [f"{statistics.median(column):.1f}" for column in zip(*rounds, strict=True)]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
