"""How far apart the nodes of a small graph are: by the shortest path, and by a random walk."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import kernel


def shortest_paths(
    pairs: NDArray[np.int32], lengths: NDArray, starts: NDArray[np.bool_]
) -> NDArray:
    """Each node's distance from the nearest start, infinite if there is no way."""
    distances = np.where(starts, 0, np.inf)
    _relax(pairs, lengths, distances)
    return distances


def escape_times(pairs: NDArray[np.int32], rates: NDArray, exits: NDArray) -> NDArray:
    """How long, on average, a walker who starts at each node stays in the graph.

    The walker crosses each pair, either way, and leaves from each node, at the given rates.
    """
    system = np.diag(exits + np.bincount(pairs.ravel(), rates.repeat(2), len(exits)))
    system[pairs.min(1), pairs.max(1)] = -rates
    times = np.ones(len(exits))
    _solve(system, int(np.ptp(pairs, axis=1).max(initial=0)), times)
    return times


@kernel
def _relax(pairs: np.ndarray, lengths: np.ndarray, distances: np.ndarray) -> None:
    changed = True
    while changed:
        changed = False
        for pair in range(len(pairs)):
            for side in range(2):
                through = distances[pairs[pair, side]] + lengths[pair]
                if through < distances[pairs[pair, 1 - side]]:
                    distances[pairs[pair, 1 - side]], changed = through, True


@kernel
def _solve(upper: np.ndarray, bandwidth: int, values: np.ndarray) -> None:
    """Gaussian elimination, in place, on the upper half of a positive definite banded matrix."""
    size = len(values)
    for pivot in range(size):
        end = min(pivot + bandwidth + 1, size)
        for row in range(pivot + 1, end):
            if upper[pivot, row]:
                factor = upper[pivot, row] / upper[pivot, pivot]
                values[row] -= factor * values[pivot]
                source, target = upper[pivot, row:end], upper[row, row:end]
                for at in range(end - row):
                    target[at] -= factor * source[at]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, min(row + bandwidth + 1, size)):
            values[row] -= upper[row, column] * values[column]
        values[row] /= upper[row, row]
