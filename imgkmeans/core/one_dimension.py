"""The optimal clusters of one-dimensional points, in memory that does not grow with k.

With a penalty for each cluster, the cheapest partition is a shortest path whose costs obey the
quadrangle inequality. The penalty is then searched until the partition has k parts (Grønlund et
al., "Fast exact k-means, k-medians and Bregman divergence clustering in 1D", 2017).
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.runtime import inline, kernel

# A coarse first search, which may cut only at every few values, estimates the penalty.
_COARSE_CUTS = 32  # places to cut, for each part: more estimate it better, and cost more
_LEAST_THINNING = 4  # values between such places; with fewer, the estimate saves nothing
_MOST_POWER = 12  # a guess is scaled by (parts found / k) to a power, which doubles up to this


def kmeans_1d(values: np.ndarray, weights: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The optimal clusters of values with positive weights: their means, and each value's label.

    Means are float64, ``(clusters, 1)``, ascending, and fewer than k only if the distinct values
    are. Values may also be rows ``(n, dimensions)`` along a line, which the first column orders.
    """
    rows = values.reshape(len(values), -1).astype(np.float64)
    weights, ranks = weights.astype(np.float64), np.arange(len(rows))
    if not (rows[1:, 0] > rows[:-1, 0]).all():
        _, distinct, ranks = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        rows, weights = rows[distinct], np.bincount(ranks, weights)
    unit = 2.0 ** (np.frexp(abs(rows[[0, -1]]).max())[1] - 1)  # keeps the squares finite
    rows /= unit
    breaks = optimal_breaks(rows[:, 0], weights, k)
    sums = np.stack([np.add.reduceat(column * weights, breaks[:-1]) for column in rows.T], axis=1)
    means = sums / np.add.reduceat(weights, breaks[:-1])[:, None] * unit
    return means, np.repeat(np.arange(len(means)), np.diff(breaks))[ranks]


class _Partition(NamedTuple):
    edges: np.ndarray
    cost: float
    penalty: float = 0.0  # at which it is the cheapest, if that is known

    @property
    def parts(self) -> int:
        return len(self.edges) - 1


def optimal_breaks(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """Cut ascending values with positive weights into the runs of least squared error.

    Returns the ``min(k, n) + 1`` positions that bound the runs, from 0 to n.
    """
    size = len(values)
    if k >= size:
        return np.arange(size + 1)
    moments = _running_moments(np.asarray(values, float), np.asarray(weights, float))
    stride, penalty = size // max(_COARSE_CUTS * k, 1024), 0.0
    if stride >= _LEAST_THINNING:
        penalty = _search(np.vstack([moments[:-1:stride], moments[-1]]), k).penalty
    return _search(moments, k, penalty).edges


def _search(moments: np.ndarray, k: int, first_penalty: float = 0.0) -> _Partition:
    """Try penalties until the cheapest partition has k parts."""
    size = len(moments) - 1
    totals, links = np.empty(size + 1), np.empty((3, size + 1), np.int64)

    def cheapest(penalty: float) -> _Partition:
        parts = _cheapest(moments, penalty, totals, links)
        edges = links[1, : parts + 1][::-1].copy()
        return _Partition(edges, _total_cost(moments, edges), penalty)

    whole = np.array([0, size])
    coarse = _Partition(whole, _total_cost(moments, whole))
    fine = _Partition(np.arange(size + 1), 0.0)
    # A smooth distribution's cost falls with the square of the parts, and so the penalty with
    # their cube. Where guesses by that rule stall, the secant between the two sides always gains.
    guess, power = first_penalty or 2 * coarse.cost / k**3, 3
    while coarse.parts < k < fine.parts:
        latest = cheapest(guess or (coarse.cost - fine.cost) / (fine.parts - coarse.parts))
        if coarse.parts < latest.parts < fine.parts:
            coarse, fine = (latest, fine) if latest.parts <= k else (coarse, latest)
        elif not guess:
            return latest._replace(edges=_splice(coarse.edges, fine.edges, k))
        elif (coarse.penalty and fine.penalty) or power > _MOST_POWER:
            guess = 0.0
        else:
            power *= 2
        guess *= (latest.parts / k) ** power
    return coarse


def _running_moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Running sums of w, wx and wx², outward from the median so that outliers spoil no others."""
    middle = len(values) // 2
    offsets = values - values[middle]
    terms = np.stack([weights, weights * offsets, weights * offsets**2], axis=1)
    moments = np.zeros((len(values) + 1, 3))
    moments[middle + 1 :] = terms[middle:].cumsum(0)
    moments[:middle] = -terms[:middle][::-1].cumsum(0)[::-1]
    return moments


def _splice(coarse: np.ndarray, fine: np.ndarray, k: int) -> np.ndarray:
    """Join two partitions that are cheapest at one penalty into an equally cheap one of k parts."""
    extra = k - (len(coarse) - 1)
    nested = np.argmax(fine[extra + 1 : k + 1] <= coarse[1:])
    return np.concatenate([fine[: nested + extra + 1], coarse[nested + 1 :]])


@inline
def _cost(moments: np.ndarray, start: int, stop: int) -> float:
    weight = moments[stop, 0] - moments[start, 0]
    total = moments[stop, 1] - moments[start, 1]
    return moments[stop, 2] - moments[start, 2] - (total * total / weight if weight > 0 else 0.0)


@kernel
def _total_cost(moments: np.ndarray, edges: np.ndarray) -> float:
    cost = 0.0
    for part in range(len(edges) - 1):
        cost += max(0.0, _cost(moments, edges[part], edges[part + 1]))
    return cost


@kernel
def _cheapest(moments: np.ndarray, penalty: float, totals: np.ndarray, links: np.ndarray) -> int:
    """Count the cheapest partition's parts, and put its edges, last first, in ``links[1]``."""
    # `starts` queues the places where the last run may start. Each is the best one for the runs
    # that stop between its `best_from` and that of the next.
    previous, starts, best_from = links[0], links[1], links[2]
    size = len(moments) - 1
    totals[0] = starts[0] = best_from[0] = 0
    head = tail = 0
    for stop in range(1, size + 1):
        while head < tail and best_from[head + 1] <= stop:
            head += 1
        previous[stop] = starts[head]
        totals[stop] = totals[starts[head]] + _cost(moments, starts[head], stop) + penalty
        if stop == size:
            break
        low = max(best_from[tail], stop + 1)
        while tail > head and _wins(moments, totals, stop, starts[tail], low):
            tail -= 1
            low = max(best_from[tail], stop + 1)
        high, stride = low, 1
        while high <= size and not _wins(moments, totals, stop, starts[tail], high):
            low, high, stride = high + 1, high + stride, 2 * stride
        high = min(high, size + 1)
        while low < high:
            middle = (low + high) // 2
            if _wins(moments, totals, stop, starts[tail], middle):
                high = middle
            else:
                low = middle + 1
        if low <= size:
            tail += 1
            starts[tail], best_from[tail] = stop, low
    parts = 0
    starts[0] = size
    while starts[parts] > 0:
        starts[parts + 1] = previous[starts[parts]]
        parts += 1
    return parts


@inline
def _wins(moments: np.ndarray, totals: np.ndarray, late: int, early: int, stop: int) -> bool:
    """Whether a last run up to `stop` does better to start late than early."""
    return totals[late] + _cost(moments, late, stop) <= totals[early] + _cost(moments, early, stop)
