"""The image that a result was made from, whatever the caller then does with the array."""

import zlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.source import Source
from imgkmeans.runtime import map_blocks

# Bytes. A copy takes less time than a checksum and always answers, but doubles the memory.
MOST_COPIED = 128_000_000
_CHECKSUM_BLOCK = 1 << 22


class Snapshot:
    """Keeps a copy of borrowed pixels or, if they are too large for that, their checksum.

    Attributes
    ----------
    unchecked : Source
        For the shape, layout and metadata, which cannot change.
    """

    def __init__(self, source: Source) -> None:
        if source.borrowed and source.pixels.nbytes <= MOST_COPIED:
            source = replace(source, pixels=source.pixels.copy(), borrowed=False)
        self.unchecked = source
        self._checksums = _checksums(source.pixels) if source.borrowed else None

    def checked(self) -> Source:
        """Return the image as it was, or raise `InputError` if it is gone."""
        if self._checksums and _checksums(self.unchecked.pixels) != self._checksums:
            raise InputError(
                "The image's array has changed since this result was made, and arrays over "
                f"{MOST_COPIED // 10**6} MB are not copied; pass a copy, or use the result first."
            )
        return self.unchecked


def _checksums(pixels: NDArray) -> list[int]:
    data = pixels.reshape(-1).view(np.uint8).data
    return map_blocks(lambda at: zlib.crc32(data[at]), len(data), _CHECKSUM_BLOCK)
