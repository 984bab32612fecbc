"""TIFF. A GeoTIFF keeps its map coordinates, which are its data, as in every other output."""

import json
import re
import struct
from io import BytesIO

from tifffile import COMPRESSION, TiffFile, TiffPage, TiffTag

from imgkmeans.io.decoders.chatter import quietly
from imgkmeans.io.stripping.sparse import SparseCopy

_DESCRIPTION = 270
_STORAGE = {254, 255, 256, 257, 258, 259, 266, 273, 277, 278, 279, 284, 292, 293, 317, 347}
_TILES = {322, 323, 324, 325, 32997, 32998, 50674}
_COLOR = {262, 280, 281, 301, 318, 319, 320, 332, 338, 339, 340, 341, 529, 530, 531, 532, 34675}
_GEOMETRY = {274, 282, 283, 296, 297}
_MAPPING = {33550, 33922, 34264, 34735, 34736, 34737, 42113}
_NEEDED = _STORAGE | _TILES | _COLOR | _GEOMETRY | _MAPPING
_IMAGEJ_LAYOUT = re.compile(
    r"(ImageJ|images|channels|slices|frames|hyperstack|mode|z?unit|spacing|finterval|min|max)="
)


def strip(data: bytes) -> bytes:
    """Return each page's pixels, with the tags that it takes to read them."""
    copy = SparseCopy(data)
    with quietly(), TiffFile(BytesIO(data)) as file:
        if any(series.is_truncated for series in file.series):
            raise ValueError("some pixels belong to no page")
        if file.is_ome:
            raise ValueError("its axes are stated among its other metadata")
        copy.keep(0, 16 if file.is_bigtiff else 8)
        pages = [page.aspage() for page in file.pages]
        for page, following in zip(pages, [*(page.offset for page in pages[1:]), 0], strict=True):
            _copy_page(page, following, copy)
    return bytes(copy.data)


def _layout(page: TiffPage, tag: TiffTag) -> bytes:
    """What a description says of the axes, if the tag is one that does."""
    if tag.code != _DESCRIPTION:
        return b""
    if tag.value == page.imagej_description:
        return "\n".join(filter(_IMAGEJ_LAYOUT.match, tag.value.splitlines())).encode()
    if tag.value == page.shaped_description:
        stated = json.loads(tag.value)
        return json.dumps({key: stated[key] for key in ("shape", "axes") if key in stated}).encode()
    return b""


def _copy_page(page: TiffPage, following: int, copy: SparseCopy) -> None:
    if page.compression == COMPRESSION.OJPEG:
        raise ValueError("it wraps a whole JPEG file")
    tags = [tag for tag in page.tags if tag.code in _NEEDED or _layout(page, tag)]
    tags.sort(key=lambda tag: tag.offset)
    sizes = page.parent.tiff
    for tag in tags:
        if layout := _layout(page, tag):
            if len(layout) >= tag.count:
                raise ValueError("its description does not fit")
            copy.put(tag.valueoffset, layout.ljust(tag.count - 1) + b"\0")
        elif tag.valuebytecount > sizes.tagoffsetthreshold:
            copy.keep(tag.valueoffset, tag.valuebytecount)
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=True):
        copy.keep(start, length)
    entries = b"".join(copy.original[tag.offset : tag.offset + sizes.tagsize] for tag in tags)
    count = struct.pack(sizes.tagnoformat, len(tags))
    copy.put(page.offset, count + entries + struct.pack(sizes.offsetformat, following))
