"""Scores of classes, superpixels and regions beside their peers. everyday.py has the times.

python benchmarks/labels.py DATA [classes] [superpixels] [regions]

DATA holds ``streets/`` and ``objects/``, as for strokes.py. A true segment is a connected piece of
one class.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from berkeley import region_scores, superpixel_scores
from fast_slic.avx2 import SlicAvx2
from skimage.measure import label
from skimage.segmentation import felzenszwalb, slic
from strokes import cases
from timing import parse_arguments, print_table

import imgkmeans as ik

CLASSES, SUPERPIXELS = 5, 400


def segmented(folder: Path) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    """Thirty images of a set, with their true segments."""
    is_mask = folder.name == "objects"
    return [(x, [label(y > 127 if is_mask else y, background=-1)]) for x, y in cases(folder)]


def mean_scores(method: Callable, score: Callable, images: list) -> np.ndarray:
    return np.mean([score(method(image), truths) for image, truths in images], axis=0)


def opencv_recipe(image: np.ndarray) -> np.ndarray:
    """What tutorials do: CIELAB pixels and their positions through cv2.kmeans."""
    lab = cv2.cvtColor(image.astype("f4") / 255, cv2.COLOR_RGB2Lab).reshape(-1, 3)
    places = np.indices(image.shape[:2], "f4").reshape(2, -1).T * (30 / max(image.shape))
    cv2.setRNGSeed(0)
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 20, 0.5
    labels = cv2.kmeans(np.hstack([lab, places]), CLASSES, None, stop, 1, cv2.KMEANS_PP_CENTERS)[1]
    return labels.reshape(image.shape[:2]) + 1


def classes(folder: Path) -> Iterator[list]:
    def score(labels: np.ndarray, truths: list[np.ndarray]) -> tuple[float, int]:
        return region_scores(labels, truths)[2], label(labels, connectivity=1).max()

    methods = {
        "`segment`": lambda image: ik.segment(image, CLASSES, spatial=0.3).labels,
        "`cv2.kmeans`": opencv_recipe,
    }
    streets = segmented(folder / "streets")
    return ([name, *mean_scores(method, score, streets)] for name, method in methods.items())


def superpixels(folder: Path) -> Iterator[list]:
    methods = {
        "`superpixels`": lambda image: ik.superpixels(image, SUPERPIXELS).labels,
        "fast-slic": lambda image: SlicAvx2(num_components=SUPERPIXELS).iterate(image),
        "scikit-image's `slic`": partial(slic, n_segments=SUPERPIXELS),
    }
    for kind in "streets", "objects":
        images = segmented(folder / kind)
        for name, method in methods.items():
            yield [kind, name, *mean_scores(method, superpixel_scores, images)]


def regions(folder: Path) -> Iterator[list]:
    methods = {
        "`regions`": lambda image: ik.regions(image).labels,
        "with semantic features": lambda image: ik.regions(image, features="semantic").labels,
        **{
            f"Felzenszwalb, scale {scale}, least size {size:,}": partial(
                felzenszwalb, scale=scale, sigma=0.8, min_size=size
            )
            for scale, size in ((300, 800), (500, 1500))
        },
    }
    streets = segmented(folder / "streets")
    return ([name, *mean_scores(run, region_scores, streets)] for name, run in methods.items())


TABLES = {
    "classes": (classes, ["method", "covering", "connected pieces"]),
    "superpixels": (
        superpixels,
        ["set", "method", "mislabelled pixels, %", "boundary recall", "edge pixels, %"],
    ),
    "regions": (regions, ["method", "Rand index", "variation of information, bits", "covering"]),
}

if __name__ == "__main__":
    asked = parse_arguments(__doc__, TABLES)
    for rows, header in map(TABLES.get, asked.tables):
        print_table(header, rows(asked.folder))
