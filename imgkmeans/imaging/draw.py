"""A random draw of visible pixels that adapts to any mask and merges exactly across tiles.

Each pixel has a lottery ticket that depends only on the seed and its position in the whole image.
The draw keeps the tickets below a limit, and halves the limit until few enough remain (after
Gibbons's distinct sampling, 2001), so drawing from the parts' draws equals drawing from the whole.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

ALL_TICKETS = 1 << 32
_SURE_EXCESS = 1.1  # a draw that expects this many times its capacity overflows it, beyond doubt
_BLOCK_PIXELS = 1 << 20


class Draw(NamedTuple):
    """The pixels whose tickets lie below a limit, in reading order."""

    rows: NDArray[np.int64]  # in the window, counted on through its planes
    columns: NDArray[np.int64]
    tickets: NDArray[np.int64]
    limit: int


def draw_pixels(window: Window, visible: NDArray | None, seed: int, capacity: int) -> Draw:
    """Draw every visible pixel, or from about half of `capacity` up to it."""
    depth, height, width = window.shape
    size = depth * height * width if visible is None else np.count_nonzero(visible)
    limit = ALL_TICKETS >> math.ceil(math.log2(max(1, size / (_SURE_EXCESS * capacity))))
    shown = mask_rows(visible)

    def draw_block(block: slice) -> NDArray:
        found = np.empty((3, min(2 * capacity, (block.stop - block.start) * width)), np.int64)
        count = _draw(window, shown, block.start, block.stop, seed, limit - 1, found)
        return found[:, :count].copy()

    found = np.hstack(map_blocks(draw_block, depth * height, 1 + _BLOCK_PIXELS // width))
    if found.shape[1] > capacity:
        limit = lower_limit(found[2], limit, capacity)
        found = found.compress(found[2] < limit, axis=1)
    return Draw(found[0], found[1], found[2], limit)


def lower_limit(tickets: NDArray, limit: int, capacity: int) -> int:
    """Halve the limit until no more than `capacity` tickets lie below it."""
    while limit > 1 and np.count_nonzero(tickets < limit) > capacity:
        limit //= 2
    return limit


@inline
def _scramble(numbers: Lanes) -> Lanes:
    numbers = (numbers ^ numbers >> 16) * 0x7FEB352D
    numbers = (numbers ^ numbers >> 15) * 0x846CA68B
    return numbers ^ numbers >> 16


@kernel
def _draw(
    window: Window,
    visible: NDArray,
    first: int,
    stop: int,
    seed: int,
    highest: int,
    found: NDArray,
) -> int:
    _, height, width = window.shape
    front, top, left = window.origin
    salt = _scramble(_scramble(lanes.splat(np.uint32(seed))) + (seed >> 32) + 1)
    count = 0
    for row in range(first, stop):
        row_salt = _scramble(salt + (front + row // height) * window.whole[1] + top + row % height)
        for at in range(0, width, WIDTH):
            columns = lanes.convert(lanes.numbers(), np.uint32) + (left + at)
            tickets = _scramble(columns * 0x9E3779B1 ^ row_salt)
            winners = lanes.bits((tickets <= highest) & (lanes.numbers() < width - at))
            while winners and count < found.shape[1]:
                lane = lanes.lowest_bit(winners)
                winners &= winners - 1
                if len(visible) == 0 or visible[row, at + lane]:
                    ticket = lanes.largest(lanes.where(lanes.numbers() == lane, tickets, 0))
                    found[0, count], found[1, count], found[2, count] = row, at + lane, ticket
                    count += 1
    return count
