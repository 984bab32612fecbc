"""Foreground masks beside GrabCut, closed-form matting, Doxa's binarizers and a watershed.

python benchmarks/masks.py DATA [objects] [mattes] [marks] [speed] [products]

DATA holds objects/, boxed/, cars/, documents/, cells/ and tissue/, each with images/ and truth/.
boxed/boxes/ has a text file of "left top right bottom" for each image.
mattes/ has images/, and truth/ and trimaps/ as grey PNGs of the same names.
The tables of objects, mattes and speed need the semantic extra.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path
from runpy import run_path
from statistics import geometric_mean, mean, median

import cv2
import doxapy
import numpy as np
from berkeley import overlaps
from PIL import Image
from pymatting import estimate_alpha_cf
from scipy import ndimage
from skimage import color, feature, filters, measure, morphology, segmentation
from strokes import iou
from timing import images_in, parse_arguments, print_table, race, versus_fastest

import imgkmeans as ik

Box = tuple[int, ...] | None
TIMED = 6  # images of each kind
SPECK = 40  # pixels
GRABCUT_WIDTH = 640  # wider photos are reduced for it, or it takes a minute for each


def grabcut(image: np.ndarray, box: Box = None) -> np.ndarray:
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


def doxa(image: np.ndarray, method: str) -> np.ndarray:
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    binarizer = doxapy.Binarization(getattr(doxapy.Binarization.Algorithms, method))
    binarizer.initialize(gray)
    binarizer.to_binary(paper := np.empty_like(gray), {})
    return paper == 0


def watershed(image: np.ndarray) -> np.ndarray:
    """scikit-image's recipe for cells: the lesser side of Li's threshold, split at its necks."""
    gray = filters.gaussian(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 1)
    light = gray > filters.threshold_li(gray)
    return split_at_necks(ndimage.binary_opening(light ^ (light.mean() > 0.5)))


def unmixed_watershed(image: np.ndarray) -> np.ndarray:
    """The recipe for tissue: Otsu's threshold of the haematoxylin, without holes and specks."""
    haematoxylin = filters.gaussian(color.rgb2hed(image)[..., 0], 1.5)
    stained = haematoxylin > filters.threshold_otsu(haematoxylin)
    labels = split_at_necks(ndimage.binary_fill_holes(stained))
    return morphology.remove_small_objects(labels, max_size=SPECK)


def split_at_necks(mask: np.ndarray) -> np.ndarray:
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1)
    peaks = feature.peak_local_max(depth, 6, labels=measure.label(mask), exclude_border=False)
    markers = np.zeros(mask.shape, int)
    markers[*peaks.T] = 1 + np.arange(len(peaks))
    return segmentation.watershed(-depth, markers, mask=mask)


def f_measure(mask: np.ndarray, truth: np.ndarray) -> float:
    return float(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))


def matched(labels: np.ndarray, truth: np.ndarray) -> float:
    """The F1 of objects that match a true one with an IoU above a half."""
    joint = overlaps(labels, truth)
    unions = joint.sum(1, keepdims=True) + joint.sum(0) - joint
    counts = (np.count_nonzero(joint.sum(axis)[1:]) for axis in (0, 1))
    return float(2 * (2 * joint > unions)[1:, 1:].sum() / sum(counts))


def subject(image: np.ndarray, features: str | None = None) -> np.ndarray:
    return ik.foreground(image, features=features).mask


def alpha_of(image: np.ndarray, **options: object) -> np.ndarray:
    return ik.foreground(image, **options).alpha


def ink(image: np.ndarray) -> np.ndarray:
    return ik.foreground(image, scene="document").mask


def nuclei(image: np.ndarray) -> np.ndarray:
    return ik.foreground(image, scene="cells").objects.labels


def cases(folder: Path) -> Iterator[tuple[np.ndarray, Box, np.ndarray]]:
    for path in images_in(folder / "images"):
        drawn = Image.open(next((folder / "truth").glob(f"{path.stem}.*")))
        is_white = np.array(drawn.convert("L")) > 127
        is_numbered = folder.name in ("cells", "tissue")
        truth = np.array(drawn) if is_numbered else is_white ^ (folder.name == "documents")
        corners = folder / "boxes" / f"{path.stem}.txt"
        box = tuple(map(int, corners.read_text().split())) if corners.exists() else None
        yield np.array(Image.open(path).convert("RGB")), box, truth


