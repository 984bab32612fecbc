"""Photos with people's segmentations, and the usual scores against them.

A data folder holds ``images/NAME.jpg`` and ``truth/NAME.mat``, in the format of BSDS500.
"""

from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image
from skimage.morphology import dilation
from timing import images_in


def load_cases(folder: Path) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    """Each photo, with a label map from each person."""
    cases = []
    for path in images_in(folder / "images"):
        people = scipy.io.loadmat(folder / "truth" / f"{path.stem}.mat")["groundTruth"][0]
        truths = [person["Segmentation"][0, 0] for person in people]
        cases.append((np.array(Image.open(path).convert("RGB")), truths))
    return cases


def overlaps(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The share of the pixels that has each label (rows) and each true label (columns)."""
    rows, columns = int(labels.max()) + 1, int(truth.max()) + 1
    cells = labels.ravel().astype(np.intp) * columns + truth.ravel()
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns) / labels.size


def superpixel_scores(labels: np.ndarray, truths: list[np.ndarray]) -> np.ndarray:
    """Percent of pixels mislabelled at best, boundary recall within a pixel, percent on edges."""
    found = _edges(labels)
    near = dilation(found, np.ones((3, 3), bool))
    mislabeled = np.mean([1 - overlaps(labels, truth).max(1).sum() for truth in truths])
    recall = np.mean([near[_edges(truth)].mean() for truth in truths])
    return np.array([100 * mislabeled, recall, 100 * found.mean()])


def region_scores(labels: np.ndarray, truths: list[np.ndarray]) -> np.ndarray:
    """Rand index, variation of information in bits, and covering of the truth."""
    scores = []
    for truth in truths:
        joint = overlaps(labels, truth)
        ours, theirs = joint.sum(1), joint.sum(0)
        rand = 1 - ours @ ours - theirs @ theirs + 2 * (joint**2).sum()
        variation = 2 * _entropy(joint) - _entropy(ours) - _entropy(theirs)
        unions = np.maximum(ours[:, None] + theirs - joint, 1e-12)
        scores.append([rand, variation, (joint / unions).max(0) @ theirs])
    return np.mean(scores, axis=0)


def _edges(labels: np.ndarray) -> np.ndarray:
    below = np.diff(labels, axis=0, append=labels[-1:])
    return (below != 0) | (np.diff(labels, axis=1, append=labels[:, -1:]) != 0)


def _entropy(shares: np.ndarray) -> float:
    return -float(shares[shares > 0] @ np.log2(shares[shares > 0]))
