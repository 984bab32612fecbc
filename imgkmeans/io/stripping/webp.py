"""WebP."""

import struct

from imgkmeans.io.decoders.webp import _chunks
from imgkmeans.io.stripping.exif import essential_exif

_NEEDED = b"VP8X", b"ICCP", b"ANIM", b"ANMF", b"ALPH", b"VP8 ", b"VP8L"
_HAS_EXIF, _HAS_XMP = 8, 4


def strip(data: bytes) -> bytes:
    """Return the chunks of the picture, its profile and its orientation."""
    found = list(_chunks(data))
    chunks = [(kind, bytearray(body)) for kind, body in found if kind in _NEEDED]
    if exif := essential_exif(dict(found).get(b"EXIF", b"")):
        chunks.append((b"EXIF", bytearray(exif)))
    kind, header = chunks[0]
    if kind == b"VP8X":
        header[0] = header[0] & ~(_HAS_EXIF | _HAS_XMP) | _HAS_EXIF * bool(exif)
    packed = b"".join(
        struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2) for kind, body in chunks
    )
    return struct.pack("<4sI4s", b"RIFF", len(packed) + 4, b"WEBP") + packed
