"""Classes from strokes and from semantic features, beside scikit-image's random forest.

python benchmarks/strokes.py DATA [strokes] [shared]

DATA holds ``streets/`` (CamVid: classes 0 to 10, and 11 for unlabelled), and ``cells/``,
``documents/``, ``objects/`` and ``cars/``. Each has ``images/NAME.*`` and ``truth/NAME.*``.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from timing import images_in, parse_arguments, print_table

import imgkmeans as ik

UNLABELED = 12
TRIALS = 3
CROP = np.s_[:400, :500]


def cases(folder: Path, count: int = 30) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Up to so many images, with their truths."""
    paths = images_in(folder / "images")
    for path in paths[:: max(len(paths) // count, 1)][:count]:
        truth = Image.open(next((folder / "truth").glob(f"{path.stem}.*")))
        truth = truth if truth.mode in ("P", "I", "I;16") else truth.convert("L")
        yield np.array(Image.open(path).convert("RGB")), np.array(truth)


def paint(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four strokes of 5 by 60 pixels at random on each class, labelled as what they cover."""
    painted = np.zeros(truth.shape, bool)
    for number in np.flatnonzero(np.bincount(truth.ravel())[:UNLABELED] > 400):
        for y, x in rng.choice(np.argwhere(truth == number), 4):
            painted[max(y - 2, 0) : y + 3, max(x - 30, 0) : x + 30] = True
    return truth * (painted & (truth < UNLABELED))


def ours(taught: list, hints: list, images: list, **options: str) -> list[np.ndarray]:
    """Fit on some images, and label others."""
    model = ik.fit_segmenter(taught, hints=hints, **options)
    return [ik.segment(image, model=model).labels for image in images]


def forest(taught: list, hints: list, images: list) -> list[np.ndarray]:
    """The same with scikit-image's trainable segmentation, set as in its gallery."""
    describe = partial(multiscale_basic_features, channel_axis=-1, sigma_max=16)
    rows = [describe(image)[strokes > 0] for image, strokes in zip(taught, hints, strict=True)]
    model = RandomForestClassifier(50, max_depth=10, max_samples=0.3, n_jobs=-1, random_state=0)
    model.fit(np.vstack(rows), np.concatenate([strokes[strokes > 0] for strokes in hints]))
    maps = map(describe, images)
    return [model.predict(m.reshape(-1, m.shape[2])).reshape(m.shape[:2]) for m in maps]


METHODS = {"ours": ours, "semantic": partial(ours, features="semantic"), "forest": forest}


def streets(folder: Path) -> tuple[list, np.ndarray]:
    """The frames, and their classes from 1."""
    images, truths = zip(*cases(folder / "streets"), strict=True)
    return list(images), np.array(truths) + 1


def iou(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found & truth).sum() / (found | truth).sum())


def across_streets(folder: Path) -> list:
    """Strokes on three frames teach the classes of six others."""
    (images, truths), scores = streets(folder), []
    for trial in range(TRIALS):
        rng, taught, scored = np.random.default_rng(100 + trial), np.s_[trial::10], np.s_[4::5]
        given = images[taught], [paint(truth, rng) for truth in truths[taught]]
        hits = [method(*given, images[scored]) == truths[scored] for method in METHODS.values()]
        scores.append([hit[truths[scored] < UNLABELED].mean() for hit in hits])
    return ["streets, accuracy", *np.mean(scores, 0)]


def across_cars(folder: Path) -> list:
    """Strokes on every fifth photo teach the others, all at a quarter of their width."""
    small = [(image[::4, ::4], truth[::4, ::4] > 0) for image, truth in cases(folder / "cars")]
    rng, taught = np.random.default_rng(100), small[::5]
    images, masks = zip(*(case for at, case in enumerate(small) if at % 5), strict=True)
    given = [image for image, _ in taught], [paint(mask + 1, rng) for _, mask in taught], images
    found = (np.array(method(*given)) == 2 for method in METHODS.values())
    return ["cars, IoU", *(np.mean(list(map(iou, each, masks))) for each in found)]


def within(folder: Path, kind: str) -> list:
    """Strokes on an image teach the rest of it. Pages and fields are cropped."""
    scores, rng = [], np.random.default_rng(100)
    for image, truth in cases(folder / kind, 10):
        mask = (truth > 0 if kind == "cells" else (truth > 127) != (kind == "documents"))[CROP]
        if mask.sum() > 400:
            given = [image[CROP]], [paint(mask + 1, rng)], [image[CROP]]
            scores.append([iou(method(*given)[0] == 2, mask) for method in METHODS.values()])
    return [f"{kind}, IoU", *np.mean(scores, 0)]


def strokes(folder: Path) -> None:
    rows = [partial(within, kind=kind) for kind in ("objects", "cells", "documents")]
    header = "set", "`hints`", "with semantic features", "random forest"
    print_table(header, (row(folder) for row in (across_cars, *rows, across_streets)))


def shared(folder: Path) -> None:
    """Six classes without hints, each matched to a true class of its own."""
    (images, truths), rows = streets(folder), []
    for features in None, "semantic":
        model = ik.fit_segmenter(images, 6, features=features)
        labels = np.array([ik.segment(image, model=model).labels for image in images])
        known = truths < UNLABELED
        table = np.bincount(labels[known] * UNLABELED + truths[known], minlength=7 * UNLABELED)
        table = table.reshape(7, UNLABELED)
        rows.append(
            [features or "colour", table[linear_sum_assignment(-table)].sum() / known.sum()]
        )
    print_table(["features", "accuracy"], rows)


TABLES = {"strokes": strokes, "shared": shared}

if __name__ == "__main__":
    asked = parse_arguments(__doc__, TABLES)
    for name in asked.tables:
        TABLES[name](asked.folder)
