"""Maps of labels or palette indices: counting them, summing by them, and looking them up."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.window import mask_rows
from imgkmeans.runtime import Fixed, inline, kernel, map_blocks

_BLOCK_PIXELS = 1 << 20
_PAINT_PIXELS = 1 << 18


def count_labels(labels: NDArray, count: int, visible: NDArray | None = None) -> NDArray[np.int64]:
    """How many visible pixels have each label below `count`. Others count as the nearest one."""
    flat, shown = labels.ravel(), mask_rows(visible).reshape(-1)

    def count_block(block: slice) -> NDArray:
        tables = np.zeros((2, count), np.uint32)
        _count(flat[block], shown[block], tables)
        return tables

    blocks = map_blocks(count_block, len(flat), max(_BLOCK_PIXELS, min(len(flat) // 32, 1 << 28)))
    return np.reshape(blocks, (-1, count)).sum(0, np.int64)


def label_sums(labels: np.ndarray, count: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels ``(count + 1,)`` and sums ``(count + 1, planes)`` by label, as float64.

    `values` is ``(planes, ...)``, with each plane's pixels in the labels' order.
    """
    flat, rows = labels.reshape(-1), values.reshape(len(values), -1)
    sizes, sums = np.zeros(count + 1), np.zeros((count + 1, len(rows)))
    for first in range(0, len(flat), _BLOCK_PIXELS):
        _add_runs(flat, rows, first, min(first + _BLOCK_PIXELS, len(flat)), sizes, sums)
    return sizes, sums


def label_histograms(labels: NDArray, count: int, values: NDArray, bins: int) -> NDArray[np.int64]:
    """How often each value below `bins` occurs with each label below `count`."""
    codes = labels * np.intp(bins) + values
    return np.bincount(codes.ravel(), minlength=count * bins).reshape(-1, bins)


def paint(table: NDArray, labels: NDArray, out: NDArray | None = None) -> NDArray:
    """``table.take(labels, 0, mode="clip")``, on all threads and with no copy of the labels.

    `out` is contiguous, and may be the labels themselves.
    """
    if out is None:
        out = np.empty((*labels.shape, *table.shape[1:]), table.dtype)
    flat, rows = labels.ravel(), np.ascontiguousarray(table).reshape(len(table), -1).view(np.uint8)
    found, width = out.reshape(len(flat), -1).view(np.uint8), Fixed(rows.shape[1])
    map_blocks(lambda at: _paint(rows, width, flat[at], found[at]), len(flat), _PAINT_PIXELS)
    return out


@inline
def _clipped(label: int, count: int) -> np.uint64:
    """Results hand out their labels, so a caller may have written anything into them."""
    return np.uint64(min(max(int(label), 0), count - 1))


@kernel
def _count(labels: NDArray, shown: NDArray, tables: NDArray) -> None:
    """Pixels take turns between two tables, so that a run of one label does not wait on itself."""
    for pixel in range(len(labels)):
        label = _clipped(labels[pixel], tables.shape[1])
        tables[pixel & 1, label] += len(shown) == 0 or shown[pixel]


@kernel
def _paint(rows: NDArray, width: int, labels: NDArray, out: NDArray) -> None:
    for pixel in range(len(labels)):
        first = _clipped(labels[pixel], len(rows)) * np.uint64(width)
        for byte in range(width):
            out.flat[pixel * width + byte] = rows.flat[first + np.uint64(byte)]


@kernel
def _add_runs(
    labels: np.ndarray,
    values: np.ndarray,
    first: int,
    last: int,
    sizes: np.ndarray,
    sums: np.ndarray,
) -> None:
    start = first
    while start < last:
        label, end = labels[start], start + 1
        while end < last and labels[end] == label:
            end += 1
        sizes[label] += end - start
        for plane in range(len(values)):
            total = 0.0
            for value in values[plane, start:end]:
                total += value
            sums[label, plane] += total
        start = end
