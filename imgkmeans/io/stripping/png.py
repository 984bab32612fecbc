"""PNG and APNG."""

from imgkmeans.io.png_chunks import APPEARANCE, GAIN_MAP, PIXELS, is_critical, join, read_chunks
from imgkmeans.io.stripping.exif import essential_exif

_NEEDED = PIXELS | APPEARANCE | {b"bKGD", b"sBIT"}


def strip(data: bytes, keep_gain_map: bool = False) -> bytes:
    """Return the chunks that decide the look. A gain map is a file with metadata of its own."""
    needed = _NEEDED | GAIN_MAP if keep_gain_map else _NEEDED
    chunks: list[tuple[bytes, bytes | memoryview]] = []
    for kind, body in read_chunks(data):
        if kind in needed or is_critical(kind):
            chunks.append((kind, body))
        elif kind == b"eXIf" and (exif := essential_exif(body)):
            chunks.append((kind, exif))
    return join(chunks)
