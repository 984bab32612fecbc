"""Wide points in 16-bit integers: half as much to read, and twice as quick to multiply.

A code is a point's offset from an origin, scaled to a fixed length and rounded. Products of codes
are exact, so the distance between two codes bounds that between their points on both sides.
"""

import math
from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import Index
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

BATCH = 6  # rows that share each load of a panel; more would not fit the registers of AVX2
RUN = 192  # rows searched together: more fill their batches better, fewer fit the cache
AHEAD = 2  # how many rows ahead to prefetch, when rows are read out of order

_LENGTH = 32_000  # of every code, so that its integers fit 16 bits and its products 32
_BLOCK = 1 << 19  # coordinates that a thread copies at a time
# Coordinates that a thread encodes at a time. With fewer, threads wait on the same huge page.
_CODED_BLOCK = 1 << 22


class Codes(NamedTuple):
    """Rows as integers. A row's integers times its scale give its floats, up to rounding."""

    pairs: np.ndarray  # two int16 in each int32
    scales: np.ndarray
    squares: np.ndarray  # the squared lengths, in float64

    @classmethod
    def blank(cls, size: int, width: int, dtype: np.dtype) -> "Codes":
        """Room for some rows."""
        pairs = lanes.aligned((size, lanes.padded(width, 2 * WIDTH) // 2), np.int32)
        return cls(pairs, np.empty(size, dtype), np.empty(size))

    @classmethod
    def of(cls, rows: np.ndarray, origin: np.ndarray | None = None) -> "Codes":
        """Encode floats. If an origin is given, it is in whole lanes."""
        rows = in_whole_lanes(rows, rows.dtype)
        origin = np.zeros_like(rows[0]) if origin is None else origin
        codes, tiny = cls.blank(len(rows), rows.shape[1], rows.dtype), np.finfo(rows.dtype).tiny

        def encode_block(block: slice) -> None:
            offsets = np.zeros(2 * codes.pairs.shape[1], rows.dtype)
            _encode_rows(rows[block], origin, tiny, offsets, codes.part(block))

        map_blocks(encode_block, len(rows), _CODED_BLOCK // rows.shape[1] + 1)
        return codes

    @property
    def error(self) -> float:
        """The greatest distance between a row and its code, as a share of the row's length."""
        return (0.51 * math.sqrt(2 * self.pairs.shape[1]) + 1) / _LENGTH  # 0.5 but for rounding

    def part(self, block: slice) -> "Codes":
        """A run of the rows."""
        return Codes(*(array[block] for array in self))

    def panels(self) -> np.ndarray:
        """The rows in transposed groups of sixteen, ``(groups, pairs, 16)``, for `products`."""
        size, width = lanes.padded(len(self.pairs)), self.pairs.shape[1]
        panels = lanes.aligned((size // WIDTH, width, WIDTH), np.int32)
        panels.mT[:] = self.pairs.take(np.arange(size).reshape(-1, WIDTH), 0, mode="clip")
        return panels

    def dot(self, others: "Codes") -> np.ndarray:
        """All the dot products, in float64. BLAS would leave its threads spinning on our cores."""
        rows, panels = np.arange(len(self.pairs), dtype=np.uint64), others.panels()
        sums = lanes.aligned((len(panels), lanes.padded(len(rows), BATCH), WIDTH), np.int32)
        for panel, out in zip(panels, sums, strict=True):
            products(self.pairs, rows, panel, out)
        table = np.hstack(list(sums))[: len(rows), : len(others.pairs)]
        return table * others.scales * self.scales[:, None]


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


@kernel
def products(rows: np.ndarray, chosen: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    """The dot products of a panel's columns with some rows of pairs. `out` has whole batches."""
    last = len(chosen) - 1
    for at in range(0, len(chosen), BATCH):
        row0, row1 = rows[chosen[at]], rows[chosen[min(at + 1, last)]]
        row2, row3 = rows[chosen[min(at + 2, last)]], rows[chosen[min(at + 3, last)]]
        row4, row5 = rows[chosen[min(at + 4, last)]], rows[chosen[min(at + 5, last)]]
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = lanes.splat(np.int32(0))
        following = rows[chosen[min(at + BATCH, last)]]
        for pair in range(len(panel)):
            lanes.prefetch(following, pair * BATCH)
            column = lanes.load(panel, pair * WIDTH)
            sum0 += lanes.pair_products(column, row0[pair])
            sum1 += lanes.pair_products(column, row1[pair])
            sum2 += lanes.pair_products(column, row2[pair])
            sum3 += lanes.pair_products(column, row3[pair])
            sum4 += lanes.pair_products(column, row4[pair])
            sum5 += lanes.pair_products(column, row5[pair])
        for member, sums in enumerate((sum0, sum1, sum2, sum3, sum4, sum5)):
            lanes.store(out, (at + member) * WIDTH, sums)


@inline
def code_distance(codes: Codes, row: Index, others: Codes, other: Index) -> float:
    """The distance between two codes."""
    return distance_from(_product(codes.pairs[row], others.pairs[other]), codes, row, others, other)


@inline
def distance_from(product: float, codes: Codes, row: Index, others: Codes, other: Index) -> float:
    """The distance between two codes, given the dot product of their integers."""
    product *= np.float64(codes.scales[row]) * others.scales[other]
    return np.sqrt(max(codes.squares[row] + others.squares[other] - 2 * product, 0))


@inline
def code_length(codes: Codes, row: Index) -> float:
    """A row's distance from the origin."""
    return codes.scales[row] * np.float32(_LENGTH)


@inline
def squared_distance(row: np.ndarray, other: np.ndarray) -> float:
    """The squared distance between two rows of floats, in whole lanes."""
    total = lanes.splat(row.dtype.type(0))
    for at in range(0, len(row), WIDTH):
        offsets = lanes.load(row, at) - lanes.load(other, at)
        total += offsets * offsets
    return lanes.total(total)


@inline
def _product(pairs: np.ndarray, others: np.ndarray) -> float:
    total = lanes.splat(np.int32(0))
    for at in range(0, len(pairs), WIDTH):
        total += lanes.pair_products(lanes.load(pairs, at), lanes.load(others, at))
    return np.float64(lanes.total(total))


@inline
def dot_product(row: np.ndarray, other: np.ndarray) -> float:
    """The dot product of two rows of floats, in whole lanes."""
    total = lanes.splat(row.dtype.type(0))
    for at in range(0, len(row), WIDTH):
        total += lanes.load(row, at) * lanes.load(other, at)
    return lanes.total(total)


@inline
def encode(values: np.ndarray, tiny: np.floating, codes: Codes, row: int) -> None:
    """Store whole pairs of lanes as a code. `tiny` is the least normal float of the scales."""
    codes.scales[row] = np.sqrt(dot_product(values, values) + tiny) / _LENGTH
    scale, pairs = np.float64(codes.scales[row]), codes.pairs[row]
    for at in range(0, len(pairs), WIDTH):
        lows = _rounded(lanes.load(values, 2 * at) * (1 / scale))
        highs = _rounded(lanes.load(values, 2 * at + WIDTH) * (1 / scale))
        lanes.store(pairs, at, lows & 0xFFFF | highs << 16)
    codes.squares[row] = _product(pairs, pairs) * scale * scale


@inline
def _rounded(values: Lanes) -> Lanes:
    """The nearest integers. Conversion cuts toward zero, so it is given positive values."""
    return lanes.convert(values + (2**15 + 0.5), np.int32) - 2**15


@kernel
def _encode_rows(
    rows: np.ndarray, origin: np.ndarray, tiny: np.floating, offsets: np.ndarray, codes: Codes
) -> None:
    for row in range(len(rows)):
        for at in range(0, len(origin), WIDTH):
            lanes.store(offsets, at, lanes.load(rows[row], at) - lanes.load(origin, at))
        encode(offsets, tiny, codes, row)
