"""Weighted points, laid out for vector code."""

from typing import Any, NamedTuple

import numpy as np

from imgkmeans.runtime import Fixed, lanes, map_blocks

Index = Any  # an unsigned position in a kernel, which Numba need not check for being negative

# A tile is a run of points that are searched together. Longer ones share the cost of ruling centres
# out among more points; shorter ones have smaller bounding boxes, and so rule out more.
TILE = 64
_MOST_UNROLLED = 8  # each count of dimensions up to this gets its own, faster, machine code
_BLOCK = 1 << 18  # coordinates that a thread copies at a time


class Points(NamedTuple):
    """Points as columns, padded to whole tiles with weightless copies of the last one."""

    columns: np.ndarray  # (dimensions, padded size), float32 or float64
    weights: np.ndarray  # (padded size,), of the same dtype
    size: int

    @property
    def dimensions(self) -> int:
        """The number of coordinates, in the form that kernels take it."""
        return unrolled(len(self.columns))

    def rows(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Some or all of the points, as ``(n, dimensions)``."""
        return self.columns[:, : self.size].T[chosen]

    def take(self, chosen: np.ndarray) -> "Points":
        """The points at some positions, with their weights."""
        return from_columns(self.columns.take(chosen, axis=1), self.weights[chosen])

    def part(self, block: slice) -> "Points":
        """A run of the points."""
        if block.stop - block.start == self.size:
            return self
        return from_columns(self.columns[:, block], self.weights[block])

    def masses(self, labels: np.ndarray, k: int) -> np.ndarray:
        """The weight of each of k clusters, given the points' labels."""
        return np.bincount(labels, self.weights[: self.size], k)

    def total(self, values: np.ndarray) -> float:
        """The weighted sum of one value per point, in float64."""
        return float(np.einsum("i,i", self.weights[: self.size], values, dtype=np.float64))


def unrolled(dimensions: int) -> int:
    """A count of dimensions for a kernel. A small one is compiled in, so that loops unroll."""
    return Fixed(dimensions) if dimensions <= _MOST_UNROLLED else dimensions


def from_columns(columns: np.ndarray, weights: np.ndarray | None = None) -> Points:
    """Copy float points ``(dimensions, n)``."""
    dimensions, size = columns.shape
    table = _blank_table(dimensions, size, columns.dtype, weights)
    table[:-1, :size] = columns
    return from_table(table, size)


def from_rows(
    rows: np.ndarray, weights: np.ndarray | None = None, dtype: np.dtype | None = None
) -> Points:
    """Copy points ``(n, dimensions)``, which are floats unless a float dtype is given."""
    size, dimensions = rows.shape
    table = _blank_table(dimensions, size, rows.dtype if dtype is None else dtype, weights)

    def copy(block: slice) -> None:
        table[:-1, block] = rows[block].T

    map_blocks(copy, size, lanes.padded(_BLOCK // dimensions + 1, TILE))
    return from_table(table, size)


def from_table(table: np.ndarray, size: int) -> Points:
    """Points that use a table, whose last row is the weights. This fills in its padding."""
    if size < table.shape[1]:
        table[:-1, size:], table[-1, size:] = table[:-1, size - 1 : size], 0
    return Points(table[:-1], table[-1], size)


def _blank_table(
    dimensions: int, size: int, dtype: np.dtype, weights: np.ndarray | None
) -> np.ndarray:
    table = lanes.aligned((dimensions + 1, lanes.padded(size, TILE)), dtype)
    table[-1, :size] = 1 if weights is None else weights
    return table
