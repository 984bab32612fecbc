"""BMP, through Pillow."""

from typing import IO

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.codec import Request
from imgkmeans.io.formats import pillow
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source

_MAX_DPI = 54_000_000  # the header holds pixels per metre in 31 bits


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a BMP file."""
    return pillow.decode(stream, request)


def encode(frames: NDArray[np.uint8], metadata: Metadata) -> bytes:
    """Encode one grey or RGB frame."""
    return pillow.encode(pillow.to_images(frames), "bmp", metadata, _MAX_DPI)


def encode_indexed(
    indices: NDArray[np.uint8], rgba: NDArray[np.uint8], metadata: Metadata
) -> bytes:
    """Encode one frame of indices into opaque entries."""
    [image] = pillow.to_images(indices[..., None])
    image.putpalette(rgba[:, :3].tobytes())
    return pillow.encode([image], "bmp", metadata, _MAX_DPI)


def strip(data: bytes) -> bytes:
    """Return the file as it is, since the format has no metadata."""
    return data
