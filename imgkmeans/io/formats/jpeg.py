"""JPEG. Only the first image counts: what follows it is a preview, a gain map or a short video."""

import re
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import IO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import stretch
from imgkmeans.io.codec import Request, check_file_length
from imgkmeans.io.formats.exif import EXIF_PREFIX, UNITS_PER_INCH, essential_exif, read_exif
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.profiles import cmyk_to_srgb, new_profile
from imgkmeans.io.source import Source

# The second bytes of markers.
_FRAME_HEADERS = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB}
_PROGRESSIVE, _LOSSLESS, _END, _SCAN, _EXIF = 0xC2, 0xC3, 0xD9, 0xDA, 0xE1
_QUANTIZATION, _JFIF, _ICC, _ADOBE = 0xDB, 0xE0, 0xE2, 0xEE
# The fewest bits for a block of 64 samples, by frame header. Arithmetic coding has no such floor.
_FEWEST_BITS = {0xC0: 2, 0xC1: 2, _PROGRESSIVE: 1, _LOSSLESS: 64}
_TABLE_BYTES = 65  # a quantization table: its number, one DC step, 63 AC steps
_END_MARKER = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a JPEG file."""
    data = stream.read()
    header: list[tuple[int, bytes]] = []
    for marker, start, end in _segments(data):
        if marker == _SCAN:
            break
        header.append((marker, data[start + 4 : end]))
    frames = [(marker, body) for marker, body in header if marker in _FRAME_HEADERS]
    if not frames:
        raise ValueError("it has no frame header")
    coding, frame = frames[0]
    bits, height, width, components = struct.unpack_from(">BHHB", frame)
    request.frames(1)
    request.check_size(width * height)
    if (coded := data.rfind(_END_MARKER) - end) < 0:  # libjpeg would fill the rest with grey
        raise ValueError("it is cut short")
    if coded < _fewest_bytes(coding, frame):
        raise ValueError("it has far too little data for its size")
    check_file_length(stream, "jpeg", width * height)

    def payloads(prefix: bytes) -> list[bytes]:
        return [body[len(prefix) :] for _, body in header if body.startswith(prefix)]

    exif = read_exif(b"".join(payloads(EXIF_PREFIX)[:1]))
    profile = b"".join(part[2:] for part in sorted(payloads(b"ICC_PROFILE\0")))
    if not profile and exif.adobe_rgb:
        profile = new_profile("adobergb")

    scale = _reduction(width, height, request)
    if components == 4:
        inks = ~imagecodecs.jpeg8_decode(data, outcolorspace="cmyk")
        pixels = cmyk_to_srgb(inks, profile)
    elif scale > 1 and bits == 8 and coding != _LOSSLESS:
        pixels = _decode_reduced(data, scale, coding == _PROGRESSIVE)
    else:
        pixels = stretch(imagecodecs.jpeg8_decode(data), (1 << bits) - 1)
    dpi = _jfif_dpi(b"".join(payloads(b"JFIF\0")[:1])) or exif.dpi
    dpi = dpi and (dpi[0] * pixels.shape[1] / width, dpi[1] * len(pixels) / height)
    return request.source(pixels[None], orientation=exif.orientation, dpi=dpi, profile=profile)


def encode(frames: NDArray[np.uint8], metadata: Metadata) -> bytes:
    """Encode a preview or overlay, whose thin coloured lines need full-resolution chroma."""
    from imgkmeans.io.formats import pillow

    return pillow.save(frames, "jpeg", metadata, max_dpi=0xFFFF, quality=92, subsampling=0)


def strip(data: bytes) -> bytes:
    """Return the tables and scans as they are, with the segments on colour and orientation."""
    parts, scan_start, has_exif = [data[:2]], None, False
    for marker, start, end in _segments(data):
        if scan_start:
            parts.append(data[scan_start:start])
        scan_start = end if marker == _SCAN else None
        body = data[start + 4 : end]
        if marker < _JFIF or (marker == _ICC and body.startswith(b"ICC_PROFILE\0")):
            parts.append(data[start:end])
        elif marker == _JFIF and body.startswith(b"JFIF\0"):
            parts.append(_packed_segment(marker, body[:12] + bytes(2)))  # a thumbnail of 0 x 0
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            parts.append(_packed_segment(marker, body[:12]))
        elif marker == _EXIF and body.startswith(EXIF_PREFIX) and not has_exif:
            has_exif = True
            if exif := essential_exif(body):
                parts.append(_packed_segment(marker, EXIF_PREFIX + exif))
    if scan_start:
        parts.append(data[scan_start : data.index(_END_MARKER, scan_start)])
    return b"".join([*parts, _END_MARKER])


def _packed_segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each segment's marker, start and end, skipping the coded data between them."""
    end = 0
    while (found := _MARKER.search(data, end)) and found[0][1] != _END:
        end = found.end() + int.from_bytes(data[found.end() : found.end() + 2])
        yield found[0][1], found.start(), end


