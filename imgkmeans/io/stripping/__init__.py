"""Copying an image file without its metadata, and without decoding it.

A position can hide in many places, so each format's ``strip(data) -> bytes`` takes over only what
it knows the picture to need. It raises ValueError for a file whose parts it cannot tell apart.
"""

import struct
from importlib import import_module
from io import BytesIO

from imgkmeans.io.decoders import sniff

_MODULES = {
    "png": "png",
    "jpeg": "jpeg",
    "webp": "webp",
    "gif": "gif",
    "tiff": "tiff",
    "avif": "heif",
    "heic": "heif",
}
_WITHOUT_METADATA = "bmp", "npy"


def stripped(data: bytes) -> bytes | None:
    """Return the file with the same pixels, turn and colour space; None if that is not sure."""
    format = sniff(BytesIO(data))
    if format in _WITHOUT_METADATA or (format == "pnm" and _has_no_comment(data)):
        return data
    if format not in _MODULES:
        return None
    try:
        return import_module(f"{__name__}.{_MODULES[format]}").strip(data)
    except (ValueError, LookupError, struct.error):
        return None


def _has_no_comment(pnm: bytes) -> bool:
    """Comments stand among the four words of the header, or anywhere if the pixels are text."""
    is_text = pnm[1:2] in b"123"
    return b"#" not in (pnm if is_text else b"".join(pnm.split(maxsplit=4)[:4]))
