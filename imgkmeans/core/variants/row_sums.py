"""Lloyd's sums for points that are stored as rows.

The moves are sorted by cluster, and each thread takes some clusters. Wide sums are too large for
every block of points to have a copy.
"""

import numpy as np

from imgkmeans.core.search.codes import AHEAD
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_BLOCK = 1 << 20  # coordinates, on average


def update_sums(
    rows: np.ndarray,
    weights: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    origins: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Move the rows, of whole lanes, whose labels have changed. A label of -1 is no cluster."""
    moved, k = np.flatnonzero(before != after), len(sums)
    starts, moves = np.zeros(k + 3, np.int64), np.empty(2 * len(moved), np.int64)
    _sort_moves(moved, before, after, starts, moves)

    def add_block(block: slice) -> None:
        clusters = starts[block.start + 1 :], origins[block], sums[block]
        _add_moves(rows, weights, moves, *clusters, lanes.aligned((2, rows.shape[1]), float))

    map_blocks(add_block, k, max(k * _BLOCK // (1 + len(moves) * rows.shape[1]), 1))


@kernel
def _sort_moves(
    moved: np.ndarray, before: np.ndarray, after: np.ndarray, starts: np.ndarray, moves: np.ndarray
) -> None:
    """Counting sort by label, from -1. A move is twice the point's position, plus 1 if it joins."""
    for point in moved:
        starts[before[point] + 3] += 1
        starts[after[point] + 3] += 1
    for at in range(1, len(starts)):
        starts[at] += starts[at - 1]
    for point in moved:
        for joins, label in enumerate((before[point], after[point])):
            moves[starts[label + 2]] = 2 * point + joins
            starts[label + 2] += 1


@kernel
def _add_moves(
    rows: np.ndarray,
    weights: np.ndarray,
    moves: np.ndarray,
    starts: np.ndarray,
    origins: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    origin, total = scratch[0], scratch[1]  # in whole lanes
    for label in range(len(sums)):
        scratch[:] = 0
        for axis in range(origins.shape[1]):
            origin[axis] = origins[label, axis]
        for at in range(starts[label], starts[label + 1]):
            point, following = moves[at] >> 1, moves[min(at + AHEAD, len(moves) - 1)] >> 1
            weight = weights[point] if moves[at] & 1 else -weights[point]
            for axis in range(0, len(total), WIDTH):
                lanes.prefetch(rows[following], axis)
                values = lanes.convert(lanes.load(rows[point], axis), np.float64)
                offsets = values - lanes.load(origin, axis)
                lanes.store(total, axis, lanes.load(total, axis) + offsets * weight)
            sums[label, -1] += weight
        for axis in range(origins.shape[1]):
            sums[label, axis] += total[axis]
