"""Mapping every pixel of an image to its exactly nearest entry."""

from collections.abc import Callable
from threading import get_ident, local

import numpy as np

from imgkmeans.forks import cached_property
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.appearance import OPAQUE, TRANSLUCENT, opacities_in
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.matching.color_cache import ColorCache, remap_cached
from imgkmeans.quantization.matching.color_table import read_table, tabulate
from imgkmeans.quantization.matching.nearest import (
    QUEUE,
    Matcher,
    Queue,
    match_queue,
    unpack_with_alpha,
)
from imgkmeans.runtime import Fixed, bind, kernel, map_blocks, thread_count

_LEAST_BLOCK = 1 << 16  # pixels in a thread's task
_MOST_WORK = 1 << 27  # pixels times entries in a task, so that Ctrl-C is answered soon
# The cache of colours pays from this product of pixels and entries squared: with few pixels the
# colours seldom repeat, and few entries are quick to search.
_WORTH_CACHING = 200_000_000
_WORTH_LISTING = 1_500_000  # pixels from which lists of `Candidates` are quicker than sorting
# After so many pixels every RGB colour is labelled, which takes about as long as they took.
_WORTH_TABULATING = 30_000_000

_thread = local()


class Mapper:
    """Maps images to (k, 4) entries, keeping what it has worked out for the next image."""

    def __init__(self, entries: np.ndarray, space: ColorSpace) -> None:
        self.entries, self.space = entries, space
        self.kinds = opacities_in(entries)
        self.index_type = np.uint8 if len(entries) <= 256 else np.uint16
        self._matchers: dict[bool, Matcher] = {}
        self._copies: dict[tuple[bool, bool, int], Matcher] = {}  # each thread keeps its own
        self._searches: dict[tuple[object, ...], Callable[..., None]] = {}  # likewise
        self._cache: ColorCache | None = None
        self._seen = 0
        self._shown: dict[int, np.ndarray] = {}
        self._gray_tables: dict[np.dtype, np.ndarray] = {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, ColorSpace]]:
        return Mapper, (self.entries, self.space)

    def matcher(self, channels: int, listed: bool = True) -> Matcher:
        """The calling thread's matcher, for pixels of so many channels."""
        with_alpha = channels % 2 == 0
        if (key := (with_alpha, listed, get_ident())) not in self._copies:
            if with_alpha not in self._matchers:
                self._matchers[with_alpha] = Matcher.of(self.entries, self.space, with_alpha)
            self._copies[key] = self._matchers[with_alpha].copy(listed)
        return self._copies[key]

    def cache(self, pixels: int) -> ColorCache:
        """The cache of labels, large enough for a job of so many pixels."""
        self._cache = cache = ColorCache.suited(pixels, self._cache)
        return cache

    def shown_in(self, channels: int) -> np.ndarray:
        """The entries with only the channels that an image with so many needs to show them."""
        if channels not in self._shown:
            gray = channels < 3 and (self.entries[:, :2] == self.entries[:, 1:3]).all()
            with_alpha = channels % 2 == 0 or self.kinds != {OPAQUE}
            kept = [*range(1 if gray else 3), *[3] * with_alpha]
            self._shown[channels] = self.entries.take(kept, axis=1)
        return self._shown[channels]

    def expect_many_images(self) -> None:
        """Map from the start as if many pixels had been mapped already."""
        self._seen = max(self._seen, _WORTH_TABULATING)

    def indices(self, pixels: np.ndarray) -> np.ndarray:
        """The nearest entry of each of the C-contiguous sRGB pixels ``(..., channels)``."""
        if pixels.shape[-1] == 1 and pixels.dtype.kind == "u":
            if pixels.dtype not in self._gray_tables:
                levels = np.arange(full_scale(pixels.dtype) + 1, dtype=pixels.dtype)
                self._gray_tables[pixels.dtype] = self._search(levels[:, None])
            return paint(self._gray_tables[pixels.dtype], pixels[..., 0])
        is_rgb = pixels.shape[-1] == 3 and pixels.dtype == np.uint8
        if is_rgb and self._seen >= _WORTH_TABULATING and len(self.entries) <= 256:
            indices = read_table(self._rgb_table, pixels)
        else:
            self._seen += pixels.size // pixels.shape[-1]
            indices = self._search(pixels, self._seen)
        if pixels.dtype == self.entries.dtype and self._has_lookalikes:
            look_up(pixels, self.entries, np.arange(len(self.entries)), indices)
        return indices

    @cached_property
    def _rgb_table(self) -> np.ndarray:
        return tabulate(self._search)

    @cached_property
    def _has_lookalikes(self) -> bool:
        """Whether entries differ by less than float32 coordinates show, as faint ones can."""
        if self.entries.dtype == np.uint8 and TRANSLUCENT not in self.kinds:
            return False
        return bool((self._search(self.entries) != np.arange(len(self.entries))).any())

    def _search(self, pixels: np.ndarray, seen: int = 0) -> np.ndarray:
        """Search for each pixel, with the aids that pay if `seen` pixels are mapped in all."""
        rows = pixels.reshape(-1, pixels.shape[-1])
        indices = np.empty(len(rows), self.index_type)
        is_cached = rows.dtype == np.uint8 and seen * len(self.entries) ** 2 >= _WORTH_CACHING
        aid = self.cache(seen) if is_cached else np.float32(1 / full_scale(rows.dtype))
        job = remap_cached if is_cached else _remap, rows.shape[1], seen >= _WORTH_LISTING

        def search_block(block: slice) -> None:
            self._bound(*job)(aid, rows[block], indices[block])

        size = _LEAST_BLOCK
        if len(rows) > size:
            size = max(size, len(rows) // (2 * thread_count()) + 1)
        map_blocks(search_block, len(rows), min(size, _MOST_WORK // max(len(self.entries), 256)))
        return indices.reshape(pixels.shape[:-1])

    def _bound(
        self, remap: Callable[..., None], channels: int, listed: bool
    ) -> Callable[..., None]:
        """A kernel that has been given the calling thread's matcher and queue."""
        if (key := (remap, channels, listed, get_ident())) not in self._searches:
            matcher = self.matcher(channels, listed)
            self._searches[key] = bind(remap, Fixed(channels), matcher, _queue())
        return self._searches[key]


def _queue() -> Queue:
    """The calling thread's queue, which stays in its core's cache from block to block."""
    if not hasattr(_thread, "queue"):
        _thread.queue = Queue.empty()
    return _thread.queue


@kernel
def _remap(
    channels: int,
    matcher: Matcher,
    queue: Queue,
    scale: np.float32,
    pixels: np.ndarray,
    indices: np.ndarray,
) -> None:
    for start in range(0, len(pixels), QUEUE):
        run, out = pixels[start : start + QUEUE], indices[start : start + QUEUE]
        unpack_with_alpha(run, channels, scale, queue.colors)
        match_queue(matcher, queue, len(run))
        for pixel in range(len(run)):
            out[pixel] = queue.labels[pixel]
