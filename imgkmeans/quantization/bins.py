"""Pooling nearby colours, so that k-means has few points and loses almost nothing."""

import numpy as np

from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.splitting import split
from imgkmeans.quantization.keys import empty_table, slot_of
from imgkmeans.runtime import Fixed, kernel

# A rough fit, only to learn how spread out the colours are; a stride could follow one column.
_PILOT_PLACES, _PILOT_CENTERS = np.arange(256) * (5**0.5 - 1) / 2 % 1, 12
_AS_FINE_AS_FOR = 48  # clusters: fewer get cells this small, as coarse ones trap Lloyd's steps
_SHRINKING = 0.4  # a cluster's size falls with this power of their number, between 1/3 and 1/2
_FEWEST_BINS, _MOST_BINS = 4, 35  # per cluster, at a fineness of 1
_TRIES = 3
_RUN = 1024


def binned(
    columns: np.ndarray, weights: np.ndarray, clusters: int, fineness: float
) -> tuple[Points, np.ndarray]:
    """The means of a grid's cells, and the position of a point in each.

    At a `fineness` of 1 a cell is about as wide as a point's usual distance from its centre.
    """
    size = len(weights)
    clusters = max(clusters, _AS_FINE_AS_FOR)
    most = round(_MOST_BINS * clusters * fineness**2)
    if size <= most:  # pooling would cost more than it saves
        return from_columns(columns, weights), np.arange(size)
    pilot = from_columns(columns.take((_PILOT_PLACES * size).astype(np.intp), axis=1))
    spread = np.sqrt(nearest(pilot, split(pilot, _PILOT_CENTERS)[0])[1].mean())
    width = max(float(spread), 1e-3) * (_PILOT_CENTERS / clusters) ** _SHRINKING / fineness
    room, refinements = min(most, size), _TRIES
    while True:
        table, sums = empty_table(room), np.empty((room + 1, len(columns) + 1))
        books = (
            np.empty(len(table), np.uint32),
            np.empty(room + 1, np.intp),
            np.empty(_RUN, np.uint64),
        )
        count = _bin(
            columns, weights, Fixed(len(columns)), np.float32(1 / width), table, *books, sums
        )
        if count > room:
            width, refinements = 1.5 * width, 0
        elif count < min(_FEWEST_BINS * clusters, size // 2) and refinements:
            width, refinements = width / 3, refinements - 1
        else:
            means = (sums[:count, :-1] / sums[:count, -1:]).astype(np.float32)
            return from_columns(means.T, sums[:count, -1]), books[1][:count]


@kernel
def _bin(
    columns: np.ndarray,
    weights: np.ndarray,
    dimensions: int,
    scale: np.float32,
    table: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    keys: np.ndarray,
    sums: np.ndarray,
) -> int:
    count = 0
    for start in range(0, len(weights), _RUN):
        run = weights[start : start + _RUN]
        keys[:] = 1
        for axis in range(dimensions):
            values = columns[axis, start:]
            for point in range(len(run)):
                cell = np.uint32(np.int32((values[point] + np.float32(2)) * scale))
                keys[point] = keys[point] * np.uint64(0x1B873593CC9E2D51) + cell
        for point in range(len(run)):
            slot, at = slot_of(table, keys[point]), np.uint64(start + point)
            if table[slot] != keys[point]:
                table[slot], rows[slot], members[count] = keys[point], count, at
                for axis in range(dimensions + 1):
                    sums[count, axis] = 0
                count += 1
                if count == len(sums):
                    return count
            row, weight = rows[slot], np.float64(run[point])
            for axis in range(dimensions):
                sums[row, axis] += weight * columns[axis, at]
            sums[row, dimensions] += weight
    return count
