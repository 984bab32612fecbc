"""PNG's container, for its decoder and its encoder."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any

from imagecodecs import deflate_crc32

SIGNATURE = b"\x89PNG\r\n\x1a\n"
METERS_PER_INCH = 0.0254

PIXELS = frozenset([b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT"])
_COLOR_SPACE = b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"mDCv", b"cLLi"
_GEOMETRY = b"pHYs", b"oFFs", b"sCAL", b"sTER", b"orNT"
_NINE_PATCH = b"npTc", b"npLb", b"npOl"
APPEARANCE = frozenset([*_COLOR_SPACE, *_GEOMETRY, *_NINE_PATCH])
GAIN_MAP = frozenset([b"gmAP", b"gdAT"])


def chunk(kind: bytes, body: Any) -> bytes:
    """Return a chunk of any buffer, with its length and checksum."""
    checksum = deflate_crc32(body, deflate_crc32(kind))
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)])


def join(chunks: Iterable[tuple[bytes, Any]]) -> bytes:
    """Return the file that has these kinds and bodies, and the closing chunk."""
    return b"".join([SIGNATURE, *(chunk(kind, body) for kind, body in chunks), chunk(b"IEND", b"")])


def trailer(data: bytes) -> bytes:
    """Return whatever follows the closing chunk."""
    return data[len(SIGNATURE) + sum(len(body) + 12 for _, body in read_chunks(data)) + 12 :]


def is_critical(kind: bytes) -> bool:
    """Whether a file cannot be read without understanding this kind of chunk."""
    return kind[:1].isupper()


def read_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's kind and body."""
    view, position = memoryview(data), len(SIGNATURE)
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        if kind == b"IEND":
            return
        if position + length + 12 > len(data):
            raise ValueError("it is cut short")
        yield kind, view[position + 8 : position + 8 + length]
        position += length + 12