def objects(folder: Path) -> list[object]:
    """The IoU by each method, and the shares with a doubt and of misses without one."""
    found, row = list(cases(folder)), []
    for features in None, "semantic":
        results = [ik.foreground(image, box=box, features=features) for image, box, _ in found]
        scores = np.array([iou(r.mask, case[2]) for r, case in zip(results, found, strict=True)])
        doubted = np.array([result.doubt is not None for result in results])
        row += [scores.mean(), f"{doubted.mean():.0%}", f"{np.mean((scores < 0.6) & ~doubted):.0%}"]

    def by_grabcut(image: np.ndarray, box: Box, truth: np.ndarray) -> float:
        step = 1 if box else math.ceil(image.shape[1] / GRABCUT_WIDTH)
        return iou(grabcut(image[::step, ::step].copy(), box), truth[::step, ::step])

    return [folder.name, *row, mean(by_grabcut(*case) for case in found)]


def mattes(folder: Path) -> Iterator[list[object]]:
    """The error of alpha near the trimap's unknown band, over that of closed-form matting."""
    ratios, times = [], []
    for path in images_in(folder / "images"):
        image = np.array(Image.open(path).convert("RGB"))
        truth, trimap = (
            np.array(Image.open(folder / part / path.name).convert("L")) / 255
            for part in ("truth", "trimaps")
        )
        hints = np.select([trimap == 1, trimap == 0], [1, 2])
        ours = partial(alpha_of, image, hints=hints)
        peer = partial(estimate_alpha_cf, image / 255, np.where(hints, trimap, 0.5))
        near = ndimage.binary_dilation(hints == 0, iterations=5)
        alphas = alpha_of(image, features="semantic"), ours(), peer()
        errors = np.array([abs(alpha - truth)[near].sum() for alpha in alphas])
        ratios.append(errors[:2] / errors[2])
        if len(times) < TIMED:
            times.append(race({"ours": ours, "peer": peer}))
    yield [*map(geometric_mean, np.transpose(ratios)), versus_fastest(times)]


def marks(folder: Path) -> Iterator[list[object]]:
    def means(kind: str, score: Callable, *methods: Callable) -> Iterator[float]:
        return (
            mean(score(run(x), truth) for x, _, truth in cases(folder / kind)) for run in methods
        )

    def covered(labels: np.ndarray, truth: np.ndarray) -> float:
        return iou(labels > 0, truth > 0)

    isauvola = partial(doxa, method="ISAUVOLA")
    yield ["documents", "F-measure of the ink", *means("documents", f_measure, ink, isauvola)]
    yield ["cells", "IoU", *means("cells", covered, nuclei, watershed)]
    for kind, peer in ("cells", watershed), ("tissue", unmixed_watershed):
        yield [kind, "F1 of nuclei matched at IoU 0.5", *means(kind, matched, nuclei, peer)]


def speed(folder: Path) -> Iterator[list[object]]:
    races = [
        ("objects", "objects", subject, "GrabCut", grabcut),
        ("objects, semantic", "objects", partial(subject, features="semantic"), "GrabCut", grabcut),
        ("documents", "documents", ink, "Gatos", partial(doxa, method="GATOS")),
        ("cells", "cells", nuclei, "watershed", watershed),
        ("tissue", "tissue", nuclei, "unmixing and watershed", unmixed_watershed),
    ]
    for title, kind, ours, name, peer in races:
        images = [image for image, _, _ in islice(cases(folder / kind), TIMED)]
        times = [race({"ours": partial(ours, x), "peer": partial(peer, x)}) for x in images]
        yield [title, name, versus_fastest(times)]


def products() -> Iterator[list[object]]:
    """Every synthetic shape in every paint, by backdrop."""
    scenes = run_path(str(Path(__file__).parents[1] / "examples" / "scenes.py"))
    for backdrop in scenes["BACKDROPS"]:
        scores: dict[bool, list[float]] = {False: [], True: []}
        for shape, paint in product(scenes["SHAPES"], scenes["PAINTS"]):
            photo, alpha = scenes["product_photo"](shape, paint, backdrop)
            scores[shape == "glasses"].append(iou(subject(photo), alpha > 0.5))
        yield [backdrop, median(scores[False]), min(scores[False]), median(scores[True])]


if __name__ == "__main__":
    asked = parse_arguments(__doc__, ["objects", "mattes", "marks", "speed", "products"])
    doubts = "doubted", "missed"
    tables = {
        "objects": (
            ["set", "IoU by colour", *doubts, "IoU, semantic", *doubts, "IoU of GrabCut"],
            (objects(asked.folder / kind) for kind in ("cars", "objects", "boxed")),
        ),
        "mattes": (
            ["error, semantic", "error with the trimap", "with the trimap, ms"],
            mattes(asked.folder / "mattes"),
        ),
        "marks": (["set", "score", "imgkmeans", "peer"], marks(asked.folder)),
        "speed": (["set", "peer", "imgkmeans, ms"], speed(asked.folder)),
        "products": (["backdrop", "median IoU", "worst", "wire frames, median"], products()),
    }
    for name in asked.tables:
        print_table(*tables[name])
