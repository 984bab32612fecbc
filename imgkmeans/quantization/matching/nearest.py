"""The exactly nearest entry of each colour in a batch: the kernels of mapping and dithering.

Opaque pixels choose among the opaque entries. Others choose among all, by how they look over black
and over white, which sends a clear pixel to a clear entry. Where no grid lists `Candidates`, a
queue of colours is first sorted, so that those searched together are alike and few entries compete.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.core.search.nearest import CenterSearch, search_tile
from imgkmeans.imaging.color import ColorSpace, convert_rows, unpack
from imgkmeans.quantization.appearance import locate, opacity
from imgkmeans.quantization.matching.candidates import UNLISTED, Candidates, search_cells
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

QUEUE = 63 * TILE  # a longer queue sorts into tighter tiles; a power of two would thrash the cache
_BATCH = 7 * TILE  # colours converted at a time: enough to keep the vector units busy
_FEWEST_SORTED = 48  # entries; fewer are quicker to try than the queue is to sort
_BUCKETS = 1 << 12


class Batch(NamedTuple):
    """One thread's buffers for matching pixels."""

    colors: np.ndarray  # rows of red, green, blue and alpha in 0..1; matching overwrites them
    blends: np.ndarray  # rows of the three coordinates over black, then over white
    labels: np.ndarray
    other_labels: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, size: int) -> "Batch":
        """Room for this many pixels, a multiple of `TILE`."""
        rows = lanes.aligned((13, size), np.float32)
        rows[:] = 1
        return cls(
            rows[:4], rows[4:10], rows[10].view(np.uint32), rows[11].view(np.uint32), rows[12]
        )


class Matcher(NamedTuple):
    """A palette made ready for searching by one thread."""

    space: ColorSpace
    opaque: CenterSearch
    opaque_labels: np.ndarray
    candidates: Candidates  # among the opaque entries
    every: CenterSearch | None  # None if the pixels have no alpha

    @classmethod
    def of(cls, entries: np.ndarray, space: ColorSpace, with_alpha: bool) -> "Matcher":
        """Prepare (k, 4) entries."""
        kinds = opacity(entries)
        labels = (kinds == kinds.max()).nonzero()[0].astype(np.uint32)
        located, single = locate(entries, space, with_alpha=False).T, np.dtype(np.float32)
        every = CenterSearch.among(locate(entries, space, True).T, single) if with_alpha else None
        opaque = CenterSearch.among(located[labels], single)
        return cls(space, opaque, labels, UNLISTED, every)

    def copy(self, listed: bool) -> "Matcher":
        """The same matcher for another thread, which keeps `Candidates` if it is `listed`."""
        opaque, every = self.opaque.copy(), self.every and self.every.copy()
        candidates = Candidates.empty(opaque) if listed else UNLISTED
        return self._replace(opaque=opaque, candidates=candidates, every=every)


@kernel
def match(matcher: Matcher, batch: Batch, count: int) -> None:
    """Fill the batch's labels for its first `count` colours. The rest of a tile must be sRGB."""
    for start in range(0, count, TILE):
        _blend(matcher.space, matcher.every, batch, start)
    convert_rows(batch.colors, 0, count, matcher.space)
    is_listed = len(matcher.candidates.slots) > 0
    if is_listed:
        search_cells(batch.colors, count, matcher.opaque, matcher.candidates, batch.labels)
    for start in range(0, count, TILE):
        labels = batch.labels[start : start + TILE]
        if not is_listed:
            search_tile(batch.colors, start, matcher.opaque, labels, batch.distances)
        if matcher.opaque_labels[matcher.opaque.size - 1] >= matcher.opaque.size:
            for pixel in range(min(TILE, count - start)):
                labels[pixel] = matcher.opaque_labels[labels[pixel]]
        _match_blends(matcher.every, batch, start)


@inline
def unpack_with_alpha(
    pixels: np.ndarray, channels: int, scale: np.float32, rows: np.ndarray
) -> None:
    """Spread pixels over rows of red, green, blue and, if they have it, alpha, in 0..1."""
    unpack(pixels, channels, scale, rows)
    for pixel in range(len(pixels) if channels % 2 == 0 else 0):
        rows[3, pixel] = np.float32(pixels.flat[pixel * channels + channels - 1]) * scale


