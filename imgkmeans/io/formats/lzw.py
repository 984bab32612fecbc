"""GIF's LZW compression. Unlike Pillow's, it follows a plan and has short codes for few colours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.formats.plans import NEW_DICTIONARY, NEW_STRING
from imgkmeans.runtime import inline, kernel

CODE_BITS = 12  # at most
CODES = 1 << CODE_BITS
_SLOT_BITS = 14
_SPREAD = 0x9E3779B1
_BLOCK = 255  # bytes
_NO_PLAN = np.empty(0, np.uint8)


def symbol_bits(symbols: int) -> int:
    """The bits that GIF gives a symbol if there are so many."""
    return max((symbols - 1).bit_length(), 2)


def compress(symbols: NDArray[np.uint8], plan: NDArray[np.uint8] | None = None) -> bytes:
    """An image's data: the size of a symbol, and the codes in blocks.

    Without a plan, each string is the longest known. A full dictionary is cleared whatever the plan
    says: GIF allows going on with it, but some decoders refuse that.
    """
    bits = symbol_bits(int(symbols.max()) + 1)
    flags = _NO_PLAN if plan is None else plan.ravel()
    # Three bytes a pixel would hold even a clear code before each pixel.
    out, table = np.empty(3 * symbols.size + 16, np.uint8), np.zeros(1 << _SLOT_BITS, np.uint32)
    size = _compress(symbols.ravel(), flags, bits, table, out)
    whole, rest = divmod(size, _BLOCK)
    blocks = np.insert(out[: size - rest].reshape(whole, _BLOCK), 0, _BLOCK, axis=1)
    last = bytes([rest]) + out[size - rest : size].tobytes() if rest else b""
    return b"".join([bytes([bits]), blocks.tobytes(), last, b"\0"])


@kernel
def _compress(
    symbols: np.ndarray, plan: np.ndarray, bits: int, table: np.ndarray, out: np.ndarray
) -> int:
    """Each slot of the hash table packs a string's code, a next symbol, and the code of both."""
    clear = 1 << bits
    free, width = clear + 2, bits + 1
    writer = _put((0, 0, 0), clear, width, out)
    string = np.int64(symbols[0])
    for at in range(1, len(symbols)):
        flags = plan[at] if len(plan) else 0
        key = string << 8 | symbols[at]
        slot = (key * _SPREAD & 0xFFFFFFFF) >> 32 - _SLOT_BITS
        while table[slot] and table[slot] >> CODE_BITS != key:
            slot = slot + 1 & (1 << _SLOT_BITS) - 1
        if table[slot] and not flags & NEW_STRING:
            string = np.int64(table[slot] & CODES - 1)
            continue
        writer = _put(writer, string, width, out)
        string, is_full = np.int64(symbols[at]), free == CODES
        if not is_full:
            if not table[slot]:
                table[slot] = key << CODE_BITS | free
            width += free == 1 << width
            free += 1
        if flags & NEW_DICTIONARY or is_full:
            writer = _put(writer, clear, width, out)
            free, width, table[:] = clear + 2, bits + 1, 0
    writer = _put(writer, string, width, out)
    writer = _put(writer, clear + 1, width + (free == 1 << width < CODES), out)
    return _put(writer, 0, 7, out)[0]


@inline
def _put(writer: tuple[int, ...], code: Any, width: int, out: np.ndarray) -> tuple[int, ...]:
    """Append a code. A writer holds the count of bytes written, the pending bits, and theirs."""
    size, waiting, count = writer
    waiting, count = waiting | code << count, count + width
    out[size], out[size + 1] = waiting & 0xFF, waiting >> 8 & 0xFF
    return size + (count >> 3), waiting >> (count & ~7), count & 7
