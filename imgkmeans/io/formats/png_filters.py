"""PNG's row filters, which store each byte as its difference from a prediction."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_TOGETHER = 4  # rows that are restored side by side


def filter_rows(values: NDArray[np.uint8], step: int) -> NDArray[np.uint8]:
    """Filter rows of bytes, of which a pixel has `step`, each with the filter that suits it."""
    height, width = values.shape
    rows = np.empty((height, 1 + width), np.uint8)

    def filter_block(block: slice) -> None:
        lines = np.zeros((2, step + width + WIDTH), np.uint8)
        filtered = np.empty((_PAETH + 1, width + WIDTH), np.uint8)
        _filter(values, block.start, block.stop, step, lines, filtered, rows)

    map_blocks(filter_block, height, 256)
    return rows


@kernel
def _filter(
    values: NDArray,
    start: int,
    stop: int,
    step: int,
    lines: NDArray,
    filtered: NDArray,
    rows: NDArray,
) -> None:
    """Of all five filters, keep that with the least sum of magnitudes, as the standard advises."""
    width = values.shape[1]
    for y in range(max(start - 1, 0), stop):
        line, previous = lines[y & 1], lines[~y & 1]
        row, inner = values[y], line[step:]
        for x in range(width):
            inner[x] = row[x]
        if y < start:
            continue
        for x in range(0, width, WIDTH):
            left, above, corner = _bytes(line, x), _bytes(previous, x + step), _bytes(previous, x)
            guesses = left * 0, left, above, left + above >> 1, _paeth(left, above, corner)
            for kind, guess in enumerate(guesses):
                lanes.store(filtered[kind], x, _bytes(line, x + step) - guess)
        best, least = _NONE, 1 << 62
        for kind in range(len(filtered)):
            total = _magnitude(filtered[kind, :width])
            best, least = (kind, total) if total < least else (best, least)
        rows[y, 0], chosen, out = best, filtered[best], rows[y, 1:]
        for x in range(width):
            out[x] = chosen[x]


@inline
def _magnitude(differences: NDArray) -> int:
    """The sum of some bytes' absolute values, with the bytes taken as signed."""
    total = np.uint32(0)
    for x in range(len(differences)):
        total = np.uint32(total + min(differences[x], np.uint8(-differences[x])))
    return int(total)


def unfilter(rows: NDArray[np.uint8], height: int, width: int, step: int) -> NDArray[np.uint8]:
    """Restore (height, width) bytes in place. The flat buffer has `WIDTH` bytes to spare."""
    if rows[: height * (1 + width) : 1 + width].max() > _PAETH:
        raise ValueError("a row has an unknown filter")
    _unfilter(rows, height, width, step, np.zeros((_TOGETHER + 1, width + WIDTH), np.uint8))
    return rows[: height * width].reshape(height, width)


@kernel
def _unfilter(rows: NDArray, height: int, width: int, step: int, lines: NDArray) -> None:
    """A pixel fills the first lanes of a vector. The next pixel overwrites the other lanes."""
    y = 0
    while y < height:
        kind, stored, count = rows[y * (1 + width)], rows[y * (1 + width) + 1 :], 1
        previous, line = lines[y % len(lines)], lines[(y + 1) % len(lines)]
        if kind in (_NONE, _UP):
            for x in range(0, width, WIDTH):
                lanes.store(line, x, _bytes(stored, x) + _bytes(previous, x) * (kind // _UP))
        elif kind == _SUB:
            left = lanes.splat(np.int16(0))
            for x in range(0, width, step):
                left = _bytes(stored, x) + left
                lanes.store(line, x, left)
        else:
            count = min(_TOGETHER, height - y)
            _unfilter_together(rows, y, height, width, step, lines)
        for _ in range(count):
            restored, line = rows[y * width :], lines[(y + 1) % len(lines)]
            for x in range(width):
                restored[x] = line[x]
            y += 1


@inline
def _unfilter_together(
    rows: NDArray, y: int, height: int, width: int, step: int, lines: NDArray
) -> None:
    """Each pixel waits for its left neighbour, so four rows take little longer than one."""
    first, second = _row(rows, y, height, width, lines), _row(rows, y + 1, height, width, lines)
    third, fourth = _row(rows, y + 2, height, width, lines), _row(rows, y + 3, height, width, lines)
    previous, zero = lines[y % len(lines)], lanes.splat(np.int16(0))
    lefts = zero, zero, zero, zero, zero  # of the previous row, and of the four
    for x in range(0, width, step):
        above = _bytes(previous, x)
        one = _restore(first, x, lefts[1], above, lefts[0])
        two = _restore(second, x, lefts[2], one, lefts[1])
        three = _restore(third, x, lefts[3], two, lefts[2])
        lefts = above, one, two, three, _restore(fourth, x, lefts[4], three, lefts[3])


@inline
def _row(rows: NDArray, y: int, height: int, width: int, lines: NDArray) -> tuple:
    """A row's filter, its stored bytes and its line. Past the end, the last row stands in."""
    start = min(y, height - 1) * (1 + width)
    return rows[start], rows[start + 1 :], lines[(y + 1) % len(lines)]


@inline
def _restore(row: tuple, x: int, left: Lanes, above: Lanes, corner: Lanes) -> Lanes:
    kind, stored, line = row
    if kind == _PAETH:
        guess = _paeth(left, above, corner)
    elif kind == _AVERAGE:
        guess = left + above >> 1
    else:
        guess = left if kind == _SUB else above if kind == _UP else left * 0
    here = _bytes(stored, x) + guess & 0xFF
    lanes.store(line, x, here)
    return here


@inline
def _bytes(values: NDArray, start: int) -> Lanes:
    return lanes.convert(lanes.load(values, start), np.int16)


@inline
def _paeth(left: Lanes, above: Lanes, corner: Lanes) -> Lanes:
    """The neighbour nearest to left + above - corner, with few steps that depend on `left`."""
    low, high = lanes.minimum(left, above), lanes.maximum(left, above)
    pivot = corner * 3 - above - left
    return lanes.where(pivot <= low, high, lanes.where(pivot >= high, low, corner))