def _fewest_bytes(coding: int, frame: bytes) -> int:
    """The coded size of a blank image with this frame header."""
    height, width = struct.unpack_from(">xHH", frame)
    across, down = np.divmod(np.frombuffer(frame[7::3], np.uint8).astype(int), 16)
    blocks = height * width * int(across @ down) // max(64 * int(across.max() * down.max()), 1)
    return blocks * _FEWEST_BITS.get(coding, 0) // 8


def _jfif_dpi(jfif: bytes) -> tuple[float, float] | None:
    unit, across, down = struct.unpack_from(">2xBHH", jfif.ljust(7, b"\0"))
    scale = UNITS_PER_INCH.get(unit + 1)
    return (scale * across, scale * down) if scale else None


def _reduction(width: int, height: int, request: Request) -> int:
    """The largest of libjpeg's factors that leaves as many pixels as the request needs."""
    if not request.min_pixels:
        return 1
    most = min(
        (width * height / request.min_pixels) ** 0.5, min(width, height) / max(request.min_side, 1)
    )
    return max(scale for scale in (1, 2, 4, 8) if scale <= max(most, 1))


def _decode_reduced(data: bytes, scale: int, progressive: bool) -> NDArray:
    """Let libjpeg skip the detail. Pillow is the binding that can ask for that."""
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(BytesIO(_for_reduced_decoding(data, dc_only=progressive and scale == 8)))
    image.draft(None, (max(image.width // scale, 1), max(image.height // scale, 1)))
    return np.array(image)


def _for_reduced_decoding(data: bytes, dc_only: bool) -> bytes:
    """Return the file without its EXIF, whose flaws Pillow warns of, and maybe its AC scans.

    At an eighth of the size each pixel is a block's DC coefficient, which a progressive file stores
    apart. Decoding only those scans of a 12-megapixel photo takes 27 ms instead of 128.
    """
    view, parts, position, skipping = memoryview(data), [], 0, False
    for marker, start, end in _segments(data):
        if not skipping:
            parts.append(view[position:start])
        position = start
        if marker == _QUANTIZATION and dc_only and (end - start) % _TABLE_BYTES == 4:
            # Zero AC steps stop libjpeg from smoothing the blocks. That photo then takes 14 ms,
            # and its mean difference from a decoding of all scans falls from 4.9 levels to 3.1.
            tables = np.frombuffer(data[start:end], np.uint8).copy()
            tables[4:].reshape(-1, _TABLE_BYTES)[:, 2:] = 0
            parts.append(tables.data)
            position = end
        if marker == _SCAN and not dc_only:
            return b"".join([*parts, view[start:]])
        first_frequency = data[end - 3]
        skipping = marker == _EXIF or (marker == _SCAN and first_frequency > 0)
    return b"".join([*parts, _END_MARKER if skipping else view[position:]])
