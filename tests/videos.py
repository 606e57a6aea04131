"""Making small videos, reading them back, and serving them on loopback."""

import io
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
from PIL import Image

from .support import noise


def scene(index=0, height=48, width=64):
    """Smooth, so that it survives compression, and unlike its neighbours and its own mirror images."""
    return np.asarray(Image.fromarray(noise(3, 4, seed=index)).resize((width, height), Image.Resampling.BICUBIC))


def make_video(path, milliseconds=range(0, 400, 40), size=(48, 64), codec="libx264", sound=None, prepare=None, **mux):
    tick = Fraction(1, 25 if str(path).endswith(".avi") else 1000)
    with av.open(str(path), "w", options=mux) as container:
        stream = container.add_stream(codec, 25, time_base=tick, height=size[0], width=size[1])
        if size[0] % 2 or size[1] % 2:
            stream.codec_context.pix_fmt = "yuv444p"
        if prepare:
            prepare(stream)
        if sound:
            audio = container.add_stream(sound, 8000, layout="mono")
            tone = np.sin(np.arange(8 * (milliseconds[-1] + 40), dtype=np.float32) / 4)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux([*audio.encode(samples), *audio.encode()])
        for index, stamp in enumerate(milliseconds):
            frame = av.VideoFrame.from_ndarray(scene(index, *size))
            frame.pts, frame.time_base = round(Fraction(stamp, 1000) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def played(path):
    """Each frame's time and pixels."""
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def alike(a, b):
    return a.shape == b.shape and np.abs(a.astype(int) - b).mean() < 12  # two scenes differ by about 60


@contextmanager
def serving(respond, tls=None):
    """Yields host:port. `respond` takes the request handler."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                respond(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def send_file(request, path):
    request.send_response(200)
    request.send_header("Content-Length", str(path.stat().st_size))
    request.end_headers()
    request.wfile.write(path.read_bytes())


def send_camera(request, indices, pause=0.01):
    """Motion JPEG, as network cameras serve it."""
    request.send_response(200)
    request.send_header("Content-Type", "multipart/x-mixed-replace;boundary=next")
    request.end_headers()
    for index in indices:
        Image.fromarray(scene(index)).save(jpeg := io.BytesIO(), "JPEG")
        head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
        request.wfile.write(head.encode() + jpeg.getvalue() + b"\r\n")
        time.sleep(pause)
