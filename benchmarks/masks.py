"""Foreground masks beside GrabCut, Sauvola and Otsu.

python benchmarks/masks.py DATA [speed] [quality] [products] [semantic]

DATA holds objects/, boxed/, documents/ and cells/, each with images/ and truth/.
boxed/boxes/ has a text file of "left top right bottom" for each image.
The semantic table needs that extra, and cars/ too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from runpy import run_path
from statistics import geometric_mean, mean, median

import cv2
import numpy as np
from PIL import Image
from skimage import filters
from timing import images_in, parse_arguments, print_table, race

import imgkmeans as ik

Box = tuple[int, ...] | None
TIMED = 6  # images of each kind


def grabcut(image: np.ndarray, box: Box) -> np.ndarray:
    """Five rounds; without a box, from a frame 4% inside the image."""
    height, width = image.shape[:2]
    across, down = width // 25, height // 25
    left, top, right, bottom = box or (across, down, width - across, height - down)
    labels = np.zeros((height, width), np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(
        image, labels, (left, top, right - left, bottom - top), None, None, 5, cv2.GC_INIT_WITH_RECT
    )
    return (labels == cv2.GC_FGD) | (labels == cv2.GC_PR_FGD)


def sauvola(image: np.ndarray, box: Box) -> np.ndarray:
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return gray <= filters.threshold_sauvola(gray, 51)


def otsu(image: np.ndarray, box: Box) -> np.ndarray:
    """The side of the threshold that has less of the border."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    light = gray > filters.threshold_otsu(gray)
    return light ^ (np.concatenate([*light[[0, -1]], *light.T[[0, -1]]]).mean() > 0.5)


def iou(mask: np.ndarray, truth: np.ndarray) -> float:
    return float((mask & truth).sum() / (mask | truth).sum())


def f_measure(mask: np.ndarray, truth: np.ndarray) -> float:
    return float(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))


KINDS = {
    "objects": ("object", grabcut, iou),
    "boxed": ("object", grabcut, iou),
    "documents": ("document", sauvola, f_measure),
    "cells": ("cells", otsu, iou),
}


def cases(folder: Path) -> Iterator[tuple[np.ndarray, Box, np.ndarray]]:
    for path in images_in(folder / "images"):
        drawn = Image.open(next((folder / "truth").glob(f"{path.stem}.*")))
        truth = (
            np.array(drawn) > 0 if folder.name == "cells" else np.array(drawn.convert("L")) > 127
        )
        corners = folder / "boxes" / f"{path.stem}.txt"
        box = tuple(map(int, corners.read_text().split())) if corners.exists() else None
        yield np.array(Image.open(path).convert("RGB")), box, truth ^ (folder.name == "documents")


def ours(image: np.ndarray, box: Box, scene: str = "object") -> np.ndarray:
    return ik.foreground(image, scene=scene, box=box).mask


def quality(folder: Path) -> list[object]:
    scene, peer, score = KINDS[folder.name]
    found = list(cases(folder))
    methods: list[Callable] = [partial(ours, scene=scene), peer]
    scores = [mean(score(run(image, box), truth) for image, box, truth in found) for run in methods]
    return [folder.name, len(found), score.__name__, *scores]


def speed(folder: Path) -> list[object]:
    scene, peer, _ = KINDS[folder.name]
    times = [
        race({"ours": partial(ours, image, box, scene), "peer": partial(peer, image, box)}, 1)
        for image, box, _ in list(cases(folder))[:TIMED]
    ]
    own, other = (1000 * geometric_mean(row[name] for row in times) for name in ("ours", "peer"))
    return [folder.name, own, peer.__name__, other, other / own]


def semantic(folder: Path) -> list[object]:
    """Objects by colour and by semantic features: the IoU, and the shares of doubts and misses."""
    found, row = list(cases(folder)), []
    for features in None, "semantic":
        results = [ik.foreground(image, box=box, features=features) for image, box, _ in found]
        scores = np.array([iou(r.mask, case[2]) for r, case in zip(results, found, strict=True)])
        doubted = np.array([result.doubt is not None for result in results])
        row += [scores.mean(), doubted.mean(), np.mean((scores < 0.6) & ~doubted)]
    times = [
        race({"ours": partial(ik.foreground, image, box=box, features="semantic")}, 1)["ours"]
        for image, box, _ in found[:TIMED]
    ]
    return [folder.name, *row, 1000 * geometric_mean(times)]


def products() -> Iterator[list[object]]:
    """Every synthetic shape in every paint, by backdrop."""
    scenes = run_path(str(Path(__file__).parents[1] / "examples" / "scenes.py"))
    for backdrop in scenes["BACKDROPS"]:
        scores: dict[bool, list[float]] = {False: [], True: []}
        for shape, paint in product(scenes["SHAPES"], scenes["PAINTS"]):
            photo, alpha = scenes["product_photo"](shape, paint, backdrop)
            scores[shape == "glasses"].append(iou(ours(photo, None), alpha > 0.5))
        yield [backdrop, median(scores[False]), min(scores[False]), median(scores[True])]


if __name__ == "__main__":
    asked = parse_arguments(__doc__, ["speed", "quality", "products", "semantic"])
    folders = [asked.folder / kind for kind in KINDS]
    tables = {
        "speed": (["set", "ms", "peer", "peer's ms", "ratio"], map(speed, folders)),
        "quality": (["set", "images", "score", "imgkmeans", "peer"], map(quality, folders)),
        "products": (["backdrop", "median IoU", "worst", "wire frames, median"], products()),
        "semantic": (
            ["set", "IoU", "doubted", "missed", "semantic IoU", "doubted", "missed", "ms"],
            (semantic(asked.folder / kind) for kind in ("objects", "boxed", "cars")),
        ),
    }
    for name in asked.tables:
        print_table(*tables[name])
