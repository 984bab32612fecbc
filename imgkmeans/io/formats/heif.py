"""AVIF and HEIC, which share the HEIF container (ISO/IEC 23008-12). They are not written."""

import re
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import IO, NamedTuple

import imagecodecs
import numpy as np

from imgkmeans.imaging.depth import straight_alpha, stretch
from imgkmeans.io.codec import Request, check_file_length
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.formats.pillow import from_pillow, open_image
from imgkmeans.io.profiles import coded_profile
from imgkmeans.io.source import Source

_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20  # flags in the av1C box

_STRUCTURE = b"hdlr", b"dinf", b"pitm", b"iloc", b"iinf", b"iref", b"iprp", b"grpl"
_IMAGES = b"av01", b"hvc1", b"grid", b"iovl", b"iden", b"tmap"
_METADATA = b"Exif", b"mime", b"uri "
_IGNORED = b"free"  # as the kind of a box or an item
_VERSION = 4  # bytes of version and flags, with which some boxes begin


# --- Reading ---


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a file of either format."""
    return (_decode_avif if request.format == "avif" else _decode_heic)(stream, request)


def _decode_avif(stream: IO[bytes], request: Request) -> Source:
    """Pillow reads the metadata and 8-bit pixels. Only imagecodecs can read deeper pixels."""
    data = stream.read()
    image = open_image(stream, "avif")
    request.check_size(image.width * image.height)
    check_file_length(stream, "avif", image.width * image.height)
    if "icc_profile" not in image.info and (codes := re.search(rb"(?s)colrnclx(....)", data)):
        image.info["icc_profile"] = coded_profile(
            image.mode == "L", *struct.unpack(">HH", codes[1])
        )
    flags = data[data.index(b"av1C") + 6]
    if not flags & _HIGH_DEPTH:
        return from_pillow(image, request)
    count = getattr(image, "n_frames", 1)
    numbers = request.frames(count)
    request.check_size(image.width * image.height * count)
    # All frames are decoded, because asking imagecodecs for one of several crashes it.
    frames = imagecodecs.avif_decode(data).reshape(count, image.height, image.width, -1)[numbers]
    return request.source(
        stretch(frames, 4095 if flags & _TWELVE_BITS else 1023),
        orientation=read_exif(image.info.get("exif", b"")).orientation,
        profile=image.info.get("icc_profile"),
        durations=from_pillow(image, request).metadata.durations if len(numbers) > 1 else None,
    )


def _decode_heic(stream: IO[bytes], request: Request) -> Source:
    """libheif turns each image upright, and leaves out thumbnails, depth maps and gain maps."""
    import pillow_heif

    file = pillow_heif.open_heif(stream, convert_hdr_to_8bit=False)
    images = [file[number] for number in request.frames(len(file))]
    if len({(image.size, image.mode) for image in images}) > 1:  # no stack: take what viewers show
        images = [file[file.primary_index]]
    first = images[0]
    request.check_size(first.size[0] * first.size[1] * len(images))
    # Rows may be padded, which an image's array shows as extra columns.
    frames = np.stack([np.asarray(image)[:, : image.size[0]] for image in images])
    if (bits := first.info["bit_depth"]) > 8:  # shifted up, which leaves white short of 65535
        frames = stretch(frames >> 16 - bits, (1 << bits) - 1)
    profile = first.info.get("icc_profile")
    if codes := first.info.get("nclx_profile"):
        gray = not first.mode.startswith("RGB")
        profile = coded_profile(gray, codes["color_primaries"], codes["transfer_characteristics"])
    return request.source(
        straight_alpha(frames) if first.premultiplied_alpha else frames,
        dpi=read_exif(first.info.get("exif") or b"").dpi,
        profile=profile,
    )


# --- Stripping: boxes state the orientation and colour space, so all EXIF goes ---


class _Box(NamedTuple):
    kind: bytes
    start: int
    body: int
    end: int


def strip(data: bytes) -> bytes:
    """Return the images and the boxes that describe them; the rest is blanked or cut off.

    Boxes refer to the images by their offsets, so whatever is kept stays where it is.
    """
    top = list(_boxes(data, 0, len(data)))
    if any(box.kind == b"moov" for box in top):
        raise ValueError("a sequence has metadata in its tracks")
    meta = {box.kind: box for box in top}[b"meta"]
    inner = list(_boxes(data, meta.body + _VERSION, meta.end))
    copy = bytearray(data[: max(box.end for box in top if box.kind in (b"meta", b"mdat"))])
    for box in [*top, *inner]:
        if box.start < len(copy) and box.kind not in (b"ftyp", b"meta", *_STRUCTURE):
            copy[box.body : box.end] = bytes(box.end - box.body)
            if box.kind not in (b"mdat", b"idat"):
                copy[box.start + 4 : box.start + 8] = _IGNORED
    parts = {box.kind: box for box in inner}
    images = set()
    for item, kind in _items(data, parts[b"iinf"]):
        if data[kind] in _IMAGES:
            images.add(item)
        elif data[kind] in _METADATA:
            copy[kind] = _IGNORED
        else:
            raise ValueError("an item is of no known kind")
    for item, start, length in _extents(data, parts):
        if item in images:
            if start + length > len(copy):
                raise ValueError("it is cut short")
            copy[start : start + length] = data[start : start + length]
    return bytes(copy)


def _boxes(data: bytes, start: int, end: int) -> Iterator[_Box]:
    """Yield the boxes, and stop at data that is no box, such as a phone's own trailer."""
    while start + 8 <= end:
        (size, kind), body = struct.unpack_from(">I4s", data, start), start + 8
        if size == 1:
            size, body = int.from_bytes(data[body : body + 8]), body + 8
        stop = start + size if size else end
        if not body <= stop <= end:
            return
        yield _Box(kind, start, body, stop)
        start = stop


def _items(data: bytes, listing: _Box) -> Iterator[tuple[int, slice]]:
    """Yield each item's number, and where its kind is stated."""
    first = listing.body + _VERSION + (4 if data[listing.body] else 2)
    for entry in _boxes(data, first, listing.end):
        start, width = entry.body + _VERSION, {2: 2, 3: 4}[data[entry.body]]
        kind = start + width + 2
        yield int.from_bytes(data[start : start + width]), slice(kind, kind + 4)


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
