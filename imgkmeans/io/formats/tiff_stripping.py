"""Copying a TIFF without its metadata. A GeoTIFF keeps its map coordinates, as in every output."""

import json
import re
import struct
from collections.abc import Iterator
from io import BytesIO

from tifffile import COMPRESSION, TIFF, TiffFile, TiffPage, TiffTag

from imgkmeans.io.codec import as_decoding_errors
from imgkmeans.io.formats.tiff_pages import GEO_TAGS

Part = tuple[int, bytes]  # its offset in the file, and its bytes

# The tags that a copy keeps.
_DESCRIPTION = 270
_STORAGE = {254, 255, 256, 257, 258, 259, 266, 273, 277, 278, 279, 284, 292, 293, 317, 347}
_TILES = {322, 323, 324, 325, 32997, 32998, 50674}
_COLOR = {262, 280, 281, 301, 318, 319, 320, 332, 338, 339, 340, 341, 529, 530, 531, 532, 34675}
_GEOMETRY = {274, 282, 283, 296, 297}
_GEOREFERENCING = {*GEO_TAGS, TIFF.TAGS["GDAL_NODATA"]}
_NEEDED = _STORAGE | _TILES | _COLOR | _GEOMETRY | _GEOREFERENCING
_IMAGEJ_LAYOUT = re.compile(
    r"(ImageJ|images|channels|slices|frames|hyperstack|mode|z?unit|spacing|finterval|min|max)="
)


def strip(data: bytes) -> bytes:
    """Return each page's pixels, with the tags that it takes to read them.

    They stay at their old offsets, which thus remain valid, with zeros between them.
    """
    with as_decoding_errors("the file", "TIFF"), TiffFile(BytesIO(data)) as file:
        if any(series.is_truncated for series in file.series):
            raise ValueError("some pixels belong to no page")
        if file.is_ome:
            raise ValueError("its axes are stated among its other metadata")
        parts = [_part(data, 0, 16 if file.is_bigtiff else 8)]
        pages = [page.aspage() for page in file.pages]
        for page, following in zip(pages, [*(page.offset for page in pages[1:]), 0], strict=True):
            parts += _page_parts(data, page, following)
    copy = bytearray(max(start + len(part) for start, part in parts))
    for start, part in parts:
        copy[start : start + len(part)] = part
    return bytes(copy)


def _part(data: bytes, start: int, length: int) -> Part:
    if start + length > len(data):
        raise ValueError("it is cut short")
    return start, data[start : start + length]


def _axes_description(page: TiffPage, tag: TiffTag) -> bytes:
    """The part of an ImageJ or tifffile description that states the axes; empty for other tags."""
    if tag.code != _DESCRIPTION:
        return b""
    if tag.value == page.imagej_description:
        return "\n".join(filter(_IMAGEJ_LAYOUT.match, tag.value.splitlines())).encode()
    if tag.value == page.shaped_description:
        stated = json.loads(tag.value)
        return json.dumps({key: stated[key] for key in ("shape", "axes") if key in stated}).encode()
    return b""


def _page_parts(data: bytes, page: TiffPage, following: int) -> Iterator[Part]:
    if page.compression == COMPRESSION.OJPEG:
        raise ValueError("it wraps a whole JPEG file")
    tags = [tag for tag in page.tags if tag.code in _NEEDED or _axes_description(page, tag)]
    tags.sort(key=lambda tag: tag.offset)
    sizes = page.parent.tiff
    for tag in tags:
        if layout := _axes_description(page, tag):
            if len(layout) >= tag.count:
                raise ValueError("its description does not fit")
            yield (tag.valueoffset, layout.ljust(tag.count - 1) + b"\0")
        elif tag.valuebytecount > sizes.tagoffsetthreshold:
            yield _part(data, tag.valueoffset, tag.valuebytecount)
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        yield _part(data, start, length)
    entries = b"".join(data[tag.offset : tag.offset + sizes.tagsize] for tag in tags)
    count = struct.pack(sizes.tagnoformat, len(tags))
    yield (page.offset, count + entries + struct.pack(sizes.offsetformat, following))
