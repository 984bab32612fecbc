"""Seeding by greedy splitting: always cut the cluster whose cut removes the most variance.

After Orchard and Bouman (1991), with each cut placed by two-means along the cluster's long axis.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import Index, Points, from_table
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_CUT_STEPS = 3  # of two-means; each places a cut a little better, for a pass over the cluster


class _Clusters(NamedTuple):
    """Clusters as runs of columns in a table.

    Its rows are the coordinates, the weights, the sides, and a spare one for vectors that reach
    past the end. A point's side is its signed distance from its cluster's best cut.
    """

    table: np.ndarray
    bounds: np.ndarray  # (k, 2): where each cluster's run starts and stops
    means: np.ndarray
    gains: np.ndarray  # a binary tree: a leaf for each cluster, and in each node the greater child
    destinations: np.ndarray
    by_gaps: bool


def split(points: Points, k: int, by_gaps: bool = False) -> tuple[np.ndarray, Points]:
    """Return up to `k` centres (fewer if points coincide), and the points sorted by cluster.

    `by_gaps` tries a cut in every coordinate, not just the widest. Standardised coordinates need
    that, since one that holds only noise is as wide as one that holds two classes.
    """
    dimensions, length = points.columns.shape
    dtype = points.columns.dtype
    table = lanes.aligned((dimensions + 3, length), dtype)
    table[:dimensions], table[dimensions], table[-2:] = points.columns, points.weights, 0
    bounds, means = np.zeros((k, 2), np.int64), np.empty((k, dimensions), dtype)
    bounds[0, 1] = points.size
    gains = np.zeros(2 << int(k - 1).bit_length())
    clusters = _Clusters(table, bounds, means, gains, np.empty(length, np.uint32), by_gaps)
    return means[: _split(clusters)], from_table(table[:-2], points.size)


@kernel
def _split(clusters: _Clusters) -> int:
    """Cut until every cluster is in use or no cut gains anything; return how many there are."""
    gains, count = clusters.gains, 1
    whole = np.int64(0)  # a literal would have `_plan_cut` compiled a second time
    _set_gain(gains, whole, _plan_cut(clusters, whole))
    while count < len(clusters.means) and gains[1] > 0:
        node = 1
        while node < len(gains) // 2:
            node = 2 * node + (gains[2 * node + 1] > gains[2 * node])
        label = node - len(gains) // 2
        start, stop = clusters.bounds[label]
        middle = _partition(clusters, start, stop)
        clusters.bounds[label, 1] = clusters.bounds[count, 0] = middle
        clusters.bounds[count, 1] = stop
        for half in label, count:
            _set_gain(gains, half, _plan_cut(clusters, half))
        count += 1
    return count


@inline
def _set_gain(gains: np.ndarray, label: Index, gain: float) -> None:
    node = len(gains) // 2 + label
    gains[node] = gain
    while node > 1:
        node //= 2
        gains[node] = max(gains[2 * node], gains[2 * node + 1])


@kernel
def _plan_cut(clusters: _Clusters, label: Index) -> float:
    """Work out a cluster's mean and each point's side of its best cut; return that cut's gain."""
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
    if widest_spread <= 0:
        return 0.0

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
    row = table[dimensions + 1, start:stop]
    for point in range(len(row)):
        row[point] -= cut
    return gain / length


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
    weights = lanes.load(table, (len(table) - 3) * table.shape[1] + at)
    return lanes.where(lanes.numbers() < stop - at, weights, 0)


@inline
def _partition(clusters: _Clusters, start: int, stop: int) -> int:
    """Move the points below the cut to the front of their run; return where the rest begin."""
    sides, destinations = clusters.table[-2, start:stop], clusters.destinations
    front, back = 0, len(sides) - 1
    for point in range(len(sides)):
        above = int(sides[point] > 0)
        destinations[point] = front + above * (back - front)
        front += 1 - above
        back -= above
    for axis in range(len(clusters.table) - 2):  # the row of sides is free to use as scratch
        row = clusters.table[axis, start:stop]
        for point in range(len(row)):
            sides[destinations[point]] = row[point]
        for point in range(len(row)):
            row[point] = sides[point]
    return start + front
