"""GIF."""

_EXTENSION, _IMAGE, _TRAILER = b"!", b",", b";"
# How the extensions for a frame's timing, the loop count and a profile begin.
_NEEDED = b"!\xf9", b"!\xff\x0bNETSCAPE2.0", b"!\xff\x0bANIMEXTS1.0", b"!\xff\x0bICCRGBG1012"


def strip(data: bytes) -> bytes:
    """Return the frames, without comments, XMP and other programs' blocks."""
    start = 13 + _palette_size(data[10])
    parts = [data[:start]]
    while (kind := data[start : start + 1]) not in (_TRAILER, b""):
        if kind not in (_IMAGE, _EXTENSION):
            raise ValueError("a block is of no known kind")
        end = start + (11 + _palette_size(data[start + 9]) if kind == _IMAGE else 2)
        while data[end]:
            end += 1 + data[end]
        if kind == _IMAGE or data.startswith(_NEEDED, start):
            parts.append(data[start : end + 1])
        start = end + 1
    return b"".join([*parts, _TRAILER])


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
