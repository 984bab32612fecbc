"""PNG's container, for its decoder and its encoder."""

import struct
from collections.abc import Iterator
from typing import Any

from imagecodecs import deflate_crc32

SIGNATURE = b"\x89PNG\r\n\x1a\n"
METERS_PER_INCH = 0.0254


def chunk(kind: bytes, body: Any) -> bytes:
    """Return a chunk of any buffer, with its length and checksum."""
    checksum = deflate_crc32(body, deflate_crc32(kind))
    return b"".join([struct.pack(">I", len(body)), kind, body, struct.pack(">I", checksum)])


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
