"""One 64-bit key per colour, at any depth, and a hash table of keys."""

from typing import NamedTuple

import numpy as np

from imgkmeans.runtime import Fixed, inline, kernel, map_blocks

_CLEAR_KEY = 1  # the key of every fully transparent pixel, whatever colour it hides
_EMPTY = 0
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_OPAQUE = {"B": 0xFF, "H": 0xFFFF, "f": 0x3F800000, "d": 0x3FF0 << 48}  # 1.0 as bits
_BLOCK = 1 << 18


class Words(NamedTuple):
    """sRGB pixels as a flat run of unsigned integers; floats as their bits."""

    values: np.ndarray
    channels: int
    bits: int
    opaque: int

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Words":
        """View C-contiguous pixels ``(..., channels)``."""
        unsigned = np.dtype(f"u{pixels.itemsize}")
        opaque = _OPAQUE[pixels.dtype.char]
        values = pixels.reshape(-1).view(unsigned)
        return cls(values, Fixed(pixels.shape[-1]), Fixed(8 * pixels.itemsize), Fixed(opaque))


@inline
def rgba_at(words: Words, position: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    """A pixel's four words; grey is widened, and hidden colour is black."""
    first = np.uint64(position) * np.uint64(words.channels)
    step = np.uint64(words.channels >= 3)
    shown = np.uint64(words.opaque)
    if words.bits > 16:
        shown = (np.uint64(1) << np.uint64(words.bits - 1)) - np.uint64(1)  # -0.0 is 0.0
    alpha = np.uint64(words.opaque)
    if words.channels % 2 == 0:
        alpha = words.values[first + np.uint64(words.channels - 1)] & shown
        shown = shown if alpha else np.uint64(0)
    values = words.values
    red, green, blue = values[first], values[first + step], values[first + step + step]
    return red & shown, green & shown, blue & shown, alpha


@inline
def key_at(words: Words, position: int) -> np.uint64:
    """A pixel's key, never 0: its packed channels, or for floats a 63-bit hash of them."""
    red, green, blue, alpha = rgba_at(words, position)
    if words.bits <= 16:
        key = red | green << np.uint64(16) | blue << np.uint64(32) | alpha << np.uint64(48)
    else:
        key = _stir(_stir(_stir(_stir(red) + green) + blue) + alpha) | np.uint64(1 << 62)
    return key if alpha else np.uint64(_CLEAR_KEY)


@inline
def _stir(word: np.uint64) -> np.uint64:
    word = (word ^ word >> np.uint64(32)) * _SPREAD
    return (word ^ word >> np.uint64(29)) * _SPREAD


def keys_of(colors: np.ndarray) -> np.ndarray:
    """The keys of (n, channels) colours."""
    keys = np.empty(len(colors), np.uint64)
    _keys_of(Words.of(np.ascontiguousarray(colors)), keys)
    return keys


@kernel
def _keys_of(colors: Words, keys: np.ndarray) -> None:
    for position in range(len(keys)):
        keys[position] = key_at(colors, position)


def distinct(*groups: np.ndarray) -> np.ndarray:
    """The colours of several groups, each once, in the order given."""
    colors = np.concatenate(groups)
    if len(colors) < 2:
        return colors
    return colors[np.sort(np.unique(keys_of(colors), return_index=True)[1])]


def differing(frame: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where two pictures ``(..., channels)`` differ; all clear pixels are the same."""
    differs = np.logical_or.reduce(list(np.moveaxis(frame != other, -1, 0)))
    if frame.shape[-1] % 2 == 0:
        differs &= (frame[..., -1] > 0) | (other[..., -1] > 0)
    return differs


def empty_table(capacity: int) -> np.ndarray:
    """Slots for this many keys, at most half full."""
    return np.zeros(1 << (2 * capacity).bit_length(), np.uint64)


@inline
def first_slot(table: np.ndarray, key: np.uint64) -> np.uint64:
    """A key's hash, as a position in a table."""
    return (key * _SPREAD >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32)


@inline
def slot_of(table: np.ndarray, key: np.uint64) -> np.uint64:
    """Where a key is in a table, or the empty slot where it belongs."""
    last = np.uint64(len(table) - 1)
    slot = first_slot(table, key)
    while (table[slot] != key) & (table[slot] != _EMPTY):
        slot = (slot + np.uint64(1)) & last
    return slot


def look_up(pixels: np.ndarray, colors: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """Give each pixel that is one of the colours that colour's label; leave the rest of `out`."""
    table = empty_table(max(4 * len(colors), 2048))  # sparse, so that few pixels probe twice
    stored = np.empty(len(table), np.uint16)
    _fill(Words.of(colors), labels.astype(np.uint16), table, stored)
    words, flat = Words.of(pixels), out.reshape(-1)
    map_blocks(lambda at: _look_up(words, at.start, table, stored, flat[at]), len(flat), _BLOCK)


@kernel
def _fill(colors: Words, labels: np.ndarray, table: np.ndarray, stored: np.ndarray) -> None:
    for position in range(len(labels) - 1, -1, -1):  # so that the first of equal colours wins
        key = key_at(colors, position)
        slot = slot_of(table, key)
        table[slot], stored[slot] = key, labels[position]


@kernel
def _look_up(
    words: Words, start: int, table: np.ndarray, stored: np.ndarray, out: np.ndarray
) -> None:
    for pixel in range(len(out)):
        slot = slot_of(table, key_at(words, start + pixel))
        if table[slot] != _EMPTY:
            out[pixel] = stored[slot]
