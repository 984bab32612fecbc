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

from imgkmeans.io.formats import optimal_deflate
from imgkmeans.io.formats.optimal_deflate import (
    EMPTY_LENGTH,
    END_OF_BLOCK,
    FIXED_LENGTHS,
    LENGTH_ORDER,
    LONGEST_CODE,
)
from imgkmeans.runtime import inline, kernel, map_blocks

# libdeflate's levels. On photos, each level above QUICK takes a quarter longer to save 0.5% at
# most. That is worth it up to PACKED if several pixels share a byte.
_FASTEST, QUICK, PACKED, _DEEP, _NEAR_OPTIMAL, _UTMOST = 1, 5, 7, 9, 10, 12
# Data that shrinks this many times is flat artwork. There `optimal_deflate` saves 9% over any
# level up to _NEAR_OPTIMAL, and takes about 20 ms per megabyte. On photos, libdeflate is better.
FLAT_RATIO, _FLAT_RATIO_AT_FASTEST = 8, 4
# Data with this many runs for each compressed byte is a repeating pattern, as a filtered ramp is.
# There libdeflate's slowest level can still save up to 17%.
_PERIODIC_RUNS = 8
_MOST_OPTIMAL = 5 << 20  # bytes: longer data is spared a second, slow search
# A piece cannot refer back to the one before, which costs bytes, so short data stays whole.
PIECE, WHOLE = 1 << 20, 3 << 20
_TIGHT_PIECE = 3 << 16  # the near-optimal search is slow enough to share out sooner
_ZLIB_HEADER = b"\x78\xda"

_STORED, _FIXED = 0, 1  # types of block
_SHORT = 10  # bits: most codes are this short, and this much of a table stays in the fastest cache


def deflate(rows: NDArray, level: int = QUICK, thorough: bool = False) -> bytes:
    """Compress C-contiguous uint8 rows; if ``thorough``, spend more time where that pays."""
    stream = _in_pieces(rows, level)
    if not thorough or len(stream) * FLAT_RATIO >= rows.size:
        return stream
    deeper = _optimal(rows, stream) if rows.size <= _MOST_OPTIMAL else _in_pieces(rows, _DEEP)
    return min(stream, deeper, key=len)


def deflate_tightly(rows: NDArray) -> bytes:
    """Compress with the search that gives the fewest bytes for this kind of data."""
    stream = _in_pieces(rows, _FASTEST)
    if len(stream) * _FLAT_RATIO_AT_FASTEST >= rows.size:
        return _in_pieces(rows, _NEAR_OPTIMAL, -(-rows.size // max(rows.size // _TIGHT_PIECE, 1)))
    stream, runs = _optimal(rows, stream), np.count_nonzero(rows[:, 1:] != rows[:, :-1])
    if runs > _PERIODIC_RUNS * len(stream) and rows.size <= _MOST_OPTIMAL:
        return min(stream, _in_pieces(rows, _UTMOST), key=len)
    return stream


def _optimal(rows: NDArray, quick: bytes) -> bytes:
    return _joined([optimal_deflate.compress(rows, len(quick))], rows)


def _in_pieces(rows: NDArray, level: int, size: int | None = None) -> bytes:
    data: Any = rows.ravel().data
    if len(data) <= (size or WHOLE):
        return bytes(imagecodecs.deflate_encode(data, level))

    def compress(piece: slice) -> bytes:
        stream = bytes(imagecodecs.deflate_encode(data[piece], level, raw=True))
        return open_ended(stream) if piece.stop < len(data) else stream

    return _joined(map_blocks(compress, len(data), size or PIECE), rows)


def _joined(pieces: list[bytes], rows: NDArray) -> bytes:
    checksum = imagecodecs.deflate_adler32(rows.ravel().data).to_bytes(4)  # type: ignore[arg-type]
    return b"".join([_ZLIB_HEADER, *pieces, checksum])


# --- Splicing ---


def open_ended(stream: bytes) -> bytes:
    """Return a raw stream that libdeflate wrote, ending on a byte and ready for more blocks."""
    padded = np.frombuffer(stream + bytes(4), np.uint8).copy()
    tables = np.empty((2, 1 << LONGEST_CODE), np.uint16)
    lengths = np.empty_like(FIXED_LENGTHS)
    end = _unmark_last_block(padded, LENGTH_ORDER, FIXED_LENGTHS, lengths, tables)
    # An empty stored block: three zero bits, padding to a byte, and a length of zero.
    return padded[: (end + 3 + 7) // 8].tobytes() + EMPTY_LENGTH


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
        if length > LONGEST_CODE:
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
    for length in range(1, LONGEST_CODE + 1):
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
        if symbol == END_OF_BLOCK:
            return position
        if symbol > END_OF_BLOCK:
            position += (symbol - 261) >> 2 if 265 <= symbol < 285 else 0
            symbol, position = _next_symbol(stream, position, distances)
            position += max((symbol >> 1) - 1, 0)


@inline
def _next_symbol(stream: NDArray, position: int, table: NDArray) -> tuple[int, int]:
    bits = _peek(stream, position)
    entry = table[bits & (1 << _SHORT) - 1]
    if entry & 15 > _SHORT:
        entry = table[bits & (1 << LONGEST_CODE) - 1]
    return entry >> 4, position + (entry & 15)


@inline
def _peek(stream: NDArray, position: int) -> int:
    """The next 17 bits or more."""
    at = position >> 3
    return (stream[at] | stream[at + 1] << 8 | stream[at + 2] << 16) >> (position & 7)
