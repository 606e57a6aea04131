"""Detects in a folder of images with Ray Data: python examples/ray_data.py CFG WEIGHTS FOLDER OUT [--workers N]

It needs `pip install 'ray[data]'`. On a cluster, every machine must be able to read the model and to write to OUT.
FOLDER and OUT may be in object storage, such as s3://bucket/photos. OUT gets JSON Lines files, with a row for each box.
When Ray starts, it asks the cloud providers' metadata addresses where it is running, even with usage statistics off.
"""

import argparse
import os

import ray

import darknet_py


class Detect:
    """Ray makes one of these in each worker, so a model is loaded once and then serves many images."""

    def __init__(self, cfg: str, weights: str) -> None:
        self.detector = darknet_py.Detector(cfg, weights, threads=1)  # Ray gives each worker one core

    def __call__(self, file: dict) -> list[dict]:
        try:
            found = self.detector(file["bytes"])
        except darknet_py.DarknetError as error:  # one damaged image should not end a job of millions
            print(f"{file['path']} is skipped: {error}")
            return []
        rows = zip(found.class_name, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
        return [{"path": file["path"], "name": name, "score": score, "xyxy": box} for name, score, box in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cfg", "weights", "folder", "out"):
        parser.add_argument(name)
    parser.add_argument("--workers", type=int, default=1, help="leave Ray a core for reading and writing")
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU")
    arguments = parser.parse_args()

    # The files stay encoded until they reach a Detector. They are smaller that way, and it turns photos upright.
    files = ray.data.read_binary_files(arguments.folder, include_paths=True, file_extensions=["jpg", "jpeg", "png"])
    boxes = files.flat_map(
        Detect,
        fn_constructor_args=(os.path.abspath(arguments.cfg), os.path.abspath(arguments.weights)),
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=1,
        num_gpus=int(arguments.gpu),
    )
    boxes.write_json(arguments.out)
