"""BMP, through Pillow."""

from imgkmeans.io.formats.pillow import decode

__all__ = ["decode", "strip"]


def strip(data: bytes) -> bytes:
    """Return the file as it is, since the format has no metadata."""
    return data
