"""Seeding by greedy splitting: always cut the cluster whose cut removes the most variance.

After Orchard and Bouman (1991), with each cut placed by two-means along the cluster's long axis.
"""

from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.points import Points, from_table
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_CUT_STEPS = 3  # more settle a cut a little better, at a pass over the cluster each
_GROUP = 256  # clusters whose best gain is kept, so that finding the best of all stays quick
_SPLITS_PER_CALL = 2048  # between chances for Ctrl-C


class _Clusters(NamedTuple):
    """Clusters as runs of columns in a table of coordinates, then weights, then sides."""

    table: np.ndarray  # a point's side is its signed distance from its cluster's best cut
    bounds: np.ndarray
    means: np.ndarray
    gains: np.ndarray
    group_gains: np.ndarray
    destinations: np.ndarray
    by_gaps: bool


def split(points: Points, k: int, by_gaps: bool = False) -> tuple[np.ndarray, Points]:
    """Return up to `k` centres (fewer if points coincide), and the points sorted by cluster.

    `by_gaps` tries a cut in every coordinate, not just the widest. Standardised coordinates need
    that, since one that holds only noise is as wide as one that holds two classes.
    """
    dimensions, length = points.columns.shape
    dtype = points.columns.dtype
    table = np.zeros((dimensions + 2, length + WIDTH), dtype)
    table[:dimensions, :length] = points.columns
    table[dimensions, :length] = points.weights
    clusters = _Clusters(
        table,
        np.zeros((k, 2), np.int64),
        np.empty((k, dimensions), dtype),
        np.zeros(lanes.padded(k, _GROUP)),
        np.zeros(lanes.padded(k // _GROUP + 1)),
        np.empty(length, np.uint32),
        by_gaps,
    )
    clusters.bounds[0, 1] = points.size
    count = 0
    for goal in [*range(_SPLITS_PER_CALL, k, _SPLITS_PER_CALL), k]:
        count = _split(clusters, count, goal)
    ordered = lanes.aligned((dimensions + 1, length), dtype)
    ordered[:] = table[:-1, :length]
    return clusters.means[:count], from_table(ordered, points.size)


@kernel
def _split(clusters: _Clusters, count: int, goal: int) -> int:
    if count == 0:
        _plan_cut(clusters, count)
        count += 1
    while count < goal:
        group = _argmax(clusters.group_gains, count // _GROUP + 1)
        label = _best_in_group(clusters, group, count)
        if clusters.gains[label] <= 0:
            break
        start, stop = clusters.bounds[label]
        middle = _partition(clusters, start, stop)
        clusters.bounds[label, 1] = clusters.bounds[count, 0] = middle
        clusters.bounds[count, 1] = stop
        _plan_cut(clusters, label)
        _plan_cut(clusters, count)
        count += 1
        if count >= _GROUP:
            for changed in group, (count - 1) // _GROUP:
                best = _best_in_group(clusters, changed, count)
                clusters.group_gains[changed] = clusters.gains[best]
    return count


@inline
def _best_in_group(clusters: _Clusters, group: int, count: int) -> int:
    first = group * _GROUP
    return first + _argmax(clusters.gains[first:], min(count - first, _GROUP))


@inline
def _argmax(gains: np.ndarray, count: int) -> Any:
    best, owners = lanes.load(gains, 0), lanes.numbers()
    for at in range(WIDTH, count, WIDTH):
        owners = lanes.where(lanes.load(gains, at) > best, lanes.numbers() + at, owners)
        best = lanes.maximum(lanes.load(gains, at), best)
    # As int32 it would have `_plan_cut` compiled a second time.
    return np.int64(lanes.smallest(lanes.where(best < lanes.largest(best), count, owners)))


@kernel
def _plan_cut(clusters: _Clusters, label: int) -> None:
    """Work out a cluster's mean, each point's side of its best cut, and that cut's gain."""
    table, mean = clusters.table, clusters.means[label]
    start, stop = clusters.bounds[label]
    dimensions, stride = len(mean), table.shape[1]
    sides = (dimensions + 1) * stride
    zero = lanes.splat(table.dtype.type(0))

    widest, widest_spread, best_score, mass = 0, 0.0, 0.0, 0.0
    for axis in range(dimensions):
        origin = table[axis, start]
        masses = sums = squares = zero
        for at in range(start, stop, WIDTH):
            weights = _weights(table, at, stop)
            offsets = lanes.load(table, axis * stride + at) - origin
            masses += weights
            sums += weights * offsets
            squares += weights * offsets * offsets
        mass = lanes.total(masses)
        shift = lanes.total(sums) / mass if mass > 0 else 0.0
        mean[axis] = origin + shift
        spread = lanes.total(squares) - shift * shift * mass
        score = spread
        if clusters.by_gaps and spread > best_score:  # no cut gains more than the spread
            score = min(spread, _two_means(table, axis, start, stop, mean[axis], mass)[1])
        if score > best_score:
            widest, widest_spread, best_score = axis, spread, score
    clusters.gains[label] = 0
    if widest_spread <= 0:
        return

    # The long axis, by one step of power iteration from the widest coordinate.
    length = 0.0
    for axis in range(dimensions):
        products = zero
        for at in range(start, stop, WIDTH):
            along = lanes.load(table, widest * stride + at) - mean[widest]
            offsets = lanes.load(table, axis * stride + at) - mean[axis]
            products += _weights(table, at, stop) * along * offsets
        slope = lanes.total(products) / widest_spread
        length += slope * slope
        for at in range(start, stop, WIDTH):
            before = lanes.load(table, sides + at)
            offsets = lanes.load(table, axis * stride + at) - mean[axis]
            after = (before if axis else zero) + offsets * slope
            lanes.store(table, sides + at, lanes.where(lanes.numbers() < stop - at, after, before))

    cut, gain = _two_means(table, dimensions + 1, start, stop, table.dtype.type(0), mass)
    clusters.gains[label] = gain / length
    row = table[dimensions + 1, start:stop]
    for point in range(len(row)):
        row[point] -= cut


@inline
def _two_means(
    table: np.ndarray, row: int, start: int, stop: int, mean: float, mass: float
) -> tuple[float, float]:
    """Where to cut a cluster along a row of the table, from its mean there, and the cut's gain."""
    zero, gain = lanes.splat(table.dtype.type(0)), 0.0
    cut = next_cut = table.dtype.type(0)
    for _ in range(_CUT_STEPS):
        highs = high_sums = lows = low_sums = zero
        for at in range(start, stop, WIDTH):
            weights = _weights(table, at, stop)
            side = lanes.load(table, row * table.shape[1] + at) - mean
            above = lanes.where(side > next_cut, weights, 0)
            highs += above
            lows += weights - above
            high_sums += above * side
            low_sums += (weights - above) * side
        high, low = lanes.total(highs), lanes.total(lows)
        if high <= 0 or low <= 0:
            break
        high_mean, low_mean = lanes.total(high_sums) / high, lanes.total(low_sums) / low
        gain = high / mass * low * (high_mean - low_mean) ** 2
        cut, next_cut = next_cut, (high_mean + low_mean) * np.float32(0.5)
    return cut, gain


@inline
def _weights(table: np.ndarray, at: int, stop: int) -> Lanes:
    """Sixteen points' weights, zero past the cluster's end."""
    weights = lanes.load(table, (len(table) - 2) * table.shape[1] + at)
    return lanes.where(lanes.numbers() < stop - at, weights, 0)


@inline
def _partition(clusters: _Clusters, start: int, stop: int) -> int:
    """Move the points below the cut to the front of their run; return where the rest begin."""
    sides, destinations = clusters.table[-1, start:stop], clusters.destinations
    front, back = 0, len(sides) - 1
    for point in range(len(sides)):
        above = int(sides[point] > 0)
        destinations[point] = front + above * (back - front)
        front += 1 - above
        back -= above
    for axis in range(len(clusters.table) - 1):  # the row of sides is free to use as scratch
        row = clusters.table[axis, start:stop]
        for point in range(len(row)):
            sides[destinations[point]] = row[point]
        for point in range(len(row)):
            row[point] = sides[point]
    return start + front