@inline
def _all_opaque(batch: Batch, start: int) -> bool:
    least = lanes.splat(np.float32(1))
    for at in range(start, start + TILE, WIDTH):
        least = lanes.minimum(least, lanes.load(batch.colors[3], at))
    return lanes.smallest(least) >= 1


@inline
def _blend(space: ColorSpace, every: CenterSearch | None, batch: Batch, start: int) -> None:
    if every is not None and not _all_opaque(batch, start):
        for at in range(start, start + TILE, WIDTH):
            alpha = lanes.load(batch.colors[3], at)
            for channel in range(3):
                over_black = lanes.load(batch.colors[channel], at) * alpha
                lanes.store(batch.blends[channel], at, over_black)
                lanes.store(batch.blends[3 + channel], at, over_black + (1 - alpha))
        convert_rows(batch.blends, start, TILE, space)
        convert_rows(batch.blends, 3 * batch.blends.shape[1] + start, TILE, space)


@inline
def _match_blends(every: CenterSearch | None, batch: Batch, start: int) -> None:
    if every is not None and not _all_opaque(batch, start):
        search_tile(batch.blends, start, every, batch.other_labels, batch.distances)
        for pixel in range(TILE):
            if batch.colors[3, start + pixel] < 1:
                batch.labels[start + pixel] = batch.other_labels[pixel]


class Queue(NamedTuple):
    """One thread's colours that wait for labels, and room to sort them."""

    colors: np.ndarray  # rows of red, green, blue and alpha in 0..1
    labels: np.ndarray
    extra: np.ndarray  # two rows for the caller's use
    order: np.ndarray
    starts: np.ndarray
    batch: Batch

    @classmethod
    def empty(cls) -> "Queue":
        """Room for `QUEUE` colours."""
        rows = lanes.aligned((8, QUEUE), np.uint32)
        starts = np.empty(2 * _BUCKETS, np.uint16)
        return cls(rows[:4].view(np.float32), rows[4], rows[5:7], rows[7], starts, Batch.of(_BATCH))


@kernel
def match_queue(matcher: Matcher, queue: Queue, count: int) -> None:
    """Fill the queue's labels for its first `count` colours."""
    batch, rows = queue.batch, _rows_in_use(matcher.every)
    padded = (count + TILE - 1) // TILE * TILE
    for row in range(rows):
        queue.colors[row, count:padded] = queue.colors[row, max(count - 1, 0)]
    is_listed = len(matcher.candidates.slots) > 0
    is_sorted = (matcher.opaque.size >= _FEWEST_SORTED and not is_listed) or rows == 4
    if is_sorted:
        _sort(queue, padded, rows == 4)
    for start in range(0, padded, _BATCH):
        order, size = queue.order[start:], min(_BATCH, padded - start)
        for row in range(rows):
            source, target = queue.colors[row], batch.colors[row]
            if is_sorted:
                for slot in range(size):
                    target[slot] = source[order[slot]]
            else:
                for at in range(0, size, WIDTH):
                    lanes.store(target, at, lanes.load(source, start + at))
        match(matcher, batch, size)
        if is_sorted:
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
    """Order colours along a Morton curve through the colour cube, opaque ones first."""
    buckets, starts = queue.labels, queue.starts[: _BUCKETS << with_alpha]
    for at in range(0, count, WIDTH):
        bucket = lanes.splat(np.int32(0))
        for row in 1, 0, 2:
            bits = lanes.convert(lanes.load(queue.colors[row], at) * 15.99, np.int32)
            bits = (bits | bits << 4) & 0o303
            bucket = bucket << 1 | (bits | bits << 2) & 0o1111
        if with_alpha:
            alpha = lanes.load(queue.colors[3], at)
            faint = lanes.convert(alpha * 7.99, np.int32) << 9 | bucket >> 3 | _BUCKETS
            bucket = lanes.where(alpha < 1, faint, bucket)
        lanes.store(buckets, at, bucket)
    starts[:] = 0
    for slot in range(count):
        starts[buckets[slot]] += 1
    before = 0
    for number in range(len(starts)):
        starts[number], before = before, before + starts[number]
    for slot in range(count):
        place = starts[buckets[slot]]
        starts[buckets[slot]], queue.order[place] = place + 1, slot
