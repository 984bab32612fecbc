"""Remembering the labels of 8-bit colours, since most pixels repeat an earlier colour.

A colour's scrambled bits pick a slot. The bits left over, a flag and the label make up one word,
so threads can share a memo without locks.
"""

import numpy as np

from imgkmeans.core.points import TILE
from imgkmeans.output.matching import Matcher
from imgkmeans.output.queue import QUEUE, Queue, match_queue
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_SLOT_BITS = 17  # 512 kB, to stay within a core's own cache
_SCRAMBLE = 0x9E3779B1
_UNSCRAMBLE = pow(_SCRAMBLE, -1, 1 << 32)
_RUN = 4 * TILE  # pixels looked up at a time


def blank() -> np.ndarray:
    """A memo that knows nothing."""
    return np.zeros(1 << _SLOT_BITS, np.uint32)


@kernel
def remap(
    pixels: np.ndarray,
    channels: int,
    memo: np.ndarray,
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
        _encode(run, channels, fresh)
        for pixel in range(len(run)):
            words[pixel] = memo[np.uint32(fresh[pixel] >> 32 - _SLOT_BITS)]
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
            _resolve(memo, matcher, queue, np.int64(waiting), indices)
            waiting = np.uint64(0)


@inline
def _encode(pixels: np.ndarray, channels: int, codes: np.ndarray) -> None:
    values, step = pixels.flat, 1 if channels >= 3 else 0
    for pixel in range(len(pixels)):
        first = pixel * channels
        packed = values[first] | values[first + step] << 8 | values[first + 2 * step] << 16
        if channels % 2 == 0:
            alpha = values[first + channels - 1]
            packed = packed | alpha << 24 if alpha else 0
        codes[pixel] = packed * _SCRAMBLE


@inline
def _tag(codes: Lanes) -> Lanes:
    return codes & 0x7FFF | 0x8000


@inline
def _resolve(
    memo: np.ndarray, matcher: Matcher, queue: Queue, count: int, indices: np.ndarray
) -> None:
    places, codes = queue.notes[0], queue.notes[1]
    for at in range(0, count, WIDTH):
        packed = lanes.load(codes, at) * _UNSCRAMBLE
        for channel in range(4):
            value = lanes.convert(packed >> 8 * channel & 0xFF, np.float32)
            lanes.store(queue.colors[channel], at, value * (1 / 255))
    match_queue(matcher, queue, count)
    for slot in range(count):
        indices[places[slot]] = label = queue.labels[slot]
        memo[np.uint32(codes[slot] >> 32 - _SLOT_BITS)] = _tag(codes[slot]) << 16 | label
