"""The labels of the 8-bit colours seen so far, since most pixels repeat an earlier colour."""

from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.quantization.matching.nearest import QUEUE, Batch, Matcher, Queue, match, match_queue
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

# The table has 2 ** bits slots, by how many pixels are mapped. 512 kB stay in a core's own cache,
# 8 MB hold a large photo's colours, and 32 MB those of a video.
_BITS = {0: 17, 1_500_000: 21, 30_000_000: 23}
# Slots from one red level to the next, so that similar colours share the processor's cache lines.
_STRIDE = 1.381966
_RUN = 4 * TILE  # pixels looked up at a time


class ColorCache(NamedTuple):
    """A direct-mapped table of labels.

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
def remap_cached(
    channels: int,
    matcher: Matcher,
    queue: Queue,
    cache: ColorCache,
    pixels: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Label (n, channels) pixels from the cache, searching for and adding what it lacks."""
    pending = np.uint64(0)
    places, codes = queue.extra[0], queue.extra[1]
    run_codes, words = queue.order, queue.labels  # free as scratch between searches
    for start in range(0, len(pixels), _RUN):
        run, out = pixels[start : start + _RUN], indices[start : start + _RUN]
        _encode(run, channels, cache.encoder, run_codes)
        _fetch(cache, run_codes, len(run), words)
        for pixel in range(len(run)):
            out[pixel] = words[pixel] & 0xFFFF
        for tile in range(0, len(run), TILE):
            missed = _misses(run_codes, words, tile, len(run))
            while missed:
                lane = np.uint64(tile + lanes.lowest_bit(missed))
                places[pending], codes[pending] = np.uint64(start) + lane, run_codes[lane]
                pending += np.uint64(1)
                missed &= missed - 1
        # Search early while the cache is cold, or the queue would fill with repeats.
        if pending > min(QUEUE - _RUN, start // 2) or start + _RUN >= len(pixels):
            count: Any = np.int64(pending)
            _decode(cache, codes, count, queue.colors)
            match_queue(matcher, queue, count)
            _remember(cache, codes, queue.labels, places[:count], indices)
            pending = np.uint64(0)


@inline
def match_cached(cache: ColorCache, matcher: Matcher, batch: Batch, scratch: np.ndarray) -> None:
    """Like `match` for a tile whose colours are whole 8-bit levels, with four rows of scratch."""
    codes, words, places, missed_codes = scratch[0], scratch[1], scratch[2], scratch[3]
    for at in range(0, TILE, WIDTH):
        packed = lanes.splat(np.int32(0))
        for channel in range(4):
            level = lanes.load(batch.colors[channel], at)
            packed |= lanes.convert(level, np.int32) << 8 * channel
        lanes.store(codes, at, packed * cache.encoder)
    _fetch(cache, codes, TILE, words)
    missed, count = _misses(codes, words, 0, TILE), 0
    if missed:
        while missed:
            lane = np.uint64(lanes.lowest_bit(missed))
            places[count], missed_codes[count] = lane, codes[lane]
            count += 1
            missed &= missed - 1
        _decode(cache, missed_codes, TILE, batch.colors)
        match(matcher, batch, count)
        _remember(cache, missed_codes, batch.labels, places[:count], words)
    for at in range(0, TILE, WIDTH):
        lanes.store(batch.labels, at, lanes.load(words, at) & 0xFFFF)


@inline
def _encode(pixels: np.ndarray, channels: int, encoder: int, codes: np.ndarray) -> None:
    values, step = pixels.flat, 1 if channels >= 3 else 0
    for pixel in range(len(pixels)):
        first = pixel * channels
        red, green, blue = values[first], values[first + step], values[first + 2 * step]
        alpha = values[first + channels - 1] if channels % 2 == 0 else 0xFF
        packed = np.uint32(red | green << 8 | blue << 16 | alpha << 24) if alpha else np.uint32(0)
        codes[pixel] = packed * np.uint32(encoder)


@inline
def _tag(codes: Lanes) -> Lanes:
    return codes & 0x7FFF | 0x8000


@inline
def _fetch(cache: ColorCache, codes: np.ndarray, count: int, words: np.ndarray) -> None:
    for pixel in range(count):
        words[pixel] = cache.words[np.uint32(codes[pixel] >> cache.shift)]


@inline
def _misses(codes: np.ndarray, words: np.ndarray, tile: int, count: int) -> int:
    """A bit for each of a tile's pixels, below `count`, whose word is another colour's."""
    missed = 0
    for at in range(0, TILE, WIDTH):
        unknown = lanes.load(words, tile + at) >> 16 != _tag(lanes.load(codes, tile + at))
        missed |= lanes.bits(unknown) << at
    return missed if count - tile >= TILE else missed & (1 << count - tile) - 1


@inline
def _decode(cache: ColorCache, codes: np.ndarray, count: int, colors: np.ndarray) -> None:
    for at in range(0, count, WIDTH):
        packed = lanes.reinterpret(lanes.load(codes, at) * cache.decoder, np.int32)
        for channel in range(4):
            value = lanes.convert(packed >> 8 * channel & 0xFF, np.float32)
            lanes.store(colors[channel], at, value * (1 / 255))


@inline
def _remember(
    cache: ColorCache, codes: np.ndarray, labels: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    for slot in range(len(places)):
        out[places[slot]] = labels[slot]
    for slot in range(len(places)):
        cache.words[np.uint32(codes[slot] >> cache.shift)] = _tag(codes[slot]) << 16 | labels[slot]
