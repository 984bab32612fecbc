"""Matrix products, linear equations and ridge regression without BLAS.

Waking BLAS's threads costs more than these small jobs, and its rounding depends on their number and
on where in a matrix a row lies.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

GROUP = 4  # rows that are multiplied at once, so that each load of weights serves several
_SUMMED_ROWS = 512  # rows summed in float32 before the sum is added to a float64 one
_BLOCKS = 16  # of rows, for the threads; each needs a covariance matrix of its own


def as_weights(values: NDArray) -> NDArray[np.float32]:
    """Weights as kernels take them: the last axis is filled up with zeros to whole vectors."""
    *others, width = values.shape
    weights = lanes.aligned((*others, lanes.padded(width)), np.float32)
    weights[..., :width], weights[..., width:] = values, 0
    return weights


def multiply(rows: NDArray, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """The product of some rows and a matrix that `as_weights` has prepared."""
    grouped = np.zeros((lanes.padded(len(rows), GROUP), rows.shape[1]), np.float32)
    grouped[: len(rows)] = rows
    out = np.empty((len(grouped), weights.shape[1]), np.float32)
    multiply_rows(grouped, weights, out)
    return out[: len(rows)]


def ridge_regression(
    inputs: NDArray, targets: NDArray, weights: NDArray, ridges: NDArray
) -> tuple[NDArray, NDArray]:
    """The slopes and biases of least weighted mean squared error, with a penalty on each slope."""
    table, shares, size = np.hstack([inputs, targets]), weights / weights.sum(), len(ridges)
    means = np.einsum("n,nd->d", shares, table)

    def covariance(block: slice) -> NDArray:
        total = np.zeros((size, table.shape[1]))
        for first in range(block.start, block.stop, _SUMMED_ROWS):
            at = slice(first, min(first + _SUMMED_ROWS, block.stop))
            spread = (table[at] - means) * np.sqrt(shares[at, None])
            total += multiply(spread.T[:size], as_weights(spread))[:, : table.shape[1]]
        return total

    system = np.sum(map_blocks(covariance, len(table), 1 + len(table) // _BLOCKS), 0)
    system[range(size), range(size)] += ridges
    slopes = system[:, size:].copy()
    solve_banded(system, size, slopes)
    return slopes, means[size:] - np.einsum("d,dk->k", means[:size], slopes)


@inline
def multiply_group(rows: NDArray, weights: NDArray, out: NDArray) -> None:
    """Multiply the first `GROUP` rows by the weights."""
    width = weights.shape[1]
    for start in range(0, width, WIDTH):
        a = b = c = d = lanes.splat(np.float32(0))
        for inner in range(len(weights)):
            line = lanes.load(weights, inner * width + start)
            a += line * rows[0, inner]
            b += line * rows[1, inner]
            c += line * rows[2, inner]
            d += line * rows[3, inner]
        for row, total in enumerate((a, b, c, d)):
            lanes.store(out, row * width + start, total)


@kernel
def multiply_rows(rows: NDArray, weights: NDArray, out: NDArray) -> None:
    """`multiply` for kernels. The rows come in whole groups."""
    for first in range(0, len(rows), GROUP):
        multiply_group(rows[first:], weights, out[first:])


@kernel
def solve_banded(upper: NDArray, bandwidth: int, values: NDArray) -> None:
    """Solve for each column of `values` in place, by Gaussian elimination.

    The matrix is positive definite, and so needs no pivoting. Only its upper half is used.
    """
    size, columns = values.shape
    for pivot in range(size):
        end = min(pivot + bandwidth + 1, size)
        for row in range(pivot + 1, end):
            if upper[pivot, row]:
                factor = upper[pivot, row] / upper[pivot, pivot]
                _subtract(values[row], factor, values[pivot])
                _subtract(upper[row, row:end], factor, upper[pivot, row:end])
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, min(row + bandwidth + 1, size)):
            _subtract(values[row], upper[row, later], values[later])
        for column in range(columns):
            values[row, column] /= upper[row, row]


@inline
def _subtract(row: NDArray, factor: float, other: NDArray) -> None:
    for at in range(len(row)):
        row[at] -= factor * other[at]
