"""One small labelled set, written as each annotation tool exports it."""

import json
import shutil
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from PIL import Image

from ...detector_project import write
from ...support import noise

NAMES = ("cat", "dog & pup")
WIDTH, HEIGHT = 64, 40
# By split and image: class, left, top, right, bottom. Both splits have a 1.png, and 3.png has no objects.
BOXES = {
    "train": {"1": [(0, 4, 4, 20, 24), (1, 30, 10, 62, 38)], "2": [(1, 0, 0, 16, 10)], "3": []},
    "valid": {"1": [(1, 8, 2, 40, 22)], "4": [(0, 16, 10, 32, 30), (0, 40, 4, 60, 20)]},
}


def fractions(box):
    kind, left, top, right, bottom = box
    return [
        kind,
        (left + right) / 2 / WIDTH,
        (top + bottom) / 2 / HEIGHT,
        (right - left) / WIDTH,
        (bottom - top) / HEIGHT,
    ]


def outline(box):
    _, left, top, right, bottom = box
    return [[left, top + 1], [right, top], [right - 1, bottom]]


def images(folder_of):
    """Writes them, and yields each one's split, path and boxes."""
    for split, by_stem in BOXES.items():
        for stem, boxes in by_stem.items():
            path = Path("set", folder_of(split), f"{stem}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(noise(HEIGHT, WIDTH, seed=int(stem) + len(boxes))).save(path)
            yield split, path, boxes


def text_label(boxes):
    return "".join(" ".join(map(str, fractions(box))) + "\n" for box in boxes)


def darknet():
    write({path.with_suffix(".txt"): text_label(boxes) for _, path, boxes in images(lambda split: f"{split}2017")})
    write({"set/classes.txt": "\n".join(NAMES)})
    return "--pictures", "set"


def roboflow_yaml():
    for _, path, boxes in images(lambda split: f"{split}/images"):
        polygons = "".join(
            f"{box[0]} " + " ".join(f"{x / WIDTH} {y / HEIGHT}" for x, y in outline(box)) + "\n" for box in boxes[1:]
        )
        write({path.parent.with_name("labels") / f"{path.stem}.txt": text_label(boxes[:1]) + polygons})
    write({"set/data.yaml": f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: {[*NAMES]}"})
    return "--dataset", "set/data.yaml"


def ultralytics_poses():
    for split, path, boxes in images(lambda split: f"images/{split[0]}"):
        write({f"set/labels/{split[0]}/{path.stem}.txt": text_label(boxes).replace("\n", " .5 .5\n")})
    write({"set/v.txt": "./images/v/1.png\n./images/v/4.png"})
    names = "".join(f"\n  {number}: {name}" for number, name in enumerate(NAMES))
    write({"set/d.yml": f"path: /content/set\ntrain: [images/t]\nval: v.txt\ntest:\nkpt_shape: [1, 2]\nnames:{names}"})
    return "--dataset", "set/d.yml"


def coco_content(entries, ids=(3, 90)):
    annotations = [
        {"image_id": 7 * number, "category_id": ids[kind], "bbox": [left, top, right - left, bottom - top]}
        for number, (_, _, boxes) in enumerate(entries)
        for kind, left, top, right, bottom in boxes
    ]
    return {
        "images": [
            {"id": 7 * number, "file_name": path.name, "width": WIDTH, "height": HEIGHT}
            for number, (_, path, _) in enumerate(entries)
        ],
        "categories": [{"id": ids[kind], "name": NAMES[kind], "supercategory": "pets"} for kind in (1, 0)],
        "annotations": annotations,
    }


def coco():
    entries = list(images(lambda split: f"{split.removesuffix('id')}2017"))
    for split, word in (("train", "train"), ("valid", "val")):
        content = coco_content([entry for entry in entries if entry[0] == split])
        first = next(iter(BOXES[split].values()))[0]
        content["annotations"][0] |= {"bbox": [], "segmentation": [[value for xy in outline(first) for value in xy]]}
        if split == "train":
            crowd = {"iscrowd": 1, "bbox": [0, 0, 9, 9], "segmentation": {"counts": "", "size": [HEIGHT, WIDTH]}}
            content["annotations"].append({"image_id": 0, "category_id": 3, **crowd})
        write({f"set/annotations/instances_{word}2017.json": json.dumps(content)})
        write({f"set/annotations/captions_{word}2017.json": '{"images": [], "annotations": []}'})
    return "--dataset", "set/annotations/instances_val2017.json"


def coco_folder():
    coco()
    return "--pictures", "set"


def roboflow_coco():
    entries = list(images(str))
    for split in BOXES:
        content = coco_content([entry for entry in entries if entry[0] == split], (1, 2))
        content["categories"].append({"id": 0.0, "name": "pets", "supercategory": "none"})
        write({f"set/{split}/_annotations.coco.json": json.dumps(content)})
    return "--dataset", "set/train/_annotations.coco.json"


def voc_text(boxes, size=(WIDTH, HEIGHT), extra=""):
    corners = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format
    part = f"<part><name>head</name>{corners(1, 1, 2, 2)}</part>"
    objects = "".join(
        f"<object>{part}<name>{escape(NAMES[box[0]])}</name>{corners(*box[1:])}</object>" for box in boxes
    )
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>stale.jpg</filename>{stated}{objects}{extra}</annotation>"


def labelimg():
    write({path.with_suffix(".xml"): voc_text(boxes, (0, 0)) for _, path, boxes in images(str) if boxes})
    return "--pictures", "set"


def voc():
    for split, path, boxes in images(str):
        for folder in ("JPEGImages", "SegmentationClass"):
            write({f"set/{folder}/{split[0]}{path.name}": path.read_bytes()})
        write({f"set/Annotations/{split[0]}{path.stem}.xml": voc_text(boxes)})
    for split in BOXES:
        shutil.rmtree(f"set/{split}")
    lists = {"train": "t1\nt2\nt3", "val": "v1\nv4", "trainval": "t1\nt2\nt3\nv1\nv4", "cat_val": "t1 -1"}
    write({f"set/ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    write(
        {
            "set/labelmap.txt": "# label:color_rgb:parts:actions\n"
            + "".join(f"{n}:0,0,0::\n" for n in ("background", *NAMES))
        }
    )
    return "--pictures", "set"


def labelme():
    for _, path, boxes in images(str):
        shapes = [
            {"label": NAMES[box[0]], "shape_type": "rectangle", "points": [box[3:], box[1:3]]} for box in boxes[:1]
        ]
        for box in boxes[1:]:
            pieces = (outline(box)[:2], outline(box)[1:])
            shapes += [{"label": NAMES[box[0]], "points": points, "group_id": 1} for points in pieces]
        shapes.append({"label": "nose", "shape_type": "point", "points": [[3, 3]]})
        content = {"shapes": shapes, "imagePath": f"..\\old\\{path.name}", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write({path.with_suffix(".json"): json.dumps(content)})
    return "--pictures", "set"


def cvat():
    subsets, entries = {"train": "Train", "valid": "Validation"}, ""
    for split, path, boxes in images(lambda split: f"images/{subsets[split]}"):
        shapes = [
            '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(quoteattr(NAMES[box[0]]), *box[1:])
            for box in boxes[:1]
        ]
        for box in boxes[1:]:
            points = ";".join(f"{x},{y}" for x, y in outline(box))
            shapes.append(f'<polygon label={quoteattr(NAMES[box[0]])} points="{points}"/>')
        size = f'width="{WIDTH}" height="{HEIGHT}"'
        entries += f'<image name="{path.name}" subset="{subsets[split]}" {size}>{"".join(shapes)}</image>'
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in NAMES)
    meta = f"<meta><project><labels>{labels}</labels></project></meta>"
    write({"set/annotations.xml": f"<annotations>{meta}{entries}</annotations>"})
    return "--dataset", "set/annotations.xml"


def cvat_yolo():
    subsets, lists = {"train": "Train", "valid": "Validation"}, dict.fromkeys(BOXES, "")
    for split, path, boxes in images(lambda split: f"obj_{subsets[split]}_data"):
        write({path.with_suffix(".txt"): text_label(boxes)})
        lists[split] += f"data/{path.parent.name}/{path.name}\n"
    write({f"set/{subsets[split]}.txt": text for split, text in lists.items()} | {"set/obj.names": "\n".join(NAMES)})
    keys = "".join(f"{subset} = data/{subset}.txt\n" for subset in subsets.values())
    write({"set/obj.data": f"classes = 2\n{keys}names = data/obj.names"})
    return "--dataset", "set/obj.data"


def cvat_yolo_folder():
    cvat_yolo()
    return "--pictures", "set"


EXPORTS = (
    *(darknet, roboflow_yaml, ultralytics_poses, coco, coco_folder, roboflow_coco),
    *(labelimg, voc, labelme, cvat, cvat_yolo, cvat_yolo_folder),
)
