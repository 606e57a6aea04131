import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from darknet_py import Detections

from ..support import noise

NAMES = ("cat", "dog", "bird")


def found_in(xyxy, classes, size=(56, 40)):
    xyxy = np.array(xyxy, np.float32).reshape(-1, 4)
    return Detections.from_xyxy(xyxy, np.linspace(0.9, 0.5, len(xyxy), dtype="f4"), np.array(classes), NAMES, size)


@pytest.fixture
def found():
    return found_in([[-10, 5, 20, 50], [1.5, 2.5, 8.2, 9], [70, 70, 80, 80]], [1, 0, 1])


def test_selecting_by_name(found):
    assert found[found.class_name == "dog"].xyxy.tolist() == found.xyxy[[0, 2]].tolist()
    assert found[found.class_name != "dog"].class_name == ["cat"]
    assert len(found[(found.class_name == "dog") & (found.confidence > 0.8)]) == 1
    assert len(found[np.isin(found.class_name, ["cat", "bird"])]) == 1
    assert found.class_name[found.confidence < 0.8] == ["cat", "dog"]
    nothing = found[found.class_name == "bird"]
    assert nothing.xyxy.shape == nothing[nothing.class_name == "dog"].xyxy.shape == (0, 4)
    with pytest.raises(TypeError, match="Use a mask"):
        found[found.class_name == ["dog"]]


def test_names_are_still_a_list_of_strings(found):
    names = pickle.loads(pickle.dumps(found)).class_name
    assert isinstance(names, list) and names == ["dog", "cat", "dog"] and names != ["dog"] and names[1:] == names[-2:]
    assert (names.count("dog"), "cat" in names, type(names[0]), repr(names[:1])) == (2, True, str, "['dog']")
    assert json.dumps(names) == '["dog", "cat", "dog"]' and not found[:0].class_name


def test_clipping_keeps_both_forms_of_a_box_in_step():
    random = np.random.default_rng(0)
    corners = np.sort(random.uniform(-30, 90, (200, 2, 2)), axis=1)
    clipped = found_in(corners, np.zeros(200)).clip()
    np.testing.assert_allclose(clipped.xyxy, corners.clip(0, [56, 40]).reshape(-1, 4), atol=1e-4)
    again = Detections.from_relative(clipped.relative, clipped.confidence, clipped.class_id, NAMES, (56, 40))
    np.testing.assert_allclose(again.xyxy, clipped.xyxy, atol=1e-4)


def test_crops(found):
    across_the_edge, inside, outside = found.crops(noise())
    assert np.array_equal(across_the_edge, noise()[5:, :20]) and np.array_equal(inside, noise()[2:9, 1:9])
    assert outside.shape == (1, 1, 3)


def test_track_ids_follow_their_rows(found):
    tracked = replace(found, track_id=np.array([7, -1, 9]))
    assert tracked[tracked.class_name == "dog"].clip().track_id.tolist() == [7, 9]
    assert [entry.get("track_id") for entry in json.loads(tracked.to_json())] == [7, None, 9]
    assert tracked.draw(noise(200, 300)).tobytes() != found.draw(noise(200, 300)).tobytes()
    assert "track_id" not in found.to_json() and found[:0].to_json() == "[]"


@pytest.mark.filterwarnings("ignore")
def test_to_supervision(found):
    pytest.importorskip("supervision")
    theirs = replace(found, track_id=np.array([7, 8, 9])).to_supervision()
    dogs = theirs[theirs["class_name"] == "dog"]
    assert dogs.tracker_id.tolist() == [7, 9] and np.array_equal(dogs.xyxy, found.xyxy[[0, 2]])
    assert len(found[:0].to_supervision()) == 0
