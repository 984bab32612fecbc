"""zlib streams through libdeflate, on all threads.

libdeflate always ends a stream, so pieces that were compressed side by side cannot simply be
joined. Their last block must be unmarked and padded to a whole byte, and only walking through
the codes (RFC 1951) tells where that block starts and ends.

That splicing is what lets threads share the work. The indices of a 10-megapixel photo take 125 ms
as one stream. In pieces they take 90 ms on two cores, and come out 0.1% larger.
"""

from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel, map_blocks, map_tasks

# On photos, each level above QUICK takes a quarter longer to save 0.5% at most, which is worth it
# up to PACKED if several pixels share a byte. Long runs reward the deeper searches, of which
# neither always wins.
QUICK, PACKED, DEEP, OPTIMAL, UTMOST = 5, 7, 9, 10, 12
# Data that shrinks this many times is flat artwork.
FLAT_RATIO = 8
# The optimal search takes about 30 ms per megabyte of flat artwork.
OPTIMAL_BYTES = 5 << 20
# A piece cannot refer back to the one before, which costs bytes, so short data stays whole.
PIECE, WHOLE = 1 << 20, 3 << 20
# The optimal search is slow enough to share out sooner.
TIGHT_PIECE = 3 << 16
_ZLIB_HEADER = b"\x78\xda"

