import colorsys
from dataclasses import replace

import numpy as np
import pytest
import torch

from darknet_py import DarknetWarning
from darknet_py.augment.detector_rendering import render

from ..support import noise, section, yolo
from ..training_project import SIZE

V1 = section("connected", output=7) + section("detection", side=1, classes=2, coords=4, jitter=0.3)


def rendered(samples, saturating=False, channels=3):
    images, truths = render(samples, channels, saturating, torch.device("cpu"))
    return images.permute(0, 2, 3, 1).numpy(), truths.numpy()


def covered(truths, margin):
    """The pixels within `margin` of some box."""
    x, y = np.arange(SIZE[0]) + 0.5, np.arange(SIZE[1])[:, None] + 0.5
    mask = np.zeros(SIZE[::-1], bool)
    for cx, cy, w, h in truths[truths[:, 3] > 0, 1:] * (SIZE * 2):
        mask |= (abs(x - cx) < w / 2 + margin) & (abs(y - cy) < h / 2 + margin)
    return mask


@pytest.mark.parametrize("scale", [1, 12])
@pytest.mark.parametrize(
    "head, keys",
    [
        (yolo(jitter=0.3), {}),
        (V1, {}),
        (yolo(jitter=0.3, resize=1.5), {}),
        (yolo(jitter=0.1, resize=0.7), {"letter_box": 1}),
        (yolo(jitter=0.3), {"mixup": 1}),
        (yolo(jitter=0.3, resize=1.5), {"mosaic": 1, "mosaic_bound": 1}),
        (yolo(jitter=0.1), {"mosaic": 1, "mosaic_bound": 1, "letter_box": 1}),
    ],
    ids=["placed", "v1", "cropped", "letterboxed", "mixup", "mosaic", "letterboxed mosaic"],
)
def test_boxes_stay_on_their_objects(head, keys, scale, draw):
    pixels = np.zeros((80 * scale, 70 * scale, 3), np.uint8)
    pixels[28 * scale : 52 * scale, 24 * scale : 38 * scale, 0] = 255
    samples = draw(pixels, f"1 {31 / 70} .5 .2 .3", head, **keys)
    for image, truths in zip(*rendered(samples), strict=True):
        red = image[..., 0] - image[..., 1] > 0.3
        inner = red[1:-1, 1:-1] & red[:-2, :-2] & red[2:, 2:]  # slivers lose their labels
        assert red[covered(truths, -2)].all() and covered(truths, 2)[1:-1, 1:-1][inner].all()
    assert len({sample.truths.tobytes() for sample in samples}) > 20
    assert max(len(sample.tiles) for sample in samples) == (4 if "mosaic" in keys else 2 if "mixup" in keys else 1)
    assert all(tile.pixels.size <= 16 * SIZE[0] * SIZE[1] for sample in samples for tile in sample.tiles)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("keys, mirrored", [({}, True), ({"flip": 0}, False)])
def test_with_nothing_asked_only_flips_remain(keys, mirrored, channels, draw):
    pixels = noise(64, 96, channels)
    images, _ = rendered(draw(pixels.squeeze(), channels=channels, **keys), channels=channels)
    straight, flipped = (
        [np.allclose(image * 255, view, atol=1e-3) for image in images] for view in (pixels, pixels[:, ::-1])
    )
    assert all(np.logical_xor(straight, flipped)) and any(straight) and any(flipped) == mirrored


@pytest.mark.parametrize("saturating", [False, True])
def test_colours_go_through_hsv(saturating, draw):
    pixels = noise(64, 96)
    pixels[0, :3] = [[0, 0, 0], [90, 90, 90], [200, 0, 0]]
    samples = draw(pixels, count=6, flip=0, hue=0.3, saturation=1.8, exposure=1.8)
    for image, sample in zip(rendered(samples, saturating)[0], samples, strict=True):
        shift, saturation, exposure = sample.tiles[0].colour
        assert abs(shift) <= 0.3 and 1 / 1.8 <= saturation <= 1.8
        for ours, pixel in zip(image[0], pixels[0] / 255, strict=True):
            h, s, v = np.array(colorsys.rgb_to_hsv(*pixel)) * (1, saturation, exposure) + (shift, 0, 0)
            h, s, v = (max(h, 0), min(s, 1), min(v, 1)) if saturating else (h, s, v)
            np.testing.assert_allclose(ours, np.clip(colorsys.hsv_to_rgb(h % 1, s, v), 0, 1), atol=1e-4)


def test_blur_spares_the_boxes_and_noise_only_brightens(draw):
    pixels = noise(64, 96)
    (sample,) = draw(pixels, "0 .5 .5 .5 .5", count=1, flip=0)
    variants = [
        sample._replace(tiles=[replace(sample.tiles[0], **change)])
        for change in ({"blur": 1}, {"blur": 5}, {"noise": 20})
    ]
    (background, whole, noisy), truths = rendered(variants)
    inside = covered(truths[0], 0)
    assert np.allclose(background[inside] * 255, pixels[inside], atol=1e-3)
    assert background[~inside].std() < whole[inside].std() < pixels.std() / 255 / 2
    added = (noisy * 255 - pixels)[pixels < 150]
    assert added.min() > -1e-3 and added.mean() == pytest.approx(20 * 0.399, rel=0.05)


def test_max_caps_the_truths_and_sizeless_ones_are_dropped(draw):
    with pytest.warns(DarknetWarning, match="max=3"), pytest.warns(DarknetWarning, match="no width"):
        samples = draw(noise(), "0 .5 .5 .2 .2\n" * 5 + "1 .5 .5 0 0", yolo(max=3))
    assert all(sample.truths[:, 0].tolist() == [0, 0, 0] for sample in samples)


@pytest.mark.parametrize("budget, kept", [(40 * 56 * 4, True), (40 * 56 * 4 - 1, False)])
def test_the_cache_keeps_to_its_budget(budget, kept, draw):
    draw(noise(), budget=budget)
    assert (draw.cache[0] is draw.cache[0]) == kept


@pytest.mark.parametrize(
    "keys, tiles",
    [
        ({"cutmix": 1, "mixup": 1}, {1}),
        ({"mixup": 2}, {1}),
        ({"cutmix": 1, "mosaic": 1}, {1, 4}),
        ({"mixup": 4}, {1, 4}),
    ],
)
def test_a_detector_has_no_cutmix_and_asking_for_it_turns_mixup_off(keys, tiles, draw, recwarn):
    assert {len(sample.tiles) for sample in draw(noise(40, 40), **keys)} == tiles
    assert len(recwarn) == (tiles == {1})


@pytest.mark.parametrize(
    "boxes, keys, message", [(5, {}, r"1 image, such as .*a.png.*max=5"), (3, {"mixup": 1}, "mixed.*max=6")]
)
def test_boxes_past_max_are_named_once(boxes, keys, message, draw):
    with pytest.warns(UserWarning, match=r"cfg:\d+: .*max=4 in .*" + message) as warnings:
        samples = draw(noise(40, 40), "0 .5 .5 .5 .5\n" * boxes, yolo(jitter=0, max=4), **keys)
    assert len(warnings) == 1 and max(len(sample.truths) for sample in samples) == 4
