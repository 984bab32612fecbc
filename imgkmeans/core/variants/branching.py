"""The proven optimum of a small set in any dimensions, by repetitive branch and bound.

Points get clusters one at a time. A branch is cut once its error, plus the optimum of the points
still to come, reaches the best so far. Those optima come from the same search, run on the last few
points and then on ever more (Brusco, "A repetitive branch-and-bound procedure for minimum
within-cluster sums of squares partitioning", Psychometrika 71, 2006).
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.dataset import each_part
from imgkmeans.core.points import Points
from imgkmeans.errors import OptionError
from imgkmeans.runtime import inline, kernel

_MOST_POINTS = 200  # distinct ones

# Work is counted in coordinates compared, so that the limit is the same on every machine.
_MOST_WORK = 3e9  # some seconds
_TURN_WORK = 1 << 19  # in one call of the kernel, between which Ctrl-C acts
_OVERHEAD = 4  # of comparing a point with a centre, besides its coordinates

_TIE = 1e-12  # of the error: a smaller gain is rounding


class _Search(NamedTuple):
    """A depth-first search that can be paused. A point's position is also its depth."""

    rows: np.ndarray
    weights: np.ndarray
    optima: np.ndarray  # of the points from each position on; for the first, the best so far
    best: np.ndarray  # the labels that gave it
    labels: np.ndarray  # on this branch
    errors: np.ndarray  # of the points before each
    rises: np.ndarray  # (n, k) in error, for each cluster that a point has yet to try
    clusters: np.ndarray  # (k, dimensions + 1) means and masses
    replaced: np.ndarray  # (n, dimensions + 1) each point's cluster as it was without it


def optimal_centers(points: Points, k: int) -> np.ndarray:
    """The means of the best clusters: fewer than k only if the distinct points are."""
    rows, weights = _distinct(points)
    size, dimensions = rows.shape
    if size <= k:
        return rows
    order = _farthest_first(rows)
    rows, weights = rows[order], weights[order]
    search = _Search(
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
    search.best[-k:], work = np.arange(k), 0
    branch_work = k * (dimensions + _OVERHEAD)
    branches = 1 + _TURN_WORK // branch_work
    for first in reversed(range(size - k)):
        depth = _begin(search, first)
        while depth >= first:
            depth = _explore(search, first, depth, branches)
            work += branches * branch_work
            if work > _MOST_WORK:
                raise OptionError(
                    f"algorithm 'exact' reached its limit of work with {size - first - 1} of "
                    f"{size} points proven; use fewer points or clusters, or 'breathing'."
                )
    members = (search.best == np.unique(search.best)[:, None]) * weights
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


def _farthest_first(rows: np.ndarray) -> np.ndarray:
    """Each point the farthest from those before, so that poor branches cost much, and early."""
    order, gaps = np.empty(len(rows), np.intp), np.full(len(rows), np.inf)
    point = np.square(rows - rows.mean(0)).sum(1).argmax()
    for turn in range(len(rows)):
        gaps = np.minimum(gaps, np.square(rows - rows[point]).sum(1))
        order[turn], gaps[point] = point, -1
        point = gaps.argmax()
    return order


@kernel
def _begin(search: _Search, first: int) -> int:
    """Start on one more point. The mark to beat is the last optimum with that point added."""
    search.clusters[:] = 0
    for point in range(first + 1, len(search.rows)):
        _join(search, point, search.best[point])
    _weigh(search, first)
    search.best[first] = label = _cheapest(search, first)
    search.optima[first] = search.optima[first + 1] + search.rises[first, label]
    search.clusters[:], search.errors[first] = 0, 0
    _weigh(search, first)
    return first


@kernel
def _explore(search: _Search, first: int, depth: int, branches: int) -> int:
    """Go down so many more branches; return the depth, which is below `first` at the end."""
    size = len(search.rows)
    while depth >= first and branches:
        label = _cheapest(search, depth)
        error = search.errors[depth] + search.rises[depth, label]
        if error + search.optima[depth + 1] >= search.optima[first] * (1 - _TIE):
            depth -= 1
            for axis in range(search.clusters.shape[1] if depth >= first else 0):
                search.clusters[search.labels[depth], axis] = search.replaced[depth, axis]
            continue
        search.labels[depth], search.rises[depth, label] = label, np.inf
        if depth == size - 1:
            search.optima[first] = error
            for point in range(first, size):
                search.best[point] = search.labels[point]
        else:
            _join(search, depth, label)
            depth, branches = depth + 1, branches - 1
            search.errors[depth] = error
            _weigh(search, depth)
    return depth


@inline
def _weigh(search: _Search, point: int) -> None:
    """What a point would add to each cluster's error. Empty ones are alike, so one is tried."""
    weight, dimensions, has_empty = search.weights[point], search.rows.shape[1], False
    for label in range(len(search.clusters)):
        mass, distance = search.clusters[label, dimensions], 0.0
        for axis in range(dimensions):
            distance += (search.rows[point, axis] - search.clusters[label, axis]) ** 2
        is_spare = has_empty and mass == 0
        rise = distance * weight * mass / (weight + mass)
        search.rises[point, label] = np.inf if is_spare else rise
        has_empty |= mass == 0


@inline
def _cheapest(search: _Search, point: int) -> int:
    best = 0
    for label in range(1, len(search.clusters)):
        if search.rises[point, label] < search.rises[point, best]:
            best = label
    return best


@inline
def _join(search: _Search, point: int, label: int) -> None:
    clusters, dimensions = search.clusters, search.rows.shape[1]
    for axis in range(dimensions + 1):
        search.replaced[point, axis] = clusters[label, axis]
    clusters[label, dimensions] += search.weights[point]
    share = search.weights[point] / clusters[label, dimensions]
    for axis in range(dimensions):
        clusters[label, axis] += share * (search.rows[point, axis] - clusters[label, axis])
