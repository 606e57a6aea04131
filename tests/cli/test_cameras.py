"""Live sources: all at once, and for as long as the job runs."""

import itertools
import json
import socket
import threading
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from pathlib import Path

import av
import pytest

from darknet_py import DarknetError, Detector, detect_video
from darknet_py.cli import detect
from darknet_py.inference.video import Video, watch
from darknet_py.io.outputs import Outputs, Target
from darknet_py.io.video import feeds
from darknet_py.io.video.sources import Source, distinctly_named

from ..rtsp import MEDIAMTX, Camera, film
from ..videos import make_video, played, scene, send_camera, serving
from .test_detect_video import lines


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(feeds, "FIRST_WAIT", 0.01)


@pytest.fixture
def until(monkeypatch):
    """Presses Ctrl-C once `is_enough` of the results so far, and returns the list that they go to."""

    def install(is_enough):
        seen = []

        def print_result(text):
            seen.append(json.loads(text))
            if is_enough(seen):
                raise KeyboardInterrupt

        monkeypatch.setattr(detect, "print_result", print_result)
        return seen

    return install


def ids(results):
    return {found["track_id"] for each in results for found in each["objects"]}


def endless(request):
    send_camera(request, itertools.count())


def test_a_camera_that_hangs_up_is_tried_at_growing_intervals(model, cli, until):
    visits = []

    def respond(request):
        visits.append(time.monotonic())
        if 1 < len(visits) < 7:
            return request.send_error(503)
        send_camera(request, range(5) if len(visits) == 1 else itertools.count())

    seen = until(lambda seen: seen[-1]["frame_id"] > 8)
    with serving(respond) as host:
        status, _, err = cli("detect", *model, f"http://me:sesame@{host}/", "--save", "desk.mp4")
    assert status == 130 and err.count("Reconnecting.") == err.count(" is back, after ") == 1 and "sesame" not in err
    assert len(visits) == 7 and visits[6] - visits[5] >= 0.32
    for key in ("frame_id", "time"):
        assert all(a[key] < b[key] for a, b in itertools.pairwise(seen))
    assert abs(datetime.fromisoformat(seen[-1]["timestamp"]).timestamp() - time.time()) < 120
    assert len(played("desk.mp4")) == len(seen) and played("desk.mp4")[-1][0] > 0.6


def test_detect_video_reconnects_when_asked(model, tmp_path):
    stream = make_video(tmp_path / "a.ts", range(0, 1000, 40)).read_bytes()

    def respond(request):
        request.send_response(200)
        request.end_headers()
        request.wfile.write(stream)

    with serving(respond) as host:
        frames = detect_video(Detector(*model), f"http://{host}/", live=True, reconnect=True)
        with closing(frames):
            assert any(frame.number > 70 for frame, _ in frames)  # a connection has 25


def test_a_recordings_sound_goes_on_after_a_reconnection_and_ends_with_its_last_frame(model, tmp_path):
    stream = make_video(tmp_path / "a.ts", range(0, 1000, 40), sound="aac").read_bytes()
    longer = make_video(tmp_path / "b.ts", range(0, 12_000, 40), sound="aac").read_bytes()
    visits, may_return, over = itertools.count(), threading.Event(), threading.Event()

    def respond(request):
        is_recorded = next(visits) < 2
        assert is_recorded or may_return.wait(60)
        request.send_response(200)
        request.end_headers()
        request.wfile.write(stream if is_recorded else longer)
        assert is_recorded or over.wait(60)

    with serving(respond) as host:
        target = Target(tmp_path / "out.mp4", Outputs([]))
        video = Video(Source.of(f"http://{host}/"), save=target, live=True, reconnects=True)
        with closing(watch(Detector(*model), [video])) as records:
            last = next(record.frame for _, record in records if record.frame.number == 50)
            may_return.set()
            deadline = time.monotonic() + 30
            while video.reader.frames_read < 125 and time.monotonic() < deadline:
                time.sleep(0.01)
            assert video.reader.frames_read >= 125
        over.set()
    with av.open(str(tmp_path / "out.mp4")) as saved:
        assert [frame.time for frame in saved.decode(audio=0)][-1] == pytest.approx(last.time, abs=0.3)


