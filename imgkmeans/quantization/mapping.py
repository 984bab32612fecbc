"""Mapping every pixel of an image to its exactly nearest entry."""

from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.forks import cached_property
from imgkmeans.imaging.color import ColorSpace
from imgkmeans.imaging.depth import full_scale
from imgkmeans.imaging.labels import paint
from imgkmeans.quantization.keys import look_up
from imgkmeans.quantization.matching import QUEUE, Matcher, Queue, match_queue, unpack_with_alpha
from imgkmeans.runtime import Fixed, inline, kernel, lanes, map_blocks, thread_count
from imgkmeans.runtime.lanes import WIDTH, Lanes

_LEAST_BLOCK = 1 << 16  # pixels in a thread's task
_MOST_WORK = 1 << 27  # pixels times entries in one
# Pixels times entries squared. Few pixels seldom repeat, and few entries are quick to search.
_WORTH_CACHING = 200_000_000
_WORTH_LISTING = 1_500_000  # pixels; fewer are quicker to sort than their cells are to list

# Bits of a slot's number, by the pixel count from which that size pays: 512 kB stay in a core's
# own cache, 8 MB hold a large photo's colours, and 32 MB those of a film.
_BITS = {0: 17, 1_500_000: 21, 30_000_000: 23}
_STRIDE = 1.381966  # slots between neighbouring reds: they share cache lines, and the rest scatter
_RUN = 4 * TILE  # pixels looked up at a time


class Mapper:
    """Maps images to (k, 4) entries, keeping what it has worked out for the next image."""

    def __init__(self, entries: np.ndarray, space: ColorSpace) -> None:
        self.entries, self.space = entries, space
        self.index_type = np.uint8 if len(entries) <= 256 else np.uint16
        self._matchers: dict[bool, Matcher] = {}
        self._copies: dict[tuple[bool, bool, int], Matcher] = {}  # each thread keeps its own
        self._caches: dict[int, ColorCache] = {}
        self._seen = 0
        self._gray_tables: dict[np.dtype, np.ndarray] = {}
        self.mixings: dict[bool, Any] = {}  # what dithering has worked out, by `linear_light`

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
        cache = None
        self._seen += len(rows)
        if rows.dtype == np.uint8 and self._seen * len(self.entries) ** 2 >= _WORTH_CACHING:
            cache = self._caches[channels] = ColorCache.suited(
                self._seen, self._caches.get(channels)
            )

        def search_block(block: slice) -> None:
            scratch = self.matcher(channels, self._seen >= _WORTH_LISTING), Queue.empty()
            if cache:
                _remap_cached(rows[block], channels, cache, *scratch, indices[block])
            else:
                _remap(rows[block], channels, scale, *scratch, indices[block])

        share = len(rows) // (2 * thread_count()) + 1
        size = min(max(share, _LEAST_BLOCK), _MOST_WORK // max(len(self.entries), 256))
        map_blocks(search_block, len(rows), size)
        return indices.reshape(pixels.shape[:-1])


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


class ColorCache(NamedTuple):
    """The labels of 8-bit colours seen so far, since most pixels repeat an earlier colour.

    A colour times `encoder`, an odd number, is its code, and the code times `decoder` is the colour
    again. The code's high bits pick a slot. Its low bits, a flag and the label make up one word, so
    threads share a cache without locks.
    """

    words: np.ndarray
    shift: int
    encoder: int
    decoder: int

    @classmethod
    def suited(cls, pixels: int, known: "ColorCache | None") -> "ColorCache":
        """The cache for a job of so many pixels in all: the known one, or a larger, blank one."""
        bits = max(bits for least, bits in _BITS.items() if pixels >= least)
        if known and len(known.words) >= 1 << bits:
            return known
        encoder = int(_STRIDE * 2 ** (32 - bits)) | 1
        return cls(np.zeros(1 << bits, np.uint32), 32 - bits, encoder, pow(encoder, -1, 1 << 32))


@kernel
def _remap_cached(
    pixels: np.ndarray,
    channels: int,
    cache: ColorCache,
    matcher: Matcher,
    queue: Queue,
    indices: np.ndarray,
) -> None:
    """Label (n, channels) pixels from the cache, searching for and adding what it lacks."""
    pending = np.uint64(0)
    places, codes = queue.extra[0], queue.extra[1]
    run_codes, words = queue.order, queue.labels  # free as scratch between searches
    for start in range(0, len(pixels), _RUN):
        run, out = pixels[start : start + _RUN], indices[start : start + _RUN]
        _encode(run, channels, cache.encoder, run_codes)
        for pixel in range(len(run)):
            words[pixel] = cache.words[np.uint32(run_codes[pixel] >> cache.shift)]
        for pixel in range(len(run)):
            out[pixel] = words[pixel] & 0xFFFF
        for tile in range(0, len(run), TILE):
            missed = 0
            for at in range(tile, tile + TILE, WIDTH):
                unknown = lanes.load(words, at) >> 16 != _tag(lanes.load(run_codes, at))
                missed |= lanes.bits(unknown & (lanes.numbers() < len(run) - at)) << at - tile
            while missed:
                lane = np.uint64(tile + lanes.lowest_bit(missed))
                places[pending], codes[pending] = np.uint64(start) + lane, run_codes[lane]
                pending += np.uint64(1)
                missed &= missed - 1
        # Search early while the cache is cold, or the queue would fill with repeats.
        if pending > min(QUEUE - _RUN, start // 2) or start + _RUN >= len(pixels):
            _resolve(cache, matcher, queue, np.int64(pending), indices)  # type: ignore[arg-type]
            pending = np.uint64(0)


@inline
def _encode(pixels: np.ndarray, channels: int, encoder: int, codes: np.ndarray) -> None:
    values, step = pixels.flat, 1 if channels >= 3 else 0
    for pixel in range(len(pixels)):
        first = pixel * channels
        red, green, blue = values[first], values[first + step], values[first + 2 * step]
        packed = np.uint32(red | green << 8 | blue << 16)
        if channels % 2 == 0:
            alpha = values[first + channels - 1]
            packed = np.uint32(packed | alpha << 24) if alpha else np.uint32(0)
        codes[pixel] = packed * np.uint32(encoder)


@inline
def _tag(codes: Lanes) -> Lanes:
    return codes & 0x7FFF | 0x8000


@inline
def _resolve(
    cache: ColorCache, matcher: Matcher, queue: Queue, count: int, indices: np.ndarray
) -> None:
    places, codes = queue.extra[0], queue.extra[1]
    for at in range(0, count, WIDTH):
        packed = lanes.load(codes, at) * cache.decoder
        for channel in range(4):
            value = lanes.convert(packed >> 8 * channel & 0xFF, np.float32)
            lanes.store(queue.colors[channel], at, value * (1 / 255))
    match_queue(matcher, queue, count)
    for slot in range(count):
        indices[places[slot]] = label = queue.labels[slot]
        cache.words[np.uint32(codes[slot] >> cache.shift)] = _tag(codes[slot]) << 16 | label
