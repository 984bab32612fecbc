"""K-medians (Bradley, Mangasarian and Street, 1997): Manhattan distances, and medians for means."""

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import farthest
from imgkmeans.core.metrics import MetricRule
from imgkmeans.core.points import Points
from imgkmeans.core.seeding import better_of_two
from imgkmeans.runtime import kernel, map_tasks


class Medians(Steps):
    """Each coordinate is sorted once, so that a step finds all its medians in one pass."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.points, self.centers = points, centers.astype(points.columns.dtype)
        self.orders = map_tasks(np.argsort, points.rows().T)

    def step(self) -> float:
        points = self.points
        labels, distances = self.rule().assign(points)
        masses = np.bincount(labels, points.weights[: points.size], len(self.centers))
        medians = self.centers.T.copy()

        def find(axis: int) -> None:
            values, order = points.columns[axis], self.orders[axis]
            _find_medians(values, order, points.weights, labels, masses / 2, medians[axis])

        map_tasks(find, range(len(medians)))
        empty = np.flatnonzero(masses == 0)
        if len(empty):
            outliers = farthest(distances, len(empty))
            medians.T[empty[: len(outliers)]] = points.rows(outliers)
        return self.move_to(medians.T)

    def rule(self) -> MetricRule:
        return MetricRule(self.centers, "manhattan")


def start(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    return better_of_two(points, k, random)


@kernel
def _find_medians(
    values: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    remaining: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Walk up the values until half of each cluster's weight is passed."""
    for point in order:
        label = np.uint32(labels[point])
        before = remaining[label]
        remaining[label] = after = before - weights[point]
        if (before >= 0) & (after <= 0):  # one test, which is all but always false
            # Where the half falls exactly between two points, the median is midway.
            medians[label] = values[point] if before > 0 else (medians[label] + values[point]) / 2
