"""PNG and APNG. The container is written here so that libdeflate can do the compressing."""

import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.encoders.changes import bounding_box
from imgkmeans.io.encoders.deflate import DEEP, QUICK, deflate
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.png_chunks import METERS_PER_INCH, SIGNATURE, chunk
from imgkmeans.runtime import kernel, map_blocks, map_tasks

_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_INDEXED = 3
_PAETH = 4
_MAX_CHUNK = 1 << 30


class _Coding(NamedTuple):
    """How pixels are stored. ``see_through`` is an index that leaves the frame before visible."""

    bits: int
    color_type: int
    compress: Callable[[NDArray], bytes]
    rgba: NDArray[np.uint8] | None = None
    see_through: int | None = None


def encode_indexed_png(
    indices: NDArray[np.uint8], rgba: NDArray[np.uint8], metadata: Metadata, thorough: bool = True
) -> bytes:
    """Encode (frames, height, width) indices at the smallest bit depth, in the palette's order."""
    codings = [_indexed_coding(rgba, thorough)]
    if len(indices) > 1 and thorough:
        padded = rgba if rgba[:, 3].min() == 0 else np.vstack([rgba, np.zeros(4, np.uint8)])
        if len(padded) <= 256:
            clear = int(padded[:, 3].argmin())
            codings.append(_indexed_coding(padded, thorough)._replace(see_through=clear))
    return min((_assemble(indices[..., None], coding, metadata) for coding in codings), key=len)


def encode_png(pixels: NDArray, metadata: Metadata, smooth: bool) -> bytes:
    """Encode (frames, height, width, channels) uint8 or uint16 pixels.

    Predicting each pixel from its neighbours helps ``smooth`` pictures, and harms those with few
    colours.
    """

    def compress(frame: NDArray) -> bytes:
        return deflate(_predicted_rows(frame) if smooth else _packed_rows(_as_bytes(frame)))

    coding = _Coding(8 * pixels.itemsize, _COLOR_TYPES[pixels.shape[-1]], compress)
    return _assemble(pixels, coding, metadata)


def _indexed_coding(rgba: NDArray[np.uint8], thorough: bool) -> _Coding:
    bits = next(bits for bits in (1, 2, 4, 8) if len(rgba) <= 1 << bits)

    def compress(frame: NDArray) -> bytes:
        return deflate(_packed_rows(frame[..., 0], bits), DEEP if bits < 8 else QUICK, thorough)

    return _Coding(bits, _INDEXED, compress, rgba)


def _assemble(frames: NDArray, coding: _Coding, metadata: Metadata) -> bytes:
    height, width = frames.shape[1:3]
    header = struct.pack(">IIBB3x", width, height, coding.bits, coding.color_type)
    parts = [SIGNATURE, chunk(b"IHDR", header)]
    if metadata.profile:
        parts.append(chunk(b"iCCP", b"ICC\0\0" + zlib.compress(metadata.profile)))
    if metadata.dpi:
        per_meter = (round(dpi / METERS_PER_INCH) for dpi in metadata.dpi)
        parts.append(chunk(b"pHYs", struct.pack(">IIB", *per_meter, 1)))
    if coding.rgba is not None:
        parts.append(chunk(b"PLTE", coding.rgba[:, :3].tobytes()))
        if opacities := coding.rgba[:, 3].tobytes().rstrip(b"\xff"):
            parts.append(chunk(b"tRNS", opacities))
    if len(frames) == 1:
        parts += _image_data(coding.compress(frames[0]))
    else:
        parts += _animation(frames, coding, metadata)
    return b"".join([*parts, chunk(b"IEND", b"")])


def _image_data(stream: bytes) -> Iterator[bytes]:
    for start in range(0, len(stream), _MAX_CHUNK):
        yield chunk(b"IDAT", stream[start : start + _MAX_CHUNK])


def _animation(frames: NDArray, coding: _Coding, metadata: Metadata) -> Iterator[bytes]:
    """Each frame stores the rectangle in which it differs from the one before."""
    assert metadata.durations is not None
    yield chunk(b"acTL", struct.pack(">II", len(frames), metadata.loop))
    patches = map_tasks(partial(_patch, frames, coding), range(len(frames)))
    for number, (place, blends, stream) in enumerate(patches):
        sequence = max(2 * number - 1, 0)
        delay = _as_seconds(metadata.durations[number])
        yield chunk(b"fcTL", struct.pack(">5I2HxB", sequence, *place, *delay, blends))
        if number:
            yield chunk(b"fdAT", struct.pack(">I", sequence + 1) + stream)
        else:
            yield from _image_data(stream)


def _patch(frames: NDArray, coding: _Coding, number: int) -> tuple[tuple[int, ...], bool, bytes]:
    """Return a frame's changed part: its width, height, left and top, if it blends, its data."""
    patch, left, top, blends = frames[number], 0, 0, False
    if number:
        changed = (patch != frames[number - 1]).any(axis=-1)
        box = bounding_box(changed)
        patch, left, top = patch[box], box[1].start, box[0].start
        if coding.rgba is not None and coding.see_through is not None:
            blends = bool((coding.rgba[patch[changed[box]], 3] == 255).all())
            if blends:
                patch = np.where(changed[box][..., None], patch, np.uint8(coding.see_through))
    return (patch.shape[1], patch.shape[0], left, top), blends, coding.compress(patch)


def _as_seconds(milliseconds: float) -> tuple[int, int]:
    """The nearest fraction whose two parts fit 16 bits."""
    from fractions import Fraction

    seconds = Fraction(min(milliseconds / 1000, 0xFFFF))
    return seconds.limit_denominator(0xFFFF // (int(seconds) + 1) or 1).as_integer_ratio()


def _as_bytes(frame: NDArray) -> NDArray[np.uint8]:
    big_endian = np.ascontiguousarray(frame, frame.dtype.newbyteorder(">"))
    return big_endian.reshape(len(frame), -1).view(np.uint8)


def _packed_rows(values: NDArray[np.uint8], bits: int = 8) -> NDArray[np.uint8]:
    """Unfiltered rows: a zero, then the values, several to a byte if they are short."""
    per_byte = 8 // bits
    height, width = values.shape
    rows = np.zeros((height, 1 + -(-width // per_byte)), np.uint8)
    for place in range(per_byte):
        part = values[:, place::per_byte]
        rows[:, 1 : 1 + part.shape[1]] |= part * np.uint8(1 << 8 - bits * (place + 1))
    return rows


def _predicted_rows(frame: NDArray) -> NDArray[np.uint8]:
    values = _as_bytes(frame)
    height, width = values.shape
    rows = np.empty((height, 1 + width), np.uint8)
    step = frame.shape[-1] * frame.itemsize
    map_blocks(lambda block: _paeth(values, block.start, block.stop, step, rows), height, 256)
    return rows


@kernel
def _paeth(values: NDArray, start: int, stop: int, step: int, rows: NDArray) -> None:
    """Subtract from each byte the neighbour that is nearest to left + above - corner."""
    for y in range(start, stop):
        rows[y, 0] = _PAETH
        for x in range(values.shape[1]):
            left = values[y, x - step] if x >= step else 0
            above = values[y - 1, x] if y else 0
            corner = values[y - 1, x - step] if y and x >= step else 0
            to_left, to_above = abs(above - corner), abs(left - corner)
            to_corner = abs(left + above - 2 * corner)
            guess = above if to_above <= to_corner else corner
            if to_left <= to_above and to_left <= to_corner:
                guess = left
            rows[y, x + 1] = (values[y, x] - guess) & 0xFF
