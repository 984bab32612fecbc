"""PNG and APNG, at full depth."""

import struct
import zlib
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import IO

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.depth import to_depth, to_rgba, without_opaque_alpha
from imgkmeans.io.decoders.density import check_density
from imgkmeans.io.decoders.exif import read_exif
from imgkmeans.io.decoders.request import Request
from imgkmeans.io.png_chunks import METERS_PER_INCH, SIGNATURE, chunk, read_chunks
from imgkmeans.io.profiles import SRGB_PRIMARIES, coded_profile, make_profile
from imgkmeans.io.source import Source

# Real profiles are far smaller; a compressed one must not take unbounded memory.
_MAX_PROFILE = 1 << 24
# Sizes of the rows for which inflating ahead pays: below, it saves nothing; above, it costs memory.
_WORTH_INFLATING = range(1 << 16, 1 << 27)
_FLAT_RATIO = 8  # zlib is quick enough on data that shrank more than this
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # per pixel, by colour type
_CLEAR, _RESTORE = 1, 2  # what happens to a frame's rectangle after it was shown


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a PNG file."""
    width, height = struct.unpack(">16xII", stream.read(24))
    request.check_size(width * height)
    stream.seek(0)
    data = stream.read()
    check_density(stream, "png", width * height * data[24] * _SAMPLES.get(data[25], 1) // 8)
    chunks = list(read_chunks(data))
    header = dict(reversed(chunks))
    durations, loop = None, 0
    if b"acTL" in header:
        count, loop = struct.unpack(">II", header[b"acTL"])
        wanted = request.frames(count)
        request.check_size(width * height * len(wanted))
        durations = tuple(_duration(body) for kind, body in chunks if kind == b"fcTL")
        if len(durations) != count:
            raise ValueError("frames are missing")
        screens = islice(_play(chunks, header, (height, width)), wanted.start, wanted.stop)
        frames = without_opaque_alpha(np.stack(list(screens)))
    else:
        request.frames(1)
        frames = imagecodecs.png_decode(_inflated(data, chunks))[None]
    orientation = read_exif(bytes(header.get(b"eXIf", b""))).orientation
    return request.source(
        frames,
        orientation=orientation,
        dpi=_dpi(header),
        profile=_profile(header, gray=frames.ndim == 3 or frames.shape[-1] < 3),
        durations=durations,
        loop=loop,
    )


def _inflated(data: bytes, chunks: list[tuple[bytes, memoryview]]) -> bytes:
    """The same image, uncompressed: libdeflate inflates three times as fast as libpng's zlib.

    A file that is at all unusual is left as it is, for libpng to judge.
    """
    width, height, bits, color_type, interlaced = struct.unpack_from(">IIBBxxB", data, 16)
    size = height * (1 + (width * _SAMPLES.get(color_type, 0) * bits + 7) // 8)
    if interlaced or size not in _WORTH_INFLATING or size > _FLAT_RATIO * len(data):
        return data
    try:
        packed = b"".join(body for kind, body in chunks if kind == b"IDAT")
        stored = imagecodecs.deflate_encode(imagecodecs.deflate_decode(packed, out=size), 0)
    except imagecodecs.DeflateError:
        return data
    before = takewhile(lambda each: each[0] != b"IDAT", chunks)
    start = data[: len(SIGNATURE) + sum(len(body) + 12 for _, body in before)]
    return b"".join([start, chunk(b"IDAT", stored), chunk(b"IEND", b"")])


def _dpi(header: dict[bytes, memoryview]) -> tuple[float, ...] | None:
    physical = header.get(b"pHYs", b"")
    if physical[8:] != b"\1":
        return None
    # Whole pixels per metre cannot state 300 dpi, only 299.9994.
    dpi = [per_meter * METERS_PER_INCH for per_meter in struct.unpack(">IIx", physical)]
    return tuple(round(d) if abs(d - round(d)) <= METERS_PER_INCH / 2 else d for d in dpi)


def _profile(header: dict[bytes, memoryview], gray: bool) -> bytes | None:
    """The colour space, from the chunks in the standard's order of precedence."""
    if b"cICP" in header:
        return coded_profile(gray, *header[b"cICP"][:2])
    if b"iCCP" in header:
        packed = bytes(header[b"iCCP"]).partition(b"\0")[2][1:]
        try:
            return zlib.decompressobj().decompress(packed, _MAX_PROFILE)
        except zlib.error:
            return None
    if b"sRGB" in header:
        return None
    encoding = int.from_bytes(header.get(b"gAMA", b"")) / 100_000
    primaries = np.array(SRGB_PRIMARIES)
    if len(header.get(b"cHRM", b"")) == 32 and np.frombuffer(header[b"cHRM"], ">u4")[1::2].all():
        primaries = np.frombuffer(header[b"cHRM"], ">u4") / 100_000
    # A gamma of 2.2 is how programs say sRGB in this chunk.
    usual_gamma = not encoding or abs(encoding - 1 / 2.2) < 0.01
    if usual_gamma and np.abs(primaries - SRGB_PRIMARIES).max() < 0.005:
        return None
    return make_profile(gray, primaries.tolist(), 1 / encoding if encoding else None)