def test_channels_have_their_own_names_ids_and_recordings(model, cli, until):
    def has_all(seen):
        return len({each["filename"] for each in seen if each["objects"]}) == 3

    with serving(endless) as host:
        words = "detect", *model, *(f"http://{host}/{n}?key=sesame" for n in range(3)), "--track", "-out", "out.jsonl"
        first = until(has_all)
        err = cli(*words, "--save", "drawn", "--save-crops", "crops", "-thresh", ".5")[2]
        second = until(has_all)
        cli(*words, "--resume", "-thresh", ".5")
    names = [f"http://{host}", f"http://{host} #2", f"http://{host} #3"]
    by_name = [ids(each for each in first if each["filename"] == name) for name in names]
    assert all(by_name) and sum(map(len, by_name)) == len(ids(first)) and min(ids(second)) > max(ids(first))
    assert max(Counter((each["filename"], each["frame_id"]) for each in first + second).values()) == 1
    assert lines(Path("out.jsonl").read_bytes()) == first + second
    assert sorted(path.stem for path in Path("drawn").iterdir()) == ["stream", "stream_2", "stream_3"]
    assert len(list(Path("crops").glob("*/stream*.jpg"))) == sum(len(each["objects"]) for each in first)
    assert "sesame" not in err + "".join(path.read_text("utf-8") for path in Path().glob("out.*"))


def test_a_slow_model_is_shared_fairly_and_a_silent_camera_stalls_no_other(model):
    over, detector = threading.Event(), Detector(*model)
    detector.batch_size = 1

    def respond(request):
        if request.path == "/silent":
            over.wait(60)
        send_camera(request, itertools.count(), 0.002 if request.path == "/fast" else 0.01)

    with serving(respond) as host:
        sources = distinctly_named(Source.of(f"http://{host}/{path}") for path in ("silent", "fast", "slow"))
        with closing(watch(detector, map(Video, sources))) as results:
            names = (record.name for _, record in results)
            next(name for name in names if name == sources[2].name)
            turns = Counter(name for name in itertools.islice(names, 16) if not time.sleep(0.05))
            over.set()
    assert turns[sources[1].name] >= 5 <= turns[sources[2].name]


@pytest.mark.parametrize("paths", [["wrong"], ["wrong", "right"], ["right", "wrong"]], ids=str)
def test_a_wrong_password_at_the_start_ends_the_job(paths, model, cli):
    with serving(lambda request: endless(request) if request.path == "/right" else request.send_error(401)) as host:
        status, _, err = cli("detect", *model, *(f"http://{host}/{path}" for path in paths))
    assert status == 1 and "401" in err and "Check the address, the password" in err and "Reconnecting" not in err


def test_a_wrong_port_at_the_start(model, cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        status, _, err = cli("detect", *model, f"rtsp://127.0.0.1:{unused.getsockname()[1]}/door")
    assert status == 1 and "cannot be opened as a video" in err


def test_a_file_can_play_the_camera_until_another_thread_stops_it(model, tmp_path):
    video, stop = (
        Video(Source.of(make_video(tmp_path / "a.mp4", [0, 40])), live=True, reconnects=True),
        threading.Event(),
    )
    for _, record in watch(Detector(*model), [video], stop=stop):
        if record.number > 4:
            stop.set()
    assert record.frame.time > 0.16 and record.is_live and stop.is_set()


@pytest.mark.parametrize(
    "pipeline, advice",
    [
        ("v4l2src device=/dev/video1 ! videoconvert ! appsink", "device= holds: /dev/video1"),
        ('rtspsrc location="rtsp://me:sesame@127.0.0.1/a" ! decodebin ! appsink', "location= holds: rtsp://127.0.0.1"),
        ("nvarguscamerasrc ! video/x-raw(memory:NVMM), width=1280 ! appsink", "such as /dev/video0"),
    ],
)
def test_a_gstreamer_pipeline_is_named(pipeline, advice, model, cli):
    status, _, err = cli("detect", *model, pipeline)
    assert status == 1 and "is a GStreamer pipeline" in err and advice in err and "sesame" not in err


@pytest.mark.skipif(not MEDIAMTX, reason="needs mediamtx on the PATH")
def test_real_rtsp_outlives_its_server(model, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(feeds.notes, "warning", said.append)
    detector = Detector(*model)
    with Camera(film(tmp_path / "a.mp4", [scene(index) for index in range(30)], 30)) as camera:
        with pytest.raises(DarknetError, match="401"):
            next(watch(detector, [Video(Source.of(camera.url.replace("sesame", "barley")), reconnects=True)]))
        with closing(watch(detector, [Video(Source.of(camera.url), reconnects=True)])) as results:
            _, before = next(results)
            camera.kill()
            camera.switch_on()
            restarted = datetime.now().astimezone()
            after = next(record for _, record in results if record.frame.timestamp > restarted and len(said) > 1)
    assert after.number > before.number and after.frame.time > before.frame.time and len(after.result)
    assert len(said) == 2 and "Reconnecting." in said[0] and "is back" in said[1] and "sesame" not in str(said)
