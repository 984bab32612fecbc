"""Maps of labels or palette indices: counting them, summing by them, and looking them up."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.window import mask_rows
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_BLOCK_PIXELS = 1 << 20
_PAINT_PIXELS = 1 << 18
_FEW_CHANNELS = 4  # up to here, sums vectorise along a run of pixels; beyond, across the channels
_PIXELS_PER_LABEL = 256  # at least, in a block, so that its table of sums is small beside it


def count_labels(labels: NDArray, count: int, visible: NDArray | None = None) -> NDArray[np.int64]:
    """How many visible pixels have each label. Labels are clipped to ``0..count - 1``."""
    flat, shown = labels.ravel(), mask_rows(visible).reshape(-1)

    def count_block(block: slice) -> NDArray:
        tables = np.zeros((2, count), np.uint32)
        _count(flat[block], shown[block], tables)
        return tables

    blocks = map_blocks(count_block, len(flat), max(_BLOCK_PIXELS, min(len(flat) // 32, 1 << 28)))
    return np.reshape(blocks, (-1, count)).sum(0, np.int64)


def label_sums(labels: NDArray, count: int, values: NDArray) -> NDArray[np.float64]:
    """The sum of the values for each label. Labels are clipped to ``0..count - 1``.

    The values have the labels' shape, or also a last axis of channels, which the sums then keep.
    """
    flat, channels = np.ascontiguousarray(labels, np.int32).ravel(), values.shape[labels.ndim :]
    rows = np.ascontiguousarray(values).reshape(len(flat), *channels or [1])
    width = Fixed(rows.shape[1]) if rows.shape[1] <= _FEW_CHANNELS else rows.shape[1]
    by_runs = rows.dtype.kind != "f" and rows.itemsize < 8 and width <= _FEW_CHANNELS
    add = _add_runs if by_runs else _add_rows

    def add_block(block: slice) -> NDArray:
        sums = np.zeros((count, width))
        add(flat[block], rows[block], width, sums)
        return sums

    blocks = map_blocks(add_block, max(len(flat), 1), summing_block(count))
    return reduce(np.add, blocks).reshape(count, *channels)


def label_means(labels: NDArray, count: int, rows: NDArray, weights: NDArray) -> NDArray:
    """The weighted mean of the rows for each label below `count`; NaN for one that has none."""
    masses = np.bincount(labels, weights, count)
    sums = label_sums(labels, count, rows * weights.astype(float)[:, None])
    return sums / np.where(masses, masses, np.nan)[:, None]


def means_by_label(labels: NDArray, count: int, values: NDArray, where: NDArray) -> NDArray:
    """For each label below `count`, the mean of its values `where` a mask is true, or else 0."""
    owners = labels[where]
    return np.bincount(owners, values[where], count) / np.bincount(owners, None, count).clip(1)


def summing_block(count: int) -> int:
    """How many pixels a thread sums at a time, for so many labels."""
    return max(_BLOCK_PIXELS, _PIXELS_PER_LABEL * count)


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
    words = np.empty((len(rows), -(-width // 4)), np.uint32)
    words.view(np.uint8)[:, :width] = rows
    map_blocks(lambda at: _paint(words, width, flat[at], found[at]), len(flat), _PAINT_PIXELS)
    return out


@inline
def _clipped(label: int, count: int) -> np.uint64:
    """Results hand out their labels, so a caller may have written anything into them."""
    return np.uint64(min(max(int(label), 0), count - 1))


@kernel
def _count(labels: NDArray, shown: NDArray, tables: NDArray) -> None:
    """Pixels alternate between two tables, or in a run each increment would wait for the last."""
    for pixel in range(len(labels)):
        label = _clipped(labels[pixel], tables.shape[1])
        tables[pixel & 1, label] += len(shown) == 0 or shown[pixel]


@kernel
def _paint(words: NDArray, width: int, labels: NDArray, out: NDArray) -> None:
    """Three bytes are stored fastest as four, of which the next pixel overwrites the last."""
    last = len(labels) - 1
    for pixel in range(last):
        _copy_row(words, labels[pixel], 4 if width == 3 else width, out, pixel * width)
    _copy_row(words, labels[last], width, out, last * width)


@inline
def _copy_row(words: NDArray, label: int, size: int, out: NDArray, start: int) -> None:
    """LLVM joins the stores of a word's bytes into one, which need not be aligned."""
    row = _clipped(label, len(words)) * np.uint64((size + 3) // 4)
    for first in range(0, size, 4):
        word = words.flat[row + np.uint64(first // 4)]
        for byte in range(min(size - first, 4)):
            out.flat[np.uint64(start + first + byte)] = word >> 8 * byte


@inline
def run_end(labels: NDArray, start: int) -> int:
    """Where the run of equal labels that begins at `start` ends, in a flat array."""
    label, end = labels[start], start + 1
    while end + WIDTH <= len(labels):
        others = lanes.bits(lanes.load(labels, end) != label)
        if others:
            return end + lanes.lowest_bit(others)
        end += WIDTH
    while end < len(labels) and labels[end] == label:
        end += 1
    return end


@kernel
def _add_runs(labels: NDArray, rows: NDArray, channels: int, sums: NDArray) -> None:
    """Whole numbers add up exactly in any order, so the sum along a run vectorises."""
    start = 0
    while start < len(labels):
        end, label = run_end(labels, start), _clipped(labels[start], len(sums))
        for channel in range(channels):
            total = 0
            for pixel in range(start, end):
                total += rows.flat[np.uint64(pixel * channels + channel)]
            sums[label, channel] += total
        start = end


@kernel
def _add_rows(labels: NDArray, rows: NDArray, channels: int, sums: NDArray) -> None:
    for pixel in range(len(labels)):
        row, total = rows[pixel], sums[_clipped(labels[pixel], len(sums))]
        for channel in range(channels):
            total[channel] += row[channel]
