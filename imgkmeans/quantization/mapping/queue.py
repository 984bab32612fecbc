"""Matching many colours at once: sorted, a tile's colours are alike and few entries compete."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.quantization.mapping.matching import Batch, Matcher, match
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

QUEUE = 63 * TILE  # a longer queue sorts into tighter tiles; a power of two would thrash the cache
_BATCH = 7 * TILE  # colours converted at a time: enough to keep the vector units busy
_FEWEST_SORTED = 48  # entries; fewer are quicker to try than the queue is to sort
_CELLS = 1 << 12


class Queue(NamedTuple):
    """One thread's colours that wait for labels, and room to sort them."""

    colors: np.ndarray  # rows of red, green, blue and alpha in 0..1
    labels: np.ndarray
    notes: np.ndarray  # two rows for the caller's use
    order: np.ndarray
    starts: np.ndarray
    batch: Batch

    @classmethod
    def empty(cls) -> "Queue":
        """Room for `QUEUE` colours."""
        rows = lanes.aligned((8, QUEUE), np.uint32)
        starts = np.empty(2 * _CELLS, np.uint16)
        return cls(rows[:4].view(np.float32), rows[4], rows[5:7], rows[7], starts, Batch.of(_BATCH))


@kernel
def match_queue(matcher: Matcher, queue: Queue, count: int) -> None:
    """Fill the queue's labels for its first `count` colours."""
    batch, rows = queue.batch, _rows_in_use(matcher.every)
    padded = (count + TILE - 1) // TILE * TILE
    for row in range(rows):
        queue.colors[row, count:padded] = queue.colors[row, max(count - 1, 0)]
    shuffled = matcher.opaque.size >= _FEWEST_SORTED or rows == 4
    if shuffled:
        _sort(queue, padded, rows == 4)
    for start in range(0, padded, _BATCH):
        order, size = queue.order[start:], min(_BATCH, padded - start)
        for row in range(rows):
            source, target = queue.colors[row], batch.colors[row]
            if shuffled:
                for slot in range(size):
                    target[slot] = source[order[slot]]
            else:
                for at in range(0, size, WIDTH):
                    lanes.store(target, at, lanes.load(source, start + at))
        match(matcher, batch, size)
        if shuffled:
            for slot in range(size):
                queue.labels[order[slot]] = batch.labels[slot]
        else:
            for at in range(0, size, WIDTH):
                lanes.store(queue.labels, start + at, lanes.load(batch.labels, at))


@inline
def _rows_in_use(every: object) -> int:
    return 3 if every is None else 4


@inline
def _sort(queue: Queue, count: int, with_alpha: bool) -> None:
    """Order colours along a Z-shaped curve through the colour cube, opaque ones first."""
    cells, starts = queue.labels, queue.starts[: _CELLS << with_alpha]
    for at in range(0, count, WIDTH):
        cell = lanes.splat(np.int32(0))
        for row in 1, 0, 2:
            bits = lanes.convert(lanes.load(queue.colors[row], at) * 15.99, np.int32)
            bits = (bits | bits << 4) & 0o303
            cell = cell << 1 | (bits | bits << 2) & 0o1111
        if with_alpha:
            alpha = lanes.load(queue.colors[3], at)
            faint = lanes.convert(alpha * 7.99, np.int32) << 9 | cell >> 3 | _CELLS
            cell = lanes.where(alpha < 1, faint, cell)
        lanes.store(cells, at, cell)
    starts[:] = 0
    for slot in range(count):
        starts[cells[slot]] += 1
    before = 0
    for number in range(len(starts)):
        starts[number], before = before, before + starts[number]
    for slot in range(count):
        place = starts[cells[slot]]
        starts[cells[slot]], queue.order[place] = place + 1, slot
