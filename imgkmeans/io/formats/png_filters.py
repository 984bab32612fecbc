"""PNG's row filters, which store each byte as its difference from a guess by its neighbours."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def paeth_rows(values: NDArray[np.uint8], step: int) -> NDArray[np.uint8]:
    """Filter rows of bytes, of which a pixel has `step`."""
    height, width = values.shape
    rows = np.empty((height, 1 + width), np.uint8)
    map_blocks(lambda block: _filter(values, block.start, block.stop, step, rows), height, 256)
    return rows


@kernel
def _filter(values: NDArray, start: int, stop: int, step: int, rows: NDArray) -> None:
    """Subtract from each byte the neighbour that is nearest to left + above - corner."""
    for y in range(start, stop):
        rows[y, 0] = _PAETH
        for x in range(values.shape[1]):
            left = values[y, x - step] if x >= step else 0
            above = values[y - 1, x] if y else 0
            corner = values[y - 1, x - step] if y and x >= step else 0
            to_left, to_above = abs(above - corner), abs(left - corner)
            to_corner = abs(left + above - 2 * corner)
            guess = above if to_above <= to_corner else corner
            if to_left <= to_above and to_left <= to_corner:
                guess = left
            rows[y, x + 1] = (values[y, x] - guess) & 0xFF


def unfilter(rows: NDArray[np.uint8], height: int, width: int, step: int) -> NDArray[np.uint8]:
    """Restore (height, width) bytes in place. The flat buffer has `WIDTH` bytes to spare."""
    if rows[: height * (1 + width) : 1 + width].max() > _PAETH:
        raise ValueError("a row has an unknown filter")
    _unfilter(rows, height, width, step, np.zeros((2, width + WIDTH), np.uint8))
    return rows[: height * width].reshape(height, width)


@kernel
def _unfilter(rows: NDArray, height: int, width: int, step: int, lines: NDArray) -> None:
    """A pixel is the first lanes of a vector; the next pixel overwrites what the others hold."""
    for y in range(height):
        kind, stored = rows[y * (1 + width)], rows[y * (1 + width) + 1 :]
        previous, line = lines[y & 1], lines[~y & 1]
        left = corner = lanes.splat(np.int16(0))
        if kind in (_NONE, _UP):
            for x in range(0, width, WIDTH):
                lanes.store(line, x, _bytes(stored, x) + _bytes(previous, x) * (kind // _UP))
        elif kind == _SUB:
            for x in range(0, width, step):
                left = _bytes(stored, x) + left
                lanes.store(line, x, left)
        elif kind == _AVERAGE:
            for x in range(0, width, step):
                left = _bytes(stored, x) + (left + _bytes(previous, x) >> 1) & 0xFF
                lanes.store(line, x, left)
        else:
            for x in range(0, width, step):
                above = _bytes(previous, x)
                left, corner = _bytes(stored, x) + _paeth(left, above, corner) & 0xFF, above
                lanes.store(line, x, left)
        restored = rows[y * width :]
        for x in range(width):
            restored[x] = line[x]


@inline
def _bytes(values: NDArray, start: int) -> Lanes:
    return lanes.convert(lanes.load(values, start), np.int16)


@inline
def _paeth(left: Lanes, above: Lanes, corner: Lanes) -> Lanes:
    """The guess of `_filter`, in fewer steps that wait for `left`."""
    low, high, pivot = (
        lanes.minimum(left, above),
        lanes.maximum(left, above),
        corner * 3 - above - left,
    )
    return lanes.where(pivot <= low, high, lanes.where(pivot >= high, low, corner))
