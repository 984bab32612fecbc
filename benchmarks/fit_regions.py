"""Fit the weights of imgkmeans/segmentation/merging.py: python benchmarks/fit_regions.py DATA

Merges with the present weights, notes for every border on the way how many people put its two
regions apart, and fits a logistic regression to that. Each half of the photos is scored with
weights fitted to the other half; the weights printed last are fitted to all. With the semantic
extra, the weights that go with a feature map are then fitted likewise.
"""

from importlib.util import find_spec
from unittest import mock

import numpy as np
from berkeley import load_cases, overlaps, region_scores
from sklearn.linear_model import LogisticRegression
from timing import parse_arguments, print_table

import imgkmeans as ik
from imgkmeans.features.maps import feature_map, without_position
from imgkmeans.features.planes import to_planes
from imgkmeans.io.reading import load
from imgkmeans.segmentation.partitions import merging
from imgkmeans.segmentation.partitions.merging import SUPERPIXELS, build_graph
from imgkmeans.segmentation.partitions.superpixels import grow_superpixels

FEWEST_REGIONS = 5


def examples(
    image: np.ndarray, truths: list[np.ndarray], features: np.ndarray | None
) -> np.ndarray:
    """A row per border and round: the cues, the share of people who drew it, and its stake."""
    planes = to_planes(source := load(image))
    cells = None if features is None else feature_map(features, source).plane(0)
    labels, count = grow_superpixels(planes, SUPERPIXELS)
    graph, rows = build_graph(labels[0], count, planes, cells), []
    tables = [overlaps(labels - 1, truth) for truth in truths]
    while len(graph.sizes) >= FEWEST_REGIONS:
        apart = np.mean([np.not_equal(*table.argmax(1)[graph.pairs]) for table in tables], axis=0)
        stakes = 1 / (1 / graph.sizes[graph.pairs]).sum(0)  # the pixels that a mistake would cost
        rows.append(np.vstack([graph.cues(), apart, stakes]).T)
        graph, numbers = graph.merge(graph.odds(), len(graph.sizes), np.inf)
        tables = [np.eye(len(graph.sizes))[numbers].T @ table for table in tables]
    return np.concatenate(rows)


def fit(photos: list[np.ndarray], prefix: str) -> dict[str, object]:
    """The module's constants, fitted to some photos' examples."""
    *cues, apart, stakes = np.concatenate(photos).T
    model = LogisticRegression(C=100, solver="newton-cholesky").fit(
        np.tile(cues, 2).T,
        np.repeat([1, 0], len(apart)),
        np.concatenate([stakes * apart, stakes * (1 - apart)]),
    )
    names = getattr(merging, f"{prefix}CUE_WEIGHTS")
    weights = dict(zip(names, model.coef_[0].round(2).tolist(), strict=True))
    return {f"{prefix}CUE_WEIGHTS": weights, f"{prefix}BIAS": model.intercept_[0].round(2).item()}


def report(cases: list[tuple], prefix: str) -> None:
    """Fit and score on photos with their truths and features."""
    photos, scores = [examples(*case) for case in cases], []
    for half in 0, 1:
        with mock.patch.multiple(merging, **fit(photos[half::2], prefix)):
            for image, truths, features in cases[1 - half :: 2]:
                scores.append(region_scores(ik.regions(image, features=features).labels, truths))
    print_table(["held out: Rand index", "variation", "covering"], [np.mean(scores, axis=0)])
    print(fit(photos, prefix))


if __name__ == "__main__":
    cases = load_cases(parse_arguments(__doc__).folder)
    report([(image, truths, None) for image, truths in cases], "")
    if find_spec("onnxruntime"):
        report(
            [(x, truths, without_position(ik.features.semantic(x))) for x, truths in cases],
            "FEATURE_",
        )
