"""Short stand-ins for wide points, whose distances are lower bounds of the points' own.

A sketch is a point's coordinates along the first principal axes, and then the length of what they
leave out. Distances between sketches come from matrix products, which are quick but round badly,
so they only ever rule centres out.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import Index
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

BATCH = 6  # rows that share each load of a panel; more would not fit the registers of AVX2

_SAMPLE = 1024  # points that the axes are found from: more are slower, and rule out little more
_POWER_STEPS = 2
_BLOCK = 1 << 19  # coordinates


class Projection(NamedTuple):
    """How to sketch points."""

    origin: np.ndarray
    axes: np.ndarray  # orthonormal rows

    @classmethod
    def fit(cls, rows: np.ndarray, origin: np.ndarray, width: int) -> "Projection":
        """Find principal axes by subspace iteration (Halko, Martinsson and Tropp, 2011)."""
        sample = some_rows(rows, _SAMPLE) - origin
        sample /= np.abs(sample).max() or 1
        axes = np.random.default_rng(0).standard_normal((width, rows.shape[1]))
        for _ in range(_POWER_STEPS):
            scores = sample @ axes.T.astype(rows.dtype)
            axes = np.linalg.qr((sample.T @ scores).astype(float))[0].T
        scores = sample @ axes.T.astype(rows.dtype)
        rotation = np.linalg.eigh(scores.T @ scores.astype(float))[1][:, ::-1]
        return cls(origin, (rotation.T @ axes).astype(rows.dtype))

    def first(self, width: int) -> "Projection":
        """The projection to sketches of a smaller width, in whole lanes."""
        return self._replace(axes=self.axes[:width])

    def sketch(self, rows: np.ndarray, rounding: np.floating) -> np.ndarray:
        """Sketch rows of whole lanes. What is left out is overstated by a share for rounding."""
        sketches, axes = lanes.aligned((len(rows), len(self.axes)), rows.dtype), panels(self.axes)
        axes[-1, :, -1] = 0  # its place is for the length of the rest

        def sketch_block(block: slice) -> None:
            scratch = lanes.aligned((BATCH, rows.shape[1]), rows.dtype)
            places = np.arange(BATCH, dtype=np.uint32)
            _sketch(rows[block], self.origin, axes, rounding, places, scratch, sketches[block])

        map_blocks(sketch_block, len(rows), _BLOCK // rows.shape[1] + 1)
        return sketches


def some_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """At most so many rows, evenly spaced."""
    return rows[:: -(-len(rows) // count)].copy()


def in_whole_lanes(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Rows as kernels take them, padded with zeros; the array itself if it is like that."""
    size, dimensions = rows.shape
    plain = rows.dtype == dtype and rows.flags.c_contiguous and rows.flags.aligned
    if plain and dimensions % WIDTH == 0:
        return rows
    padded = lanes.aligned((size, lanes.padded(dimensions)), dtype)

    def copy(block: slice) -> None:
        padded[block, :dimensions], padded[block, dimensions:] = rows[block], 0

    map_blocks(copy, size, _BLOCK // dimensions + 1)
    return padded


def panels(rows: np.ndarray) -> np.ndarray:
    """Each sixteen rows as columns, ``(groups, dimensions, 16)``, as `products` takes them."""
    columns = rows.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1)
    laid_out = lanes.aligned(columns.shape, rows.dtype)
    laid_out[:] = columns
    return laid_out


@inline
def products(
    rows: np.ndarray, places: np.ndarray, stride: Index, panel: np.ndarray
) -> tuple[Lanes, ...]:
    """The dot products of a panel's columns with `BATCH` rows, whose places are a stride apart."""
    at = np.uint64(stride)
    row0, row1, row2 = rows[places[0]], rows[places[at]], rows[places[np.uint64(2 * stride)]]
    row3, row4 = rows[places[np.uint64(3 * stride)]], rows[places[np.uint64(4 * stride)]]
    row5 = rows[places[np.uint64(5 * stride)]]
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = lanes.splat(rows.dtype.type(0))
    for axis in range(len(panel)):
        column = lanes.load(panel, axis * WIDTH)
        sum0 += column * row0[axis]
        sum1 += column * row1[axis]
        sum2 += column * row2[axis]
        sum3 += column * row3[axis]
        sum4 += column * row4[axis]
        sum5 += column * row5[axis]
    return sum0, sum1, sum2, sum3, sum4, sum5


@inline
def squared_length(row: np.ndarray) -> float:
    """Of a row of whole lanes."""
    total = lanes.splat(row.dtype.type(0))
    for at in range(0, len(row), WIDTH):
        total += lanes.load(row, at) * lanes.load(row, at)
    return lanes.total(total)


@inline
def squared_distance(row: np.ndarray, other: np.ndarray) -> float:
    """Between two rows of whole lanes. Two sums take turns, so that neither waits for itself."""
    odd = len(row) % (2 * WIDTH)
    second = lanes.splat(row.dtype.type(0))
    first = _squared_offsets(row, other, 0) if odd else second
    for at in range(odd, len(row), 2 * WIDTH):
        first += _squared_offsets(row, other, at)
        second += _squared_offsets(row, other, at + WIDTH)
    return lanes.total(first + second)


@inline
def _squared_offsets(row: np.ndarray, other: np.ndarray, at: int) -> Lanes:
    offsets = lanes.load(row, at) - lanes.load(other, at)
    return offsets * offsets


@kernel
def _sketch(
    rows: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    rounding: np.floating,
    places: np.ndarray,
    scratch: np.ndarray,
    sketches: np.ndarray,
) -> None:
    scratch[:] = 0
    for first in range(0, len(rows), BATCH):
        batch = sketches[first : first + BATCH]
        for place in range(len(batch)):
            for at in range(0, len(origin), WIDTH):
                offsets = lanes.load(rows[first + place], at) - lanes.load(origin, at)
                lanes.store(scratch[place], at, offsets)
        for group in range(len(axes)):
            sums = products(scratch, places, 1, axes[group])
            for place in range(BATCH):
                if place < len(batch):
                    lanes.store(batch[place], group * WIDTH, sums[place])
        for place, sketch in enumerate(batch):
            whole = squared_length(scratch[place])
            sketch[-1] = np.sqrt(max(whole - squared_length(sketch), 0) + rounding * whole)
