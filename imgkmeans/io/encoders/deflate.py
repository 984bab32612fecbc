"""zlib streams through libdeflate, on all threads."""

from typing import Any

import imagecodecs
from numpy.typing import NDArray

from imgkmeans.runtime import map_blocks, map_tasks

# On photos, each level above QUICK takes a quarter longer to save 0.5% at most. Long runs reward
# the deeper searches, of which neither always wins.
QUICK, DEEP, OPTIMAL = 5, 9, 10
# Data that shrinks this many times is flat artwork.
FLAT_RATIO = 8
# The optimal search takes about 30 ms per megabyte of flat artwork.
OPTIMAL_BYTES = 5 << 20
# Each piece forgets the one before, which costs a few hundred bytes; short data stays whole.
PIECE, WHOLE = 1 << 20, 3 << 20
_ZLIB_HEADER = b"\x78\xda"


def deflate(rows: NDArray, level: int = QUICK, thorough: bool = False) -> bytes:
    """Compress C-contiguous uint8; if ``thorough``, spend more time on it where that pays."""
    data = rows.ravel().data
    stream = _in_pieces(data, level)
    if thorough and len(stream) * FLAT_RATIO < len(data):
        levels = [DEEP] * (level < DEEP) + [OPTIMAL] * (len(data) <= OPTIMAL_BYTES)
        stream = min([stream, *map_tasks(lambda level: _in_pieces(data, level), levels)], key=len)
    return stream


def _in_pieces(data: Any, level: int) -> bytes:
    if len(data) <= WHOLE:
        return bytes(imagecodecs.deflate_encode(data, level))
    from imgkmeans.io.encoders.splice import open_ended

    def compress(piece: slice) -> bytes:
        stream = bytes(imagecodecs.deflate_encode(data[piece], level, raw=True))
        return open_ended(stream) if piece.stop < len(data) else stream

    checksum = imagecodecs.deflate_adler32(data).to_bytes(4)
    return b"".join([_ZLIB_HEADER, *map_blocks(compress, len(data), PIECE), checksum])
