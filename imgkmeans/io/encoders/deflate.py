"""zlib streams through libdeflate."""

import imagecodecs
from numpy.typing import NDArray

# Level 7 matches zlib's best on photos at a tenth of its time.
LEVEL = 7
# Long runs reward a deeper search, and neither of these levels always wins on them.
THOROUGH_LEVELS = (9, 10)
# Data that shrinks this many times is flat artwork.
FLAT_RATIO = 8
# The deeper search takes about 30 ms per megabyte.
THOROUGH_BYTES = 5_000_000


def deflate(data: NDArray, thorough: bool) -> bytes:
    """Compress bytes; if ``thorough``, spend more time where that pays."""
    stream = bytes(imagecodecs.deflate_encode(data, LEVEL))
    if thorough and len(stream) * FLAT_RATIO < data.size <= THOROUGH_BYTES:
        attempts = (bytes(imagecodecs.deflate_encode(data, level)) for level in THOROUGH_LEVELS)
        return min(stream, *attempts, key=len)
    return stream
