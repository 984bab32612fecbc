"""JPEG. What follows the first image goes: further images, gain maps and a motion photo's film."""

import struct

from imgkmeans.io.decoders.jpeg import _END_MARKER, _EXIF, _SCAN, _segments
from imgkmeans.io.stripping.exif import essential_exif

_JFIF, _ICC, _ADOBE = 0xE0, 0xE2, 0xEE
_EXIF_PREFIX = b"Exif\0\0"


def strip(data: bytes) -> bytes:
    """Return the tables and scans as they are, with the notes on colour and orientation."""
    parts, scan_start, has_exif = [data[:2]], None, False
    for marker, start, end in _segments(data):
        if scan_start:
            parts.append(data[scan_start:start])
        scan_start = end if marker == _SCAN else None
        body = data[start + 4 : end]
        if marker < _JFIF or (marker == _ICC and body.startswith(b"ICC_PROFILE\0")):
            parts.append(data[start:end])
        elif marker == _JFIF and body.startswith(b"JFIF\0"):
            parts.append(_segment(marker, body[:12] + bytes(2)))  # a thumbnail of 0 x 0
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            parts.append(_segment(marker, body[:12]))
        elif marker == _EXIF and body.startswith(_EXIF_PREFIX) and not has_exif:
            has_exif = True
            if exif := essential_exif(body):
                parts.append(_segment(marker, _EXIF_PREFIX + exif))
    if scan_start:
        parts.append(data[scan_start : data.index(_END_MARKER, scan_start)])
    return b"".join([*parts, _END_MARKER])


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body
