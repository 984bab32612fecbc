"""HEIC and AVIF stills (ISO/IEC 23008-12). Their turn and colour space are not in their EXIF."""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from imgkmeans.io.stripping.sparse import SparseCopy

_STRUCTURE = b"hdlr", b"dinf", b"pitm", b"iloc", b"iinf", b"iref", b"iprp", b"grpl"
_IMAGES = b"av01", b"hvc1", b"grid", b"iovl", b"iden", b"tmap"
_METADATA = b"Exif", b"mime", b"uri "
_IGNORED = b"free"  # as the kind of a box or an item
_VERSION = 4  # bytes of version and flags, with which some boxes begin


class _Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int


def strip(data: bytes) -> bytes:
    """Return the images and the boxes that describe them; the rest is blanked or cut off."""
    copy, top = SparseCopy(data), list(_boxes(data, 0, len(data)))
    if any(box.kind == b"moov" for box in top):
        raise ValueError("a sequence has metadata in its tracks")
    meta = {box.kind: box for box in top}[b"meta"]
    inner = list(_boxes(data, meta.body + _VERSION, meta.end))
    last = max(box.start for box in top if box.kind in (b"meta", b"mdat"))
    for box in [*(box for box in top if box.start <= last), *inner]:
        copy.keep(box.start, box.end - box.start)
        if box.kind not in (b"ftyp", b"meta", *_STRUCTURE):
            copy.put(box.body, bytes(box.end - box.body))
            if box.kind not in (b"mdat", b"idat"):
                copy.put(box.start + 4, _IGNORED)
    parts = {box.kind: box for box in inner}
    images = set()
    for item, at in _items(data, parts[b"iinf"]):
        if data[at : at + 4] in _IMAGES:
            images.add(item)
        elif data[at : at + 4] in _METADATA:
            copy.put(at, _IGNORED)
        else:
            raise ValueError("an item is of no known kind")
    for item, start, length in _extents(data, parts):
        if item in images:
            copy.keep(start, length)
    return bytes(copy.data)


def _boxes(data: bytes, start: int, end: int) -> Iterator[_Box]:
    """Yield the boxes up to anything that is none, such as a phone's own trailer."""
    while start + 8 <= end:
        (size, kind), body = struct.unpack_from(">I4s", data, start), start + 8
        if size == 1:
            size, body = int.from_bytes(data[body : body + 8]), body + 8
        stop = start + size if size else end
        if not body <= stop <= end:
            return
        yield _Box(kind, start, body, stop)
        start = stop


def _items(data: bytes, listing: _Box) -> Iterator[tuple[int, int]]:
    """Yield each item's number, and where its kind is stated."""
    first = listing.body + _VERSION + (4 if data[listing.body] else 2)
    for entry in _boxes(data, first, listing.end):
        start, width = entry.body + _VERSION, {2: 2, 3: 4}[data[entry.body]]
        yield int.from_bytes(data[start : start + width]), start + width + 2


def _extents(data: bytes, parts: dict[bytes, _Box]) -> Iterator[tuple[int, int, int]]:
    """Yield the item, start and length of each run of an item's data."""
    stream = BytesIO(data[parts[b"iloc"].body : parts[b"iloc"].end])

    def number(size: int) -> int:
        if len(field := stream.read(size)) < size:
            raise ValueError("it is cut short")
        return int.from_bytes(field)

    version = number(_VERSION) >> 24
    offset_size, length_size = divmod(number(1), 16)
    base_size, index_size = divmod(number(1), 16)
    origins = {0: 0} | ({1: parts[b"idat"].body} if b"idat" in parts else {})
    width = 4 if version == 2 else 2
    for _ in range(number(width)):
        item, origin = number(width), origins[number(2 if version else 0) & 15]
        number(2)  # which file holds the data
        origin += number(base_size)
        for _ in range(number(2)):
            number(index_size if version else 0)
            start, length = origin + number(offset_size), number(length_size)
            if not length:
                raise ValueError("an item has no stated length")
            yield item, start, length
