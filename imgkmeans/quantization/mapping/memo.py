"""Remembering the labels of 8-bit colours, since most pixels repeat an earlier colour.

A colour times an odd number is its code, from which it can be had back. The code's high bits pick a
slot. Its low bits, a flag and the label make up one word, so threads share a memo without locks.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.quantization.mapping.matching import Matcher
from imgkmeans.quantization.mapping.queue import QUEUE, Queue, match_queue
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

# Bits of a slot's number, by the pixels after which such a memo is worth clearing: 512 kB stay in a
# core's own cache, 8 MB hold a large photo's colours, and 32 MB those of a film.
_BITS = {0: 17, 1_500_000: 21, 30_000_000: 23}
_STRIDE = 1.381966  # slots between neighbouring reds: they share cache lines, and the rest scatter
_RUN = 4 * TILE  # pixels looked up at a time


class Memo(NamedTuple):
    """The slots, and the numbers that make and undo a code."""

    words: np.ndarray
    shift: int
    encoder: int
    decoder: int

    @classmethod
    def suited(cls, pixels: int, known: "Memo | None") -> "Memo":
        """The memo for a job of so many pixels in all: the known one, or a larger, blank one."""
        bits = max(bits for least, bits in _BITS.items() if pixels >= least)
        if known and len(known.words) >= 1 << bits:
            return known
        encoder = int(_STRIDE * 2 ** (32 - bits)) | 1
        return cls(np.zeros(1 << bits, np.uint32), 32 - bits, encoder, pow(encoder, -1, 1 << 32))


@kernel
def recall(
    pixels: np.ndarray,
    channels: int,
    memo: Memo,
    matcher: Matcher,
    queue: Queue,
    indices: np.ndarray,
) -> None:
    """Label (n, channels) pixels from the memo, searching for and adding what it lacks."""
    waiting = np.uint64(0)
    places, codes = queue.notes[0], queue.notes[1]
    fresh, words = queue.order, queue.labels  # idle between searches
    for start in range(0, len(pixels), _RUN):
        run, out = pixels[start : start + _RUN], indices[start : start + _RUN]
        _encode(run, channels, memo.encoder, fresh)
        for pixel in range(len(run)):
            words[pixel] = memo.words[np.uint32(fresh[pixel] >> memo.shift)]
        for pixel in range(len(run)):
            out[pixel] = words[pixel] & 0xFFFF
        for tile in range(0, len(run), TILE):
            missed = 0
            for at in range(tile, tile + TILE, WIDTH):
                unknown = lanes.load(words, at) >> 16 != _tag(lanes.load(fresh, at))
                missed |= lanes.bits(unknown & (lanes.numbers() < len(run) - at)) << at - tile
            while missed:
                lane = np.uint64(tile + lanes.lowest_bit(missed))
                places[waiting], codes[waiting] = np.uint64(start) + lane, fresh[lane]
                waiting += np.uint64(1)
                missed &= missed - 1
        # While little is known, a long wait would mostly gather repeats.
        if waiting > min(QUEUE - _RUN, start // 2) or start + _RUN >= len(pixels):
            _resolve(memo, matcher, queue, np.int64(waiting), indices)  # type: ignore[arg-type]
            waiting = np.uint64(0)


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
def _resolve(memo: Memo, matcher: Matcher, queue: Queue, count: int, indices: np.ndarray) -> None:
    places, codes = queue.notes[0], queue.notes[1]
    for at in range(0, count, WIDTH):
        packed = lanes.load(codes, at) * memo.decoder
        for channel in range(4):
            value = lanes.convert(packed >> 8 * channel & 0xFF, np.float32)
            lanes.store(queue.colors[channel], at, value * (1 / 255))
    match_queue(matcher, queue, count)
    for slot in range(count):
        indices[places[slot]] = label = queue.labels[slot]
        memo.words[np.uint32(codes[slot] >> memo.shift)] = _tag(codes[slot]) << 16 | label
