import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from darknet_py import Detections, Detector, detect_video
from darknet_py.inference.tracking import Tracker

from ..support import ROOT

NAMES = ("car", "truck", "person")


def frame(*rows):
    """From rows of class, cx, cy, w, h."""
    table = np.array(rows, np.float32).reshape(-1, 5)
    scores = np.linspace(0.9, 0.5, len(table), dtype=np.float32)
    return Detections.from_relative(table[:, 1:], scores, table[:, 0], NAMES, (640, 480))


def ids(tracker, frames):
    return [tracker.update(frame(*rows)).track_id.tolist() for rows in frames]


def test_a_video_with_known_paths_and_an_occlusion(tmp_path):
    """A circle passes behind a wall, while a square and a triangle pass each other."""
    width, height, radius, frames = 256, 192, 18, 70

    def centres(number):
        return {"circle": (25 + 3 * number, 40), "square": (230 - 3 * number, 112), "triangle": (25 + 3 * number, 158)}

    with av.open(tmp_path / "paths.mkv", "w") as video:
        stream = video.add_stream("ffv1", 25, width=width, height=height, pix_fmt="yuv444p")
        for number in range(frames):
            image = Image.new("RGB", (width, height), "#202830")
            pen = ImageDraw.Draw(image)
            for centre, sides, colour in zip(
                centres(number).values(), (48, 4, 3), ("yellow", "cyan", "pink"), strict=True
            ):
                pen.regular_polygon((*centre, radius * (1.25 if sides < 5 else 1)), sides, fill=colour)
            pen.rectangle((95, 0, 165, 75), "#202830")
            video.mux(stream.encode(av.VideoFrame.from_image(image)))
        video.mux(stream.encode())

    detector = Detector(ROOT / "cfgs/shapes.cfg", ROOT / "weights/shapes.weights", device="cpu", threshold=0.5)
    tracker, seen = Tracker(), {name: [] for name in centres(0)}
    for number, (shown, found) in enumerate(detect_video(detector, tmp_path / "paths.mkv")):
        tracked = tracker.update(found, shown.time)
        for name, centre in centres(number).items():
            is_near = np.abs(tracked.relative[:, :2] * (width, height) - centre).max(1) < radius
            seen[name].append(set(tracked.track_id[is_near].tolist()))
    assert seen["circle"][0] and seen["circle"][-1] and seen["circle"].count(set()) >= 10
    assert sorted(sorted(set().union(*each)) for each in seen.values()) == [[1], [2], [3]]
    assert tracker.counts == {"circle": 1, "square": 1, "triangle": 1}


@pytest.mark.parametrize("seed", range(5))
def test_a_crowd_with_jitter_and_dropouts(seed):
    random, tracker = np.random.default_rng(seed), Tracker()
    starts, ends = random.uniform(0.05, 0.95, (2, 12, 2))
    seen = [[] for _ in starts]
    for share in np.linspace(0, 1, 100):
        visible = random.permutation(np.flatnonzero(random.random(len(starts)) > 0.15))
        boxes = np.column_stack([starts + share * (ends - starts), np.full_like(starts, 0.06)])
        boxes += random.normal(0, 0.001, boxes.shape)
        tracked = tracker.update(frame(*([0, *boxes[index]] for index in visible)))
        assert len(set(tracked.track_id)) == len(tracked)
        for index, number in zip(visible, tracked.track_id, strict=True):
            seen[index].append(number)
    usual = [np.bincount(numbers).argmax() for numbers in seen]
    assert tracker.counts == {"car": 12} and len(set(usual)) == 12
    # In a frame where two boxes coincide, nothing tells which is which.
    assert all(len(numbers) - numbers.count(number) <= 2 for numbers, number in zip(seen, usual, strict=True))


def test_objects_that_cross_head_on_keep_their_ids():
    frames = [[[0, x, 0.5, 0.1, 0.1], [0, 1 - x, 0.5, 0.1, 0.1]] for x in np.linspace(0.1, 0.9, 20)]
    assert ids(Tracker(), frames) == [[1, 2]] * 20


def test_an_object_that_moves_further_than_its_size_in_a_frame():
    assert ids(Tracker(), [[[0, x, 0.5, 0.05, 0.05]] for x in np.arange(0.1, 0.9, 0.07)]) == [[1]] * 12


def test_a_box_that_lingers_at_the_edge_of_a_wall_does_not_slow_its_track():
    """A net gives a nearly hidden object a box of its smallest size, which hardly moves."""
    frames = []
    for left in np.arange(0.02, 0.88, 0.005):
        if left < 0.38:
            start, end = min(left, 0.33), min(left + 0.12, 0.4)
        else:
            start, end = max(left, 0.7), max(left + 0.12, 0.77)
        frames.append([] if 0.36 <= left < 0.62 else [[0, (start + end) / 2, 0.5, end - start, 0.12]])
    assert set().union(*ids(Tracker(), frames)) == {1}


def test_a_stray_box_does_not_take_an_object_from_its_track():
    car, ahead, tracker = [0, 0.5, 0.5, 0.2, 0.2], [0, 0.56, 0.5, 0.2, 0.2], Tracker()
    assert ids(tracker, [*[[car]] * 5, [car, ahead], *[[ahead]] * 5])[-1] == [1] and tracker.counts == {"car": 1}


def test_a_car_that_is_sometimes_also_or_only_a_truck_counts_once():
    car, truck, tracker = [0, 0.5, 0.5, 0.2, 0.2], [1, 0.5, 0.5, 0.21, 0.2], Tracker()
    assert ids(tracker, [[truck], [car, truck], [car], [truck], [car], [car]]) == [[1], [1, 1], [1], [1], [1], [1]]
    assert tracker.counts == {"car": 1}


def test_a_person_beside_a_hidden_car_does_not_take_its_id():
    frames = [[[0, 0.5, 0.5, 0.2, 0.2]]] * 3 + [[[2, 0.6, 0.5, 0.05, 0.2]]]
    assert ids(Tracker(), frames)[-1] == [2]


def test_a_flicker_is_not_counted():
    tracker, car = Tracker(), [0, 0.5, 0.5, 0.2, 0.2]
    ids(tracker, [[car], [car, [2, 0.1, 0.1, 0.1, 0.1]], *[[car]] * 9])
    assert tracker.counts == {"car": 1}


def test_the_next_object_at_a_door_is_another_one():
    leaving = [[[2, x, 0.5, 0.1, 0.3]] for x in np.linspace(0.7, 0.98, 15)]
    tracker = Tracker()
    assert ids(tracker, [*leaving, *[[]] * 5, *leaving[::-1]])[-1] == [2] and tracker.counts == {"person": 2}


@pytest.mark.parametrize("seconds, expected", [(1.5, 1), (2.5, 2)])
def test_patience_is_in_seconds_and_survives_a_clock_that_jumps_back(seconds, expected):
    tracker, car = Tracker(), frame([0, 0.5, 0.5, 0.2, 0.2])
    for time in (100, 100, 0):
        tracker.update(car, time)
    for time in np.linspace(0.1, seconds - 0.1, 5):
        tracker.update(frame(), time)
    assert tracker.update(car, seconds).track_id.tolist() == [expected]
