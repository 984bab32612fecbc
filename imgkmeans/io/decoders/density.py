"""Headers that promise far more than their file can hold."""

from os import SEEK_END
from typing import IO

_CHEAP_PIXELS = 1 << 24  # so many cost little, even if decoding then fails
# The most pixels (for PNG, their bytes) in a byte. PNG's and GIF's follow from their coding. The
# others can leave areas blank at almost no cost, so theirs are far beyond any picture's.
_DENSEST = {"png": 1032, "gif": 4096, "bmp": 256, "jpeg": 512, "avif": 32768}


def check_density(stream: IO[bytes], format: str, pixels: int) -> None:
    """Refuse a file that is too short for its pixels, before a decoder takes memory for them."""
    if pixels <= _CHEAP_PIXELS or format not in _DENSEST:
        return
    position = stream.tell()
    length = stream.seek(0, SEEK_END)
    stream.seek(position)
    if pixels - _CHEAP_PIXELS > length * _DENSEST[format]:
        raise ValueError("it has far too little data for its size")