_STORED, _FIXED = 0, 1
_END_OF_BLOCK = 256
_LENGTH_ORDER = np.array([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_FIXED_LENGTHS = np.repeat([8, 9, 7, 8, 5], [144, 112, 24, 8, 32])
_LONGEST = 15
# Most codes are this short, and this much of a table stays in the fastest cache.
_SHORT = 10


def deflate(rows: NDArray, level: int = QUICK, thorough: bool = False) -> bytes:
    """Compress C-contiguous uint8; if ``thorough``, spend more time on it where that pays."""
    data = rows.ravel().data
    stream = _in_pieces(data, level)
    if not thorough:
        return stream
    return _deeper_if_flat(stream, data, [DEEP, OPTIMAL] if len(data) <= OPTIMAL_BYTES else [DEEP])


def deflate_tightly(rows: NDArray) -> bytes:
    """Compress with the optimal search, and flat artwork with the deepest ones too."""
    data = rows.ravel().data
    pieces = max(len(data) // TIGHT_PIECE, 1)
    stream = _in_pieces(data, OPTIMAL, -(-len(data) // pieces))
    return _deeper_if_flat(stream, data, [DEEP, UTMOST if len(data) <= OPTIMAL_BYTES else OPTIMAL])


def _deeper_if_flat(stream: bytes, data: Any, levels: list[int]) -> bytes:
    """The shortest of this stream and, if it shows the data to be flat, those of other levels."""
    if len(stream) * FLAT_RATIO >= len(data):
        return stream
    return min([stream, *map_tasks(lambda level: _in_pieces(data, level), levels)], key=len)


def _in_pieces(data: Any, level: int, size: int | None = None) -> bytes:
    if len(data) <= (size or WHOLE):
        return bytes(imagecodecs.deflate_encode(data, level))

    def compress(piece: slice) -> bytes:
        stream = bytes(imagecodecs.deflate_encode(data[piece], level, raw=True))
        return open_ended(stream) if piece.stop < len(data) else stream

    checksum = imagecodecs.deflate_adler32(data).to_bytes(4)
    return b"".join([_ZLIB_HEADER, *map_blocks(compress, len(data), size or PIECE), checksum])


# --- Splicing ---


def open_ended(stream: bytes) -> bytes:
    """Return a raw stream that libdeflate wrote, ending on a byte and ready for more blocks."""
    padded = np.frombuffer(stream + bytes(4), np.uint8).copy()
    tables = np.empty((2, 1 << _LONGEST), np.uint16)
    lengths = np.empty_like(_FIXED_LENGTHS)
    end = _unmark_last_block(padded, _LENGTH_ORDER, _FIXED_LENGTHS, lengths, tables)
    # An empty stored block: three zero bits, padding to a byte, and a length of zero.
    return padded[: (end + 3 + 7) // 8].tobytes() + b"\0\0\xff\xff"


@kernel
def _unmark_last_block(
    stream: NDArray, order: NDArray, fixed: NDArray, lengths: NDArray, tables: NDArray
) -> int:
    """Clear the last block's flag, and return the bit at which that block ends."""
    position = 0
    while True:
        start, header = position, _peek(stream, position)
        position += 3
        if header >> 1 & 3 == _STORED:
            position = (position + 7) // 8 * 8
            position += 32 + 8 * (_peek(stream, position) & 0xFFFF)
        else:
            stated, literals, distances = fixed, 288, 32
            if header >> 1 & 3 != _FIXED:
                stated = lengths
                literals, distances = 257 + (header >> 3 & 31), 1 + (header >> 8 & 31)
                position = _read_lengths(
                    stream, position + 10, order, lengths[: literals + distances], tables[0]
                )
            _fill_table(stated[:literals], tables[0])
            _fill_table(stated[literals : literals + distances], tables[1])
            position = _skip_codes(stream, position, tables[0], tables[1])
        if header & 1:
            stream[start >> 3] ^= 1 << (start & 7)
            return position


@inline
def _read_lengths(
    stream: NDArray, position: int, order: NDArray, lengths: NDArray, table: NDArray
) -> int:
    """Read a block's code lengths, which are themselves coded, and return where they end."""
    count = 4 + (_peek(stream, position) & 15)
    position += 4
    for rank in range(len(order)):
        lengths[order[rank]] = _peek(stream, position + 3 * rank) & 7 if rank < count else 0
    position += 3 * count
    _fill_table(lengths[: len(order)], table)
    filled = 0
    while filled < len(lengths):
        length, position = _next_symbol(stream, position, table)
        repeats = 1
        if length > _LONGEST:
            bits = 2 if length == 16 else 3 if length == 17 else 7
            repeats = (11 if length == 18 else 3) + (_peek(stream, position) & (1 << bits) - 1)
            length = lengths[filled - 1] if length == 16 else 0
            position += bits
        lengths[filled : filled + repeats] = length
        filled += repeats
    return position


@kernel
def _fill_table(lengths: NDArray, table: NDArray) -> None:
    """Map every run of bits to the symbol whose code it starts with, and that code's length."""
    code = 0
    for length in range(1, _LONGEST + 1):
        half = 1 << length - 1
        for index in range(half):  # shorter codes hold whatever bit comes next
            table[half + index] = table[index]
        for symbol in range(len(lengths)):
            if lengths[symbol] == length:
                mirrored = 0
                for bit in range(length):
                    mirrored = mirrored << 1 | code >> bit & 1
                table[mirrored] = symbol << 4 | length
                code += 1
        code <<= 1


@inline
def _skip_codes(stream: NDArray, position: int, literals: NDArray, distances: NDArray) -> int:
    """Return where a block's codes end."""
    while True:
        symbol, position = _next_symbol(stream, position, literals)
        if symbol == _END_OF_BLOCK:
            return position
        if symbol > _END_OF_BLOCK:
            position += (symbol - 261) >> 2 if 265 <= symbol < 285 else 0
            symbol, position = _next_symbol(stream, position, distances)
            position += max((symbol >> 1) - 1, 0)


@inline
def _next_symbol(stream: NDArray, position: int, table: NDArray) -> tuple[int, int]:
    bits = _peek(stream, position)
    entry = table[bits & (1 << _SHORT) - 1]
    if entry & 15 > _SHORT:
        entry = table[bits & (1 << _LONGEST) - 1]
    return entry >> 4, position + (entry & 15)


@inline
def _peek(stream: NDArray, position: int) -> int:
    """The next 17 bits or more."""
    at = position >> 3
    return (stream[at] | stream[at + 1] << 8 | stream[at + 2] << 16) >> (position & 7)
