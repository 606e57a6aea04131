"""Scripts as darknet.py's users write them. Each takes the module, and runs in the folder that `material.fill` made."""

import contextlib
import ctypes
import io
import random

import numpy as np
from PIL import Image

IMAGES = [f"pictures/{number}.png" for number in (11, 12, 13, 14)]


def _pixels(path, size):
    return np.asarray(Image.open(path).resize(size, Image.Resampling.NEAREST))


def _by_place(found):
    return sorted(found, key=lambda each: (round(each[2][0], 1), each[0]))


def frames(darknet):
    random.seed(3)
    network, names, colours = darknet.load_network("ab.cfg", "obj.data", "ab.weights")
    size = darknet.network_width(network), darknet.network_height(network)
    image = darknet.make_image(*size, 3)
    darknet.copy_image_from_bytes(image, _pixels(IMAGES[2], size).tobytes())
    found = darknet.detect_image(network, names, image, thresh=0.05)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        darknet.print_detections([("a b", "9.5", (1.4, 2.6, 30, 40))], True)
        darknet.print_detections([("a b", "9.5", (1.4, 2.6, 30, 40))])
    in_order = [score for _, score, _ in found] == sorted(score for _, score, _ in found)
    unsuppressed = darknet.detect_image(network, names, image, nms=0)
    darknet.free_image(image)
    points = darknet.bbox2points((10.5, 11.5, 4, 3))
    return size, names, colours, _by_place(found), in_order, _by_place(unsuppressed), printed.getvalue(), points


def files(darknet):
    network, names, _ = darknet.load_network("pj.cfg", "obj.data", "pj.weights")
    images = [darknet.load_image(path.encode(), 0, 0) for path in IMAGES]
    return [_by_place(darknet.detect_image(network, names, image)) for image in images]


def batch(darknet):
    network, names, _ = darknet.load_network("ab.cfg", "obj.data", "ab.weights", batch_size=4)
    values = np.stack([_pixels(path, (160, 128)).transpose(2, 0, 1) for path in IMAGES]).astype(np.float32) / 255
    values = np.ascontiguousarray(values)
    images = darknet.IMAGE(640, 480, 3, values.ctypes.data_as(ctypes.POINTER(ctypes.c_float)))
    pairs = darknet.network_predict_batch(network, images, 4, 640, 480, 0.25, 0.5, None, 0, 0)
    found = []
    for index in range(4):
        darknet.do_nms_obj(pairs[index].dets, pairs[index].num, len(names), 0.45)
        found.append((pairs[index].num, darknet.remove_negatives(pairs[index].dets, names, pairs[index].num)))
    darknet.free_batch_detections(pairs, 4)
    return found


def low_level(darknet):
    network, meta = darknet.load_net_custom(b"ab.cfg", b"ab.weights", 0, 1), darknet.load_meta(b"obj.data")
    image, count = darknet.load_image(IMAGES[3].encode(), 0, 0), ctypes.c_int(0)
    darknet.rgbgr_image(image)
    output = darknet.predict_image_letterbox(network, image)[:5]
    dets = darknet.get_network_boxes(network, image.w, image.h, 0.3, 0.5, None, 1, ctypes.byref(count), 1)
    rows = [dets[index] for index in range(count.value)]
    listed = [(row.bbox.x, row.bbox.h, row.objectness, row.classes, [row.prob[i] for i in range(3)]) for row in rows]
    darknet.do_nms_sort(dets, count.value, meta.classes, 0.3)
    kept = _by_place(darknet.remove_negatives(dets, meta.names[: meta.classes], count.value))
    darknet.free_detections(dets, count.value)
    boxed, resized = darknet.letterbox_image(image, 9, 8), darknet.load_image(IMAGES[0].encode(), 5, 4)
    return output, listed, kept, boxed.data[: 9 * 8], resized.data[: 5 * 4 * 3]


def before_2020(darknet):
    network, meta = darknet.load_net_custom(b"ab.cfg", b"ab.weights", 0, 1), darknet.load_meta(b"obj.data")
    image, _memory = darknet.array_to_image(_pixels(IMAGES[0], (300, 200)))
    model = {"configPath": "ab.cfg", "weightPath": "ab.weights", "metaPath": "obj.data"}
    return (
        darknet.detect(network, meta, IMAGES[2].encode(), 0.25),
        darknet.detect_image(network, meta, image),
        darknet.performDetect(IMAGES[3], showImage=False, **model),
    )


def pjreddie(darknet):
    network, meta = darknet.load_net(b"pj.cfg", b"pj.weights", 0), darknet.load_meta(b"obj.data")
    image, count = darknet.load_image(IMAGES[3].encode(), 0, 0), ctypes.pointer(ctypes.c_int(0))
    darknet.predict_image(network, image)
    box = darknet.get_network_boxes(network, image.w, image.h, 0.5, 0.5, None, 0, count)[0].bbox
    classifier = darknet.load_net(b"kinds.cfg", b"kinds.weights", 0)
    found = [darknet.detect(network, meta, path.encode(), 0.25) for path in IMAGES]
    return found, count[0], (box.x, box.y, box.w, box.h), darknet.classify(classifier, meta, image)


SCRIPTS = {script.__name__: script for script in (frames, files, batch, low_level, before_2020, pjreddie)}


def flattened(value):
    """Numbers as they are, and everything else, brackets included, as text that shows its type."""
    if isinstance(value, dict):
        return flattened(list(value.items()))
    if isinstance(value, list | tuple):
        return [type(value).__name__, *(part for item in value for part in flattened(item)), "end"]
    if isinstance(value, str) and value.replace(".", "").isdigit():
        return ["percentage", float(value)]
    return [value if type(value) is float else repr(value)]
