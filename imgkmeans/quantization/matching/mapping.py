"""Mapping every pixel of an image to its exactly nearest entry."""

from threading import get_ident, local

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.matching.color_cache import ColorCache, remap_cached
from imgkmeans.quantization.matching.nearest import (
    QUEUE,
    Matcher,
    Queue,
    match_queue,
    unpack_with_alpha,
)
from imgkmeans.runtime import Fixed, kernel, map_blocks, thread_count

_LEAST_BLOCK = 1 << 16  # pixels in a thread's task
_MOST_WORK = 1 << 27  # pixels times entries in one
# Pixels times entries squared. Few pixels seldom repeat, and few entries are quick to search.
_WORTH_CACHING = 200_000_000
_WORTH_LISTING = 1_500_000  # pixels; fewer are quicker to sort than their cells are to list

_thread = local()


class Mapper:
    """Maps images to (k, 4) entries, keeping what it has worked out for the next image."""

    def __init__(self, entries: np.ndarray, space: ColorSpace) -> None:
        self.entries, self.space = entries, space
        self.index_type = np.uint8 if len(entries) <= 256 else np.uint16
        self._matchers: dict[bool, Matcher] = {}
        self._copies: dict[tuple[bool, bool, int], Matcher] = {}  # each thread keeps its own
        self._cache: ColorCache | None = None
        self._seen = 0
        self._gray_tables: dict[np.dtype, np.ndarray] = {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ColorSpace]]:
        return Mapper, (self.entries, self.space)

    def matcher(self, channels: int, listed: bool = True) -> Matcher:
        """The calling thread's matcher, for pixels of so many channels."""
        with_alpha = channels % 2 == 0
        if with_alpha not in self._matchers:
            self._matchers[with_alpha] = Matcher.of(self.entries, self.space, with_alpha)
        if (key := (with_alpha, listed, get_ident())) not in self._copies:
            self._copies[key] = self._matchers[with_alpha].copy(listed)
        return self._copies[key]

    def cache(self, pixels: int) -> ColorCache:
        """The cache of labels, large enough for a job of so many pixels."""
        self._cache = cache = ColorCache.suited(pixels, self._cache)
        return cache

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
        self._seen += len(rows)
        is_cached = rows.dtype == np.uint8 and self._seen * len(self.entries) ** 2 >= _WORTH_CACHING
        cache = self.cache(self._seen) if is_cached else None

        def search_block(block: slice) -> None:
            scratch = self.matcher(channels, self._seen >= _WORTH_LISTING), _queue()
            if cache:
                remap_cached(rows[block], channels, cache, *scratch, indices[block])
            else:
                _remap(rows[block], channels, scale, *scratch, indices[block])

        share = len(rows) // (2 * thread_count()) + 1
        size = min(max(share, _LEAST_BLOCK), _MOST_WORK // max(len(self.entries), 256))
        map_blocks(search_block, len(rows), size)
        return indices.reshape(pixels.shape[:-1])


def _queue() -> Queue:
    """The calling thread's own, which stays in its core's cache from block to block."""
    if not hasattr(_thread, "queue"):
        _thread.queue = Queue.empty()
    return _thread.queue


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
