"""A random draw of visible pixels that adapts to any mask and merges exactly across tiles.

Each pixel has a lottery ticket that depends only on the seed and its position in the whole image.
The draw keeps the tickets below a limit, and halves the limit until few enough remain (after
Gibbons's distinct sampling, 2001), so drawing from the parts' draws equals drawing from the whole.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.sampling import Window
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

ALL_TICKETS = 1 << 32
_SURE_EXCESS = 1.1  # a draw that expects this many times its capacity overflows it, beyond doubt
_BLOCK_PIXELS = 1 << 20


class Draw(NamedTuple):
    """The ascending flat positions in the window, and the tickets, of the pixels below a limit."""

    positions: NDArray[np.int64]
    tickets: NDArray[np.uint32]
    limit: int


def draw_pixels(window: Window, visible: NDArray | None, seed: int, capacity: int) -> Draw:
    """Draw every visible pixel, or from about half of `capacity` up to it."""
    depth, height, width = window.shape
    size = depth * height * width if visible is None else np.count_nonzero(visible)
    limit = ALL_TICKETS >> math.ceil(math.log2(max(1, size / (_SURE_EXCESS * capacity))))
    rows = mask_rows(visible)

    def draw_block(block: slice) -> NDArray:
        found = np.empty((min(2 * capacity, (block.stop - block.start) * width), 2), np.int64)
        return found[: _draw(window, rows, block.start, block.stop, seed, limit - 1, found)].copy()

    found = np.concatenate(map_blocks(draw_block, depth * height, 1 + _BLOCK_PIXELS // width))
    tickets = found[:, 1].astype(np.uint32)
    limit = lower_limit(tickets, limit, capacity)
    kept = tickets <= limit - 1
    return Draw(found[:, 0][kept], tickets[kept], limit)


def lower_limit(tickets: NDArray[np.uint32], limit: int, capacity: int) -> int:
    """Halve the limit until no more than `capacity` tickets lie below it."""
    while limit > 1 and np.count_nonzero(tickets <= limit - 1) > capacity:
        limit //= 2
    return limit


def mask_rows(visible: NDArray | None) -> NDArray[np.bool_]:
    """A mask's rows, or no rows for no mask: one type, so that kernels are compiled just once."""
    if visible is None:
        return np.empty((0, 0), bool)
    return np.ascontiguousarray(visible).reshape(-1, visible.shape[-1])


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
            while winners and count < len(found):
                lane = lanes.lowest_bit(winners)
                winners &= winners - 1
                if len(visible) == 0 or visible[row, at + lane]:
                    found[count, 0] = row * width + at + lane
                    found[count, 1] = lanes.largest(
                        lanes.where(lanes.numbers() == lane, tickets, 0)
                    )
                    count += 1
    return count
