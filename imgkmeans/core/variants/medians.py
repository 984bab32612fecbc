"""K-medians (Bradley, Mangasarian and Street, 1997): Manhattan distances, and medians for means."""

from collections.abc import Callable

import numpy as np

from imgkmeans.core.driver import Steps, iterate
from imgkmeans.core.lloyd import farthest
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import coreset
from imgkmeans.core.seeding import better_of_two, sample_size
from imgkmeans.core.variants.metrics import MetricRule
from imgkmeans.runtime import kernel, map_tasks

# Salt and pepper each weigh many times the next point, little of the whole, and about the same.
_SPIKE, _MOST_IMPULSES, _UNEVEN = 8, 0.16, 4
_CENTRAL = 0.85  # of the weight: the points nearest the middle, which a second start is made from
_TRIAL_STEPS = 5


class Medians(Steps):
    """Each coordinate is sorted once, so that a step finds all its medians in one pass."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        points = _without_impulses(points, len(centers))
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
    """A start that spends no centre on outliers unless that pays."""
    points = coreset(_without_impulses(points, k), sample_size(k), random)
    middle = Medians(points, points.rows(slice(1)))
    middle.step()
    inward = np.argsort(middle.rule().assign(points)[1], kind="stable")
    passed = points.weights[inward].cumsum(dtype=float)
    central = points.take(inward[: np.searchsorted(passed, _CENTRAL * passed[-1]) + 1])
    trials = [Medians(points, better_of_two(each, k, random)) for each in (points, central)]
    for trial in trials:
        iterate(trial, _TRIAL_STEPS)
    return min(trials, key=lambda trial: trial.rule().objective(points)).centers


def _without_impulses(points: Points, k: int) -> Points:
    """Leave out salt and pepper: two like spikes, at the very first and last points in order.

    All on one side of a cluster, they would shift even its median, and in the end capture it.
    """
    kept, shares = np.ones(points.size, bool), []
    for extreme in np.min, np.max:
        others = np.arange(points.size)
        spike = _copies_of(extreme, points, others)
        kept[spike], others = False, np.delete(others, spike)
        if len(others) <= k:
            return points
        own, next_one = (
            points.weights[at].sum() for at in (spike, _copies_of(extreme, points, others))
        )
        if own < _SPIKE * next_one:
            return points
        shares.append(own / points.weights.sum())
    alike = max(shares) <= min(_MOST_IMPULSES, _UNEVEN * min(shares))
    return points.take(np.flatnonzero(kept)) if alike else points


def _copies_of(extreme: Callable, points: Points, among: np.ndarray) -> np.ndarray:
    """The positions of the first or last point in dictionary order."""
    for column in points.columns:
        values = column[among]
        among = among[values == extreme(values)]
    return among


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
