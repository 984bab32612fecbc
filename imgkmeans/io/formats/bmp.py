"""BMP, through Pillow."""

from numpy.typing import NDArray

from imgkmeans.io.formats import pillow
from imgkmeans.io.metadata import Metadata

_MAX_DPI = 54_000_000  # the header holds pixels per metre in 31 bits

decode = pillow.decode
strip = bytes  # the format has no metadata


def encode(frames: NDArray, metadata: Metadata) -> bytes:
    """Encode one grey or RGB frame."""
    return pillow.save(frames, "bmp", metadata, _MAX_DPI)


def encode_indexed(indices: NDArray, rgba: NDArray, metadata: Metadata) -> bytes:
    """Encode one frame of indices into opaque entries."""
    return pillow.save(indices[..., None], "bmp", metadata, _MAX_DPI, palette=rgba[:, :3])
