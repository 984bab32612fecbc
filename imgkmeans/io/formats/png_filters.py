"""PNG's row filters, which store each byte as its difference from a prediction."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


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
    _unfilter(rows, height, width, step, np.zeros((3, width + WIDTH), np.uint8))
    return rows[: height * width].reshape(height, width)


@kernel
def _unfilter(rows: NDArray, height: int, width: int, step: int, lines: NDArray) -> None:
    """A pixel fills the first lanes of a vector. The next pixel overwrites the other lanes."""
    done = 0  # rows that are in `lines` already
    for y in range(height):
        kind, stored = rows[y * (1 + width)], rows[y * (1 + width) + 1 :]
        previous, line, following = lines[(y + 2) % 3], lines[y % 3], lines[(y + 1) % 3]
        left = corner = below = lanes.splat(np.int16(0))
        if y < done:
            pass
        elif kind == _PAETH and y + 1 < height and stored[width] == _PAETH:
            # Each pixel waits for its left neighbour, so two rows take no longer than one.
            for x in range(0, width, step):
                above = _bytes(previous, x)
                here = _bytes(stored, x) + _paeth(left, above, corner) & 0xFF
                below = _bytes(stored, width + 1 + x) + _paeth(below, here, left) & 0xFF
                left, corner = here, above
                lanes.store(line, x, here)
                lanes.store(following, x, below)
            done = y + 2
        elif kind in (_NONE, _UP):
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
    """The neighbour nearest to left + above - corner, with few steps that depend on `left`."""
    low, high = lanes.minimum(left, above), lanes.maximum(left, above)
    pivot = corner * 3 - above - left
    return lanes.where(pivot <= low, high, lanes.where(pivot >= high, low, corner))
