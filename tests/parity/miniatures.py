"""Seeded random miniature nets that between them use every section, key and activation of a dialect.

They steer round Darknet's own bugs, which docs/parity.md lists.
"""

import random

from darknet_py.cfg.layers.base import ACTIVATIONS

from ..support import TREE, conv, net, section

COUNT = 36
BLOCKS_PER_NET = 3
WORKSPACE = conv(3) + conv(3, 5)  # pjreddie's [local] overruns its own, and must borrow a larger one
# Pools and upsampling leave equal cells, and between equal scores NMS would follow rounding.
TIE_BREAKER = WORKSPACE + section("local", filters=6, size=3, pad=1, stride=2, activation="loggy")


def convolution(r, dialect):
    groups, size = r.choice([1, 2, 4]), r.choice([2, 3, 5])
    border = r.choice([{"pad": 1}, {"pad": 0, "padding": size // 2 + 1}, {"pad": 1, "padding": 3}])
    keys = {"stride": r.choice([1, 2, 3]), "groups": groups, "batch_normalize": r.randint(0, 1)}
    return conv(4) + conv(groups * r.randint(1, 3), size, **keys, **border)


def defaults_and_aliases(r, dialect):
    return section("conv", filters=5) + section("max", stride=2) + section("upsample") + section("dropout")


def flipped(r, dialect):
    return conv(6, flipped=1) + conv(4, groups=2 if dialect == "alexeyab" else 1, flipped=1, batch_normalize=1)


def local(r, dialect):
    size, pad = r.choice([(3, 1), (1, 0), (2, 0)])
    layer = section("local", filters=r.randint(2, 4), size=size, pad=pad, stride=r.randint(1, 2), activation="leaky")
    return section("upsample") + WORKSPACE + layer + WORKSPACE + section("local", filters=2, size=3, pad=1, stride=2)


def maxpool(r, dialect):
    size = r.choice([2, 3, 4, 5])
    padded = section(
        "maxpool", size=size, stride=r.choice([1, 2, 3]), padding=r.randint(0, min(size + 1, 2 * size - 2))
    )
    return section("upsample", stride=3) + padded + section("maxpool", size=r.choice([2, 3, 9]), stride=r.randint(1, 2))


def route(r, dialect):
    return conv(3) + conv(5) + section("route", layers=-2) + conv(2, 1) + section("route", layers=[-1, -4, -3])


def shortcut(r, dialect):
    block = conv(4, 1) + conv(6, activation=r.choice(["leaky", "linear"]), batch_normalize=1)
    add = section("shortcut", from_=-3, activation=r.choice(["linear", "leaky", "relu"]))
    dropped = conv(6, 1, "linear") + section("dropout", probability=0.3) + section("shortcut", from_=-3)
    return conv(6) + block + add + dropped


def unequal_channels(r, dialect):
    narrow, wide = conv(2) + conv(3), conv(7)
    return narrow + wide + section("shortcut", from_=-2) + conv(5) + section("shortcut", from_=-3, activation="leaky")


def upsample(r, dialect):
    return section("upsample", stride=4, scale=0.5) + conv(3) + section("upsample", stride=-2, scale=1.5)


def reorg(r, dialect):
    step = r.choice([2, 3])
    there = section("upsample", stride=step) + conv(step * step * r.randint(1, 2)) + section("reorg", stride=step)
    return there + conv(8, 1) + section("reorg", stride=2, reverse=1)


def flat_reorg(r, dialect):
    return conv(4) + section("reorg", flatten=1) + conv(8) + section("reorg", stride=2, flatten=1, reverse=1)


def unequal_sizes(r, dialect):
    larger = conv(3) + section("upsample") + conv(5) + section("shortcut", from_=-3, alpha=0.7, beta=-1.2)
    return (
        larger
        + conv(4, stride=2)
        + section("shortcut", from_=-2, alpha=0.5)
        + conv(4)
        + section("shortcut", from_=-2, beta=2)
    )


def strides_and_dilation(r, dialect):
    dilated = conv(4, r.choice([3, 5]), dilation=r.randint(2, 3), stride=r.randint(1, 2), cbn=1) + conv(
        3, 1, dilation=2
    )
    strided = conv(4, stride_x=2, stride_y=1) + section("maxpool", size=3, stride_x=1, stride_y=2)
    return section("upsample") + dilated + strided + conv(3, stride=1, stride_y=2) + conv(5, 1, stride=2)


def grouped_route(r, dialect):
    return (
        conv(6)
        + conv(12)
        + section("route", layers=[-1, -2], groups=3, group_id=r.randint(1, 2))
        + conv(4)
        + section("route", layers=-1, groups=2)
    )


def several_addends(r, dialect):
    return conv(5) + conv(3) + conv(5) + section("shortcut", from_=[-2, -3], activation=r.choice(["mish", "swish"]))


def pointwise(r, dialect):
    lrn = {"size": r.choice([2, 3, 4, 5]), "alpha": r.choice([0.01, 0.03]), "beta": r.choice([0.5, 1.1]), "kappa": 2}
    activated = section("activation", activation=r.choice(["leaky", "tanh", "plse"]))
    return conv(9) + section("lrn", **lrn) + conv(6, 1, "linear") + activated + section("normalization")


def crop(r, dialect):
    keys = {"crop_width": r.randint(3, 6), "crop_height": r.randint(3, 6), "flip": 1, "angle": 20}
    whole = section("crop", crop_width=3, crop_height=3, noadjust=1)
    return section("upsample", stride=6) + conv(3) + section("crop", **keys) + whole + section("upsample", stride=3)


def xnor(r, dialect):
    keys = {"xnor": 1, "batch_normalize": 1, **({"bin_output": 1} if dialect == "alexeyab" else {})}
    return conv(32, 1, "linear") + conv(8, **keys) + conv(6, xnor=1, batch_normalize=1) + conv(4)


def logistic_and_l2norm(r, dialect):
    return conv(5, activation="linear") + section("logistic") + conv(4, activation="linear") + section("l2norm")


def gates(r, dialect):
    squeeze = section("avgpool") + conv(6, 1, "logistic") + section("scale_channels", from_=-3, activation="leaky")
    spatial = conv(1, 3, "logistic") + section("scale_channels", from_=-2, scale_wh=1)
    attention = conv(6, 1, "logistic") + section("sam", from_=-2)
    return conv(6) + squeeze + spatial + attention + section("sam", from_=-3, activation="tanh")


def more_pools(r, dialect):
    size = r.choice([2, 3, 4])
    average = section("local_avgpool", size=size, stride=r.randint(1, 2), padding=r.randint(size - 1, size))
    depth = conv(8) + section("maxpool", maxpool_depth=1, out_channels=r.choice([3, 4]))
    blocks = section("upsample") + conv(3) + section("reorg3d", stride=2)
    blocks += section("upsample", stride=3) + conv(2) + section("reorg3d", stride=3)
    return blocks + average + section("local_avg", size=5, stride_x=2, stride_y=3) + section("upsample") + depth


def antialiasing(r, dialect):
    pooled = section("maxpool", size=2, stride=2, antialiasing=r.randint(1, 2))
    blurred = conv(4, stride=2, antialiasing=1, batch_normalize=1) + conv(5, stride_x=1, stride_y=2, antialiasing=2)
    return section("upsample", stride=9) + blurred + pooled + conv(4)


def shared_weights(r, dialect):
    keys = {"batch_normalize": r.randint(0, 1)}
    again = conv(4, share_index=-1, dilation=2, **keys) + conv(4, activation="mish", share_index=-1, **keys)
    return conv(4) + conv(4, **keys) + again + section("batchnorm") + section(r.choice(["empty", "silence"]))


def weighted_shortcuts(r, dialect):
    by_feature = section("shortcut", from_=[-2, -3], weights_type="per_feature", weights_normalization="relu")
    by_channel = section("shortcut", from_=[-3, -4], weights_type="per_channel", weights_normalization="softmax")
    return conv(7) + conv(3) + conv(5) + by_feature + by_channel


def anchors(r, count, largest):
    return [round(r.uniform(0.3, 1) * largest, 2) for _ in range(2 * count)]


def yolo_heads(r, dialect, turn, kind="yolo"):
    classes = r.randint(1, 3)
    num = r.randint(4, 5)
    keys = {"classes": classes, "num": num, "anchors": anchors(r, num, 9)}
    if dialect == "alexeyab":
        keys |= {
            "scale_x_y": r.choice([1.05, 2]),
            "new_coords": turn % 2,
            "nms_kind": ["default", "greedynms", "diounms"][turn % 3],
            "beta_nms": r.choice([0.3, 0.9]),
        }
    if kind == "Gaussian_yolo":
        del keys["new_coords"]
    last, entries = "logistic" if keys.get("new_coords") else "linear", classes + (5 if kind == "yolo" else 9)
    first = TIE_BREAKER + conv(2 * entries, 1, last) + section(kind, mask=[3, 1], **keys)
    back = section("route", layers=-1 if turn % 2 else -3)  # Darknet lets a head's own output be read
    return first + back + conv(num * entries, 3, last, stride=2) + section(kind, **keys)


def region_head(r, dialect, turn):
    classes, num = r.randint(2, 4), r.randint(1, 3)
    extra = {"background": 1} if dialect == "pjreddie" else {"classfix": -1}
    keys = {"softmax": turn % 2, **(extra if turn % 6 >= 4 else {})}
    if dialect == "alexeyab" and turn % 3 == 2:  # pjreddie's CPU build gets trees wrong
        classes, keys["tree"] = len(TREE), "net.tree"
    return (
        TIE_BREAKER
        + conv(num * (classes + 5), 1, "linear")
        + section("region", classes=classes, num=num, coords=4, anchors=anchors(r, num, 3), **keys)
    )


def detection_head(r, dialect, turn):
    side, num, classes = r.randint(2, 4), r.randint(1, 3), r.randint(2, 4)
    hidden = section("connected", output=20, batch_normalize=1, activation="leaky") + section("dropout")
    last = section("conn", output=side * side * (classes + 5 * num), activation="linear")
    keys = {"side": side, "num": num, "classes": classes, "coords": 4, "softmax": turn % 2, "sqrt": turn // 2 % 2}
    return hidden + last + section("detection", **keys)


def no_head(r, dialect, turn):
    extra = section("reorg", extra=3) if dialect == "pjreddie" else ""
    return conv(6) + section(["avgpool", "avg"][turn % 2]) + extra + section("connected", output=7)


def classifier(r, dialect, turn):
    keys = [{}, {"groups": 2, "temperature": 3}, {"tree": "net.tree", "temperature": 0.5}][turn % 3]
    return (
        conv(len(TREE))
        + section("avgpool")
        + section(["softmax", "soft"][turn % 2], **keys)
        + section("cost") * (turn % 2)
    )


def gaussian_heads(r, dialect, turn):
    return yolo_heads(r, dialect, turn, "Gaussian_yolo" if dialect == "alexeyab" else "yolo")


COMMON_BLOCKS = [convolution, convolution, defaults_and_aliases, flipped, local, maxpool, maxpool, route, shortcut]
COMMON_BLOCKS += [unequal_channels, upsample, reorg, pointwise, crop, xnor]
BLOCKS = {
    "pjreddie": [*COMMON_BLOCKS, flat_reorg, unequal_sizes, logistic_and_l2norm],
    "alexeyab": [*COMMON_BLOCKS, strides_and_dilation, grouped_route, several_addends],
}
BLOCKS["alexeyab"] += [gates, more_pools, antialiasing, shared_weights, weighted_shortcuts]
ENDINGS = [yolo_heads, region_head, detection_head, no_head, classifier, gaussian_heads]


def activations(dialect):
    return [name for name, fork in ACTIVATIONS.items() if (fork is None or fork.name == dialect) and name != "relu6"]


def miniature(dialect, number):
    r = random.Random(f"{dialect} {number}")
    blocks = [
        BLOCKS[dialect][(BLOCKS_PER_NET * number + offset) % len(BLOCKS[dialect])] for offset in range(BLOCKS_PER_NET)
    ]
    r.shuffle(blocks)
    activation = activations(dialect)[number % len(activations(dialect))]
    only_in_conv = activation == "hard_mish" or activation.startswith("normalize")
    # Scaled up, the values reach every piece of a piecewise activation.
    wide = conv(5, activation="linear") + section("upsample", stride=1, scale=4)
    stem = wide + section("shortcut", from_=-2, activation="linear" if only_in_conv else activation)
    stem += conv(5, activation=activation, batch_normalize=number % 2)
    start = net(r.randint(7, 12), r.randint(7, 12), r.choice([1, 3, 3, 4])).replace("net", r.choice(["net", "network"]))
    body = "".join(block(r, dialect) for block in blocks)
    return start + stem + body + ENDINGS[number % len(ENDINGS)](r, dialect, number // len(ENDINGS))
