"""The edges of a region adjacency graph: which labels meet, how long and how sharply."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.planes import Planes
from imgkmeans.runtime import inline, kernel

_BLOCK_PIXELS = 1 << 22


class Borders(NamedTuple):
    """Where labels other than 0 meet, a row for each pair."""

    pairs: NDArray  # int32 (n, 2), the lower label first
    lengths: NDArray  # float64: how many pixel sides they share
    strengths: NDArray  # float64: the colour steps across those sides, summed


def find_borders(labels: NDArray, count: int, planes: Planes, halvings: int = 0) -> Borders:
    """The borders of a flat map whose labels, from 1 to `count`, are each connected.

    `planes` is its image, halved `halvings` times.
    """
    rows = labels.reshape(-1, labels.shape[-1])
    most = 3 * count  # a planar graph has no more edges
    borders = Borders(np.empty((most, 2), np.int32), np.zeros(most), np.zeros(most))
    # The borders of each label with higher ones form a linked list.
    links = np.full(count + 1, -1, np.int32), np.empty(most, np.int32)
    found, step = 0, 1 + _BLOCK_PIXELS // labels.shape[-1]
    for first in range(0, len(rows), step):
        span = first, min(first + step, len(rows))
        found = _trace(rows, (planes, planes.channels, halvings), span, links, borders, found)
    return Borders(*(column[:found] for column in borders))


def border_lengths(labels: NDArray, count: int) -> Any:
    """How many pixel sides any two labels from 1 to `count` share, as a symmetric sparse array."""
    from scipy.sparse import csr_array

    lengths = csr_array((count, count), dtype=np.int64)
    step = 1 + max(_BLOCK_PIXELS, count) // labels[0].size
    for first in range(0, len(labels), step):
        for axis in range(labels.ndim):
            block = np.moveaxis(labels[first : first + step + (axis == 0)], axis, 0)
            meet = block[1:] != block[:-1]
            pairs = np.stack([block[1:][meet], block[:-1][meet]])
            pairs = pairs[:, pairs.all(0)] - 1
            lengths += csr_array((np.ones(pairs.shape[1], np.int64), pairs), lengths.shape)
    return lengths + lengths.T


@kernel
def _trace(
    labels: NDArray, image: tuple, span: tuple[int, int], links: tuple, borders: Borders, found: int
) -> int:
    """Add the sides above and left of each pixel in a span of rows; return the borders so far."""
    width, (latest, earlier) = labels.shape[1], links
    for y in range(span[0], span[1]):
        for up, left in (0, 1), (1, 0):
            if y < up:
                continue
            line, other = labels[y, left:], labels[y - up]
            for x in range(width - left):
                if line[x] == other[x] or line[x] == 0 or other[x] == 0:
                    continue
                low, high = min(line[x], other[x]), max(line[x], other[x])
                border = latest[low]
                while border >= 0 and borders.pairs[border, 1] != high:
                    border = earlier[border]
                if border < 0:
                    if found == len(earlier):
                        raise ValueError("a label is in several components")
                    border, found = found, found + 1
                    borders.pairs[border, 0], borders.pairs[border, 1] = low, high
                    earlier[border], latest[low] = latest[low], border
                borders.lengths[border] += 1
                borders.strengths[border] += _step(image, y, x + left, up, left)
    return found


@inline
def _step(image: tuple[Planes, int, int], y: int, x: int, up: int, left: int) -> float:
    """The colour difference across one side of a pixel, read at the nearest side in the planes."""
    planes, channels, halvings = image
    _, height, width = planes.shape
    row = min((y + (up << halvings >> 1)) >> halvings, height - 1)
    column = min((x + (left << halvings >> 1)) >> halvings, width - 1)
    here, there = row * width + column, max(row - up, 0) * width + max(column - left, 0)
    if not (is_valid(planes.valid, here) and is_valid(planes.valid, there)):
        return 0.0
    total = np.float32(0)
    for plane in range(channels):
        values = planes.values[plane]
        step = (np.float32(values[here]) - np.float32(values[there])) * planes.scales[plane]
        total += step**2
    return np.sqrt(total)


@inline
def is_valid(valid: NDArray | None, at: int) -> bool:
    """Whether the pixel at a flat position counts, by `Planes.valid`."""
    return True if valid is None else valid.flat[at]
