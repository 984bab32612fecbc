"""The proven optimum: by `kmeans_1d` in one dimension, and else by branch and bound.

Points get clusters one at a time. A branch is cut once its error, plus the optimum of the points
still to come, reaches the best so far. Those optima come from the same search, run on the last few
points and then on ever more (Brusco, "A repetitive branch-and-bound procedure for minimum
within-cluster sums of squares partitioning", Psychometrika 71, 2006).
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.dataset import each_part
from imgkmeans.core.driver import Steps
from imgkmeans.core.one_dimension import kmeans_1d
from imgkmeans.core.points import Points, from_rows
from imgkmeans.core.seeding.methods import farthest_first
from imgkmeans.errors import OptionError
from imgkmeans.runtime import inline, kernel

_MOST_POINTS = 200  # distinct ones

# Work is counted in coordinates compared, so that the limit is the same on every machine.
_MOST_WORK = 3e9  # a few seconds
_TURN_WORK = 1 << 19  # in one call of the kernel, which defers Ctrl-C
_OVERHEAD = 4  # the fixed work of comparing a point with a centre

_TIE = 1e-12  # of the error: a smaller gain is rounding


class _Branch(NamedTuple):
    """A depth-first search that can be paused. A point's position is also its depth."""

    rows: np.ndarray
    weights: np.ndarray
    optima: np.ndarray  # the least error of the points from each position on, as far as known
    best: np.ndarray  # the labels that give the newest of those
    labels: np.ndarray  # on this branch
    errors: np.ndarray  # on this branch, of the points before each position
    rises: np.ndarray  # (n, k) the error that a point adds in each cluster; infinite once tried
    clusters: np.ndarray  # (k, dimensions + 1) means and masses
    replaced: np.ndarray  # (n, dimensions + 1) each point's cluster as it was without it


class Exact(Steps):
    """One step, to the optimum. In several dimensions that takes a search, for small sets only."""

    def __init__(self, points: Points, k: int) -> None:
        self.points, self.k = points, k

    def step(self) -> float:
        points = self.points
        if points.dimensions == 1:
            means, _ = kmeans_1d(points.rows(), points.weights[: points.size], self.k)
        else:
            means = _branch_and_bound(points, self.k)
        self.centers = np.resize(means, (self.k, points.dimensions)).astype(points.columns.dtype)
        return 0.0


def _branch_and_bound(points: Points, k: int) -> np.ndarray:
    """The means of the best clusters: fewer than k only if the distinct points are."""
    rows, weights = _distinct(points)
    size, dimensions = rows.shape
    if size <= k:
        return rows
    # Distant points go first, so that a poor branch gains error early and is cut soon.
    order = farthest_first(from_rows(rows), size, np.square(rows - rows.mean(0)).sum(1).argmax())
    rows, weights = rows[order], weights[order]
    branch = _Branch(
        rows - rows[0],
        weights,
        np.zeros(size + 1),
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
        np.zeros(size + 1),
        np.empty((size, k)),
        np.empty((k, dimensions + 1)),
        np.empty((size, dimensions + 1)),
    )
    branch.best[-k:], work = np.arange(k), 0
    branch_work = k * (dimensions + _OVERHEAD)
    branches = 1 + _TURN_WORK // branch_work
    for first in reversed(range(size - k)):
        depth = _begin(branch, first)
        while depth >= first:
            depth = _explore(branch, first, depth, branches)
            work += branches * branch_work
            if work > _MOST_WORK:
                raise OptionError(
                    f"algorithm 'exact' reached its limit of work with {size - first - 1} of "
                    f"{size} points proven; use fewer points or clusters, or 'breathing'."
                )
    members = (branch.best == np.unique(branch.best)[:, None]) * weights
    return members @ rows / members.sum(1, keepdims=True)


def _distinct(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """Each point once, with the weight of all its copies, which some optimum keeps together."""

    def merged(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, copies = np.unique(rows, axis=0, return_inverse=True)
        if len(rows) > _MOST_POINTS:
            raise OptionError(
                f"algorithm 'exact' takes over {_MOST_POINTS} distinct points only in one "
                "dimension, such as grey levels; 'breathing' comes closest to the optimum in more."
            )
        return rows.astype(float), np.bincount(copies, weights)

    parts = each_part(points, lambda part, place: merged(part.rows(), part.weights[: part.size]))
    return merged(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _begin(branch: _Branch, first: int) -> int:
    """Start on one more point. The first bound is the last optimum with that point added."""
    branch.clusters[:] = 0
    for point in range(first + 1, len(branch.rows)):
        _join(branch, point, branch.best[point])
    _weigh(branch, first)
    branch.best[first] = label = _cheapest(branch, first)
    branch.optima[first] = branch.optima[first + 1] + branch.rises[first, label]
    branch.clusters[:], branch.errors[first] = 0, 0
    _weigh(branch, first)
    return first


@kernel
def _explore(branch: _Branch, first: int, depth: int, branches: int) -> int:
    """Go down so many more branches; return the depth, which is below `first` at the end."""
    size = len(branch.rows)
    while depth >= first and branches:
        label = _cheapest(branch, depth)
        error = branch.errors[depth] + branch.rises[depth, label]
        if error + branch.optima[depth + 1] >= branch.optima[first] * (1 - _TIE):
            depth -= 1
            for axis in range(branch.clusters.shape[1] if depth >= first else 0):
                branch.clusters[branch.labels[depth], axis] = branch.replaced[depth, axis]
            continue
        branch.labels[depth], branch.rises[depth, label] = label, np.inf
        if depth == size - 1:
            branch.optima[first] = error
            for point in range(first, size):
                branch.best[point] = branch.labels[point]
        else:
            _join(branch, depth, label)
            depth, branches = depth + 1, branches - 1
            branch.errors[depth] = error
            _weigh(branch, depth)
    return depth


@inline
def _weigh(branch: _Branch, point: int) -> None:
    """What a point would add to each cluster's error. Empty ones are alike, so one is tried."""
    weight, dimensions, has_empty = branch.weights[point], branch.rows.shape[1], False
    for label in range(len(branch.clusters)):
        mass, distance = branch.clusters[label, dimensions], 0.0
        for axis in range(dimensions):
            distance += (branch.rows[point, axis] - branch.clusters[label, axis]) ** 2
        is_spare = has_empty and mass == 0
        rise = distance * weight * mass / (weight + mass)
        branch.rises[point, label] = np.inf if is_spare else rise
        has_empty |= mass == 0


@inline
def _cheapest(branch: _Branch, point: int) -> int:
    best = 0
    for label in range(1, len(branch.clusters)):
        if branch.rises[point, label] < branch.rises[point, best]:
            best = label
    return best


@inline
def _join(branch: _Branch, point: int, label: int) -> None:
    clusters, dimensions = branch.clusters, branch.rows.shape[1]
    for axis in range(dimensions + 1):
        branch.replaced[point, axis] = clusters[label, axis]
    clusters[label, dimensions] += branch.weights[point]
    share = branch.weights[point] / clusters[label, dimensions]
    for axis in range(dimensions):
        clusters[label, axis] += share * (branch.rows[point, axis] - clusters[label, axis])
