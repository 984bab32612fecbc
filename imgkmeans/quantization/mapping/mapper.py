"""Mapping every pixel of an image to its truly nearest entry."""

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import full_scale
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.mapping.matching import Matcher, unpack_with_alpha
from imgkmeans.quantization.mapping.memo import Memo, recall
from imgkmeans.quantization.mapping.queue import QUEUE, Queue, match_queue
from imgkmeans.runtime import Fixed, kernel, map_blocks

_LEAST_BLOCK = 1 << 16  # pixels in a thread's task
_MOST_WORK = 1 << 27  # pixels times entries in one
# Pixels times entries squared. Few pixels seldom repeat, and few entries are quick to search.
_WORTH_A_MEMO = 200_000_000
_PAINT_BLOCK = 1 << 18


class Mapper:
    """Maps images to (k, 4) entries, keeping what it has worked out for the next image."""

    def __init__(self, entries: np.ndarray, space: ColorSpace) -> None:
        self.entries, self.space = entries, space
        self.index_type = np.uint8 if len(entries) <= 256 else np.uint16
        self._matchers: dict[bool, Matcher] = {}
        self._memos: dict[int, Memo] = {}
        self._seen = 0
        self._gray_tables: dict[np.dtype, np.ndarray] = {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ColorSpace]]:
        return Mapper, (self.entries, self.space)

    def matcher(self, channels: int) -> Matcher:
        """A matcher for one thread, for pixels of so many channels."""
        with_alpha = channels % 2 == 0
        if with_alpha not in self._matchers:
            self._matchers[with_alpha] = Matcher.of(self.entries, self.space, with_alpha)
        return self._matchers[with_alpha].copy()

    def indices(self, pixels: np.ndarray) -> np.ndarray:
        """The nearest entry of each of the C-contiguous sRGB pixels ``(..., channels)``."""
        if pixels.shape[-1] == 1 and pixels.dtype.kind == "u":
            if pixels.dtype not in self._gray_tables:
                levels = np.arange(full_scale(pixels.dtype) + 1, dtype=pixels.dtype)
                self._gray_tables[pixels.dtype] = self._search(levels[:, None])
            return paint(self._gray_tables[pixels.dtype], pixels[..., 0])
        indices = self._search(pixels)
        if pixels.dtype == self.entries.dtype and self._has_lookalikes:
            look_up(pixels, self.entries, np.arange(len(self.entries)), indices)
        return indices

    @cached_property
    def _has_lookalikes(self) -> bool:
        """Whether entries differ by less than float32 coordinates show, as faint ones can."""
        if self.entries.dtype == np.uint8 and not (self.entries[:, 3] % 255).any():
            return False
        return bool((self._search(self.entries) != np.arange(len(self.entries))).any())

    def _search(self, pixels: np.ndarray) -> np.ndarray:
        rows = pixels.reshape(-1, pixels.shape[-1])
        indices = np.empty(len(rows), self.index_type)
        channels, scale = Fixed(rows.shape[1]), np.float32(1 / full_scale(rows.dtype))
        memo = None
        self._seen += len(rows)
        if rows.dtype == np.uint8 and self._seen * len(self.entries) ** 2 >= _WORTH_A_MEMO:
            memo = self._memos[channels] = Memo.suited(self._seen, self._memos.get(channels))

        def search_block(block: slice) -> None:
            room = self.matcher(channels), Queue.empty()
            if memo:
                recall(rows[block], channels, memo, *room, indices[block])
            else:
                _remap(rows[block], channels, scale, *room, indices[block])

        size = min(max(len(rows) // 6, _LEAST_BLOCK), _MOST_WORK // max(len(self.entries), 256))
        map_blocks(search_block, len(rows), size)
        return indices.reshape(pixels.shape[:-1])


def count_indices(indices: np.ndarray, entries: int) -> np.ndarray:
    """How many pixels have each entry."""
    flat = indices.reshape(-1)

    def count_block(block: slice) -> np.ndarray:
        counts = np.zeros(entries, np.int64)
        _count(flat[block], counts)
        return counts

    return np.sum(map_blocks(count_block, len(flat), 1 << 20), axis=0)


def paint(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """``table[indices]``, on all threads and without NumPy's eight-byte copy of the indices."""
    painted = np.empty((*indices.shape, *table.shape[1:]), table.dtype)
    flat, rows = indices.ravel(), np.ascontiguousarray(table).reshape(len(table), -1).view(np.uint8)
    out, width = painted.reshape(len(flat), -1).view(np.uint8), Fixed(rows.shape[1])
    map_blocks(lambda at: _paint(rows, width, flat[at], out[at]), len(flat), _PAINT_BLOCK)
    return painted


@kernel
def _paint(rows: np.ndarray, width: int, indices: np.ndarray, out: np.ndarray) -> None:
    last = np.uint64(len(rows) - 1)  # callers may have changed a result's indices
    for pixel in range(len(indices)):
        first = min(np.uint64(indices[pixel]), last) * np.uint64(width)
        for byte in range(width):
            out.flat[pixel * width + byte] = rows.flat[first + np.uint64(byte)]


@kernel
def _remap(
    pixels: np.ndarray,
    channels: int,
    scale: np.float32,
    matcher: Matcher,
    queue: Queue,
    indices: np.ndarray,
) -> None:
    for start in range(0, len(pixels), QUEUE):
        run, out = pixels[start : start + QUEUE], indices[start : start + QUEUE]
        unpack_with_alpha(run, channels, scale, queue.colors)
        match_queue(matcher, queue, len(run))
        for pixel in range(len(run)):
            out[pixel] = queue.labels[pixel]


@kernel
def _count(indices: np.ndarray, counts: np.ndarray) -> None:
    for index in indices:
        counts[min(index, len(counts) - 1)] += 1  # callers may have changed the indices