def _duration(control: memoryview) -> float:
    above, below = struct.unpack_from(">HH", control, 20)
    return 1000 * above / (below or 100)


def _play(
    chunks: list[tuple[bytes, memoryview]], header: dict[bytes, memoryview], size: tuple[int, int]
) -> Iterator[NDArray]:
    """Yield the screen after each frame. Pillow blends soft edges wrongly and has only 8 bits."""
    bits, color_type = header[b"IHDR"][8:10]
    channels = [0, 1, 2, 3] if color_type & 2 else [0, 3]
    screen = np.zeros((*size, len(channels)), np.uint16 if bits == 16 else np.uint8)
    for control, patch in _patches(chunks, header):
        width, height, left, top, disposal, blends = struct.unpack(">4x4I4xBB", control)
        patch = to_rgba(np.atleast_3d(patch))[..., channels]
        area = screen[top : top + height, left : left + width]
        before = area.copy()
        area[:] = _over(patch, area) if blends else patch
        yield screen.copy()
        if disposal in (_CLEAR, _RESTORE):
            area[:] = before if disposal == _RESTORE else 0


def _patches(
    chunks: list[tuple[bytes, memoryview]], header: dict[bytes, memoryview]
) -> Iterator[tuple[memoryview, NDArray]]:
    """Decode each frame as a PNG of its own. An image before the first frame is only a poster."""
    frames: list[tuple[memoryview, list[memoryview]]] = []
    for kind, body in chunks:
        if kind == b"fcTL":
            frames.append((body, []))
        elif kind in (b"IDAT", b"fdAT") and frames:
            frames[-1][1].append(body if kind == b"IDAT" else body[4:])
    palette = [chunk(kind, header[kind]) for kind in (b"PLTE", b"tRNS") if kind in header]
    for control, parts in frames:
        size = control[4:12]
        if (np.frombuffer(size, ">u4") > np.frombuffer(header[b"IHDR"][:8], ">u4")).any():
            raise ValueError("a frame is larger than the image")
        start = chunk(b"IHDR", b"".join([size, header[b"IHDR"][8:]]))
        still = [SIGNATURE, start, *palette, chunk(b"IDAT", b"".join(parts)), chunk(b"IEND", b"")]
        yield control, imagecodecs.png_decode(b"".join(still))


def _over(top: NDArray, bottom: NDArray) -> NDArray:
    above, below = to_depth(top, np.float32), to_depth(bottom, np.float32)
    upper, lower = above[..., -1:], below[..., -1:] * (1 - above[..., -1:])
    blend = (above * upper + below * lower) / np.maximum(upper + lower, 1e-12)
    blend[..., -1:] = upper + lower
    return to_depth(blend, top.dtype)
