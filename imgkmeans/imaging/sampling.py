"""Samples of pixels.

`spread_positions` is for a quick statistic of an array in memory. The other two samplers depend
only on the seed and on each pixel's position in the whole image, so the samples of an image's tiles
add up to the sample of the image. Of those, `sample_positions` covers the area evenly, and
`sample_by_priority` gives a sample of the wanted size however few of the pixels are visible.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

PRIORITIES = 1 << 32  # every priority is below this
# A limit that is expected to keep this many times the capacity is sure to keep too many, so the
# search for the limit starts below it.
_SURE_EXCESS = 1.1
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_BLOCK_PIXELS = 1 << 20
_RUN = 64  # pixels whose choice is held in the bits of one integer


class PixelSample(NamedTuple):
    """The pixels whose priorities lie below a limit, with whatever has been read of them."""

    positions: NDArray[np.int64]  # flat and ascending
    priorities: NDArray[np.int64]
    tables: tuple[NDArray, ...]  # each has a row for each pixel
    limit: int

    @property
    def weight(self) -> float:
        """How many pixels each one stands for."""
        return PRIORITIES / self.limit

    def take(self, rows: NDArray) -> "PixelSample":
        """Some of the pixels, by their row numbers."""
        tables = tuple(table.take(rows, 0) for table in self.tables)
        return PixelSample(self.positions[rows], self.priorities[rows], tables, self.limit)

    def thinned(self, capacity: int) -> "PixelSample":
        """Halve the limit until no more than `capacity` pixels are left."""
        limit = self.limit
        while limit > 1 and np.count_nonzero(self.priorities < limit) > capacity:
            limit //= 2
        return self.take(np.flatnonzero(self.priorities < limit))._replace(limit=limit)

    def merged(self, other: "PixelSample", capacity: int) -> "PixelSample":
        """The sample of two tiles together. Both must have positions in the whole image."""
        positions = np.concatenate([self.positions, other.positions])
        priorities = np.concatenate([self.priorities, other.priorities])
        tables = tuple(map(np.concatenate, zip(self.tables, other.tables, strict=True)))
        both = PixelSample(positions, priorities, tables, min(self.limit, other.limit))
        both = both.thinned(capacity)
        return both.take(both.positions.argsort(kind="stable"))


@lru_cache(maxsize=8)
def spread_positions(count: int, size: int) -> NDArray[np.intp]:
    """`size` ascending positions below `count`, or all if there are no more. They are read-only.

    The range is cut into equal parts, and each gives one position, at an offset that advances by
    the golden ratio. A fixed stride would see a single column if it were a multiple of the width.
    """
    size = min(size, count)
    bounds = np.arange(size + 1) * count // max(size, 1)
    turns = np.arange(size) * _GOLDEN_RATIO
    positions = bounds[:-1] + ((turns - np.floor(turns)) * np.diff(bounds)).astype(np.intp)
    positions.flags.writeable = False
    return positions


def spread_sample(values: NDArray, size: int, axis: int = 0) -> NDArray:
    """A copy of the values at `spread_positions` along an axis."""
    return values.take(spread_positions(values.shape[axis], size), axis)


def visible_positions(count: int, visible: NDArray | None, size: int) -> NDArray[np.intp]:
    """Up to `size` evenly spread flat positions of visible pixels, however few are visible."""
    positions = spread_positions(count, size)
    if visible is None:
        return positions
    positions = positions[visible.reshape(-1)[positions]]
    if len(positions) < size // 8:  # only then is it worth listing every visible pixel
        return spread_sample(np.flatnonzero(visible), size)
    return positions


def sample_positions(window: Window, step: int, seed: int) -> np.ndarray:
    """One random pixel from each step-by-step block of each plane, as flat positions in the window.

    Every pixel is equally likely, and any object that is two steps wide and high is sampled.
    """
    depth, height, width = window.shape
    positions = np.empty(depth * (height // step + 2) * (width // step + 2) + 1, np.int64)
    return positions[: _sample_positions(window, step, seed % (1 << 63), positions)]


def sample_by_priority(
    window: Window, visible: NDArray | None, seed: int, capacity: int
) -> PixelSample:
    """A random sample of between about half of `capacity` and all of it, or every visible pixel.

    Each pixel's priority is a hash of its position. Those below a limit are kept, and the limit is
    halved until few enough remain (Gibbons, "Distinct sampling for highly-accurate answers to
    distinct values queries and event reports", 2001). The positions are those in the window.
    """
    depth, height, width = window.shape
    size = depth * height * width if visible is None else np.count_nonzero(visible)
    limit = PRIORITIES >> math.ceil(math.log2(max(1, size / (_SURE_EXCESS * capacity))))
    shown = mask_rows(visible).view(np.uint8)

    def sample_block(block: slice) -> NDArray:
        found = np.empty(
            (2, min(2 * capacity, (block.stop - block.start) * width) + _RUN), np.int64
        )
        count = _sample_rows(window, shown, block.start, block.stop, seed, limit - 1, found)
        return found[:, :count].copy()

    found = np.concatenate(map_blocks(sample_block, depth * height, 1 + _BLOCK_PIXELS // width), 1)
    sample = PixelSample(found[0], found[1], (), limit)
    return sample.thinned(capacity) if found.shape[1] > capacity else sample


def image_seed(seed: int, image: int) -> int:
    """The seed for one of several images, so that each is sampled at other places."""
    return (seed + (image << 32)) % (1 << 63)


@inline
def _scramble(numbers: Lanes) -> Lanes:
    """A 32-bit hash."""
    numbers = (numbers ^ numbers >> 16) * 0x7FEB352D
    numbers = (numbers ^ numbers >> 15) * 0x846CA68B
    return numbers ^ numbers >> 16


@inline
def _bits_of(flags: NDArray, start: int, end: int) -> int:
    """Up to 64 flags as the bits of an integer."""
    bits, whole = 0, end - (end - start) % WIDTH
    for at in range(start, whole, WIDTH):
        bits |= lanes.bits(lanes.load(flags, at) != 0) << at - start
    for at in range(whole, end):
        bits |= int(flags[at] != 0) << at - start
    return bits


@kernel
def _sample_rows(
    window: Window,
    visible: NDArray,
    first: int,
    stop: int,
    seed: int,
    highest: int,
    found: NDArray,
) -> int:
    """Write positions and priorities to the two rows of `found`, whose end is scratch space."""
    _, height, width = window.shape
    front, top, left = window.origin
    salt = _scramble(_scramble(lanes.splat(np.uint32(seed))) + (seed >> 32) + 1)
    count, room, run = 0, found.shape[1] - _RUN, found[1, -_RUN:]
    for row in range(first, stop):
        row_salt = _scramble(salt + (front + row // height) * window.whole[1] + top + row % height)
        for start in range(0, width, _RUN):
            kept, end = 0, min(start + _RUN, width)
            shown = _bits_of(visible[row], start, end) if len(visible) else -1
            for at in range(start, end if shown else start, WIDTH):
                columns = lanes.convert(lanes.numbers(), np.uint32) + (left + at)
                priorities = _scramble(columns * 0x9E3779B1 ^ row_salt)
                lanes.store(run, at - start, priorities)
                is_kept = (priorities <= highest) & (lanes.numbers() < width - at)
                kept |= lanes.bits(is_kept) << at - start
            kept &= shown
            while kept and count < room:
                at, kept = lanes.lowest_bit(kept), kept & (kept - 1)
                found[0, np.uint64(count)] = row * width + start + at
                found[1, np.uint64(count)] = run[np.uint64(at)]
                count += 1
    return count


@kernel
def _sample_positions(window: Window, step: int, seed: int, positions: np.ndarray) -> int:
    depth, height, width = window.shape
    front, top, left = window.origin
    count = np.uint64(0)
    for plane in range(depth):
        for block_top in range(top // step * step, top + height, step):
            row = seed * 0x2545F491 + ((front + plane) * window.whole[1] + block_top << 32)
            for block_left in range(left // step * step, left + width, step):
                random = np.uint64(row + block_left) * np.uint64(0x9E3779B97F4A7C15)
                random = (random ^ random >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
                y = block_top - top + (np.int64(random >> np.uint64(48)) * step >> 16)
                x = block_left - left + (np.int64(random >> np.uint64(32) & 0xFFFF) * step >> 16)
                positions[count] = (plane * height + y) * width + x
                count += np.uint64((y >= 0) & (y < height) & (x >= 0) & (x < width))
    return np.int64(count)  # type: ignore[return-value]
