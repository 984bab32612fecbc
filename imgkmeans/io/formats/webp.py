"""WebP. Stills go to imagecodecs, which is faster than Pillow and has no size limit of its own."""

import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import IO, Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.codec import Request
from imgkmeans.io.formats.exif import essential_exif, read_exif
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source

_NEEDED = b"VP8X", b"ICCP", b"ANIM", b"ANMF", b"ALPH", b"VP8 ", b"VP8L"
_HAS_ALPHA, _HAS_EXIF, _HAS_XMP = 16, 8, 4
_FLAGS = 20  # the offset of those flags in a file, if its first chunk is VP8X

# The lossless encoder's effort. This comes within 1% of the default's size in two thirds the time.
_METHOD, _QUALITY = 2, 50
# Above this many pixels, a shorter search for repeats saves seconds and costs photos about 2%.
_LARGE, _LARGE_QUALITY = 4_000_000, 25
_MAX_PLAYS, _MAX_MILLISECONDS = 0xFFFF, 0xFFFFFF  # what the fields can hold


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a WebP file."""
    data = stream.read()
    chunks = dict(_chunks(data))
    request.check_size(_pixel_count(chunks))
    if b"ANIM" in chunks:
        from imgkmeans.io.formats import pillow

        return pillow.decode(stream, request)
    request.frames(1)
    exif = read_exif(bytes(chunks.get(b"EXIF", b"")))
    return request.source(
        imagecodecs.webp_decode(data)[None],
        orientation=exif.orientation,
        dpi=exif.dpi,
        profile=bytes(chunks.get(b"ICCP", b"")),
    )


def encode(frames: NDArray[np.uint8], metadata: Metadata) -> bytes:
    """Encode a still or an animation without loss."""
    from imgkmeans.io.formats import pillow

    quality = _LARGE_QUALITY if frames.shape[1] * frames.shape[2] > _LARGE else _QUALITY
    options: dict[str, Any] = {"method": _METHOD, "quality": quality}
    if len(frames) > 1 and metadata.durations:
        ends = [round(end) for end in accumulate(metadata.durations, initial=0)]
        durations = [min(end - start, _MAX_MILLISECONDS) for start, end in pairwise(ends)]
        options.update(duration=durations, loop=min(metadata.loop, _MAX_PLAYS))
        # Without key frames, every frame is stored as its difference from the one before.
        options.update(kmin=0, kmax=0, background=(0, 0, 0, 0))
    data = bytearray(pillow.save(frames, "webp", metadata, lossless=True, exact=True, **options))
    # libwebp crops each frame to what it shows, and declares no alpha if those parts are opaque.
    if data[12:16] == b"VP8X" and frames.shape[-1] in (2, 4) and frames[..., -1].min() < 255:
        data[_FLAGS] |= _HAS_ALPHA
    return bytes(data)


def strip(data: bytes) -> bytes:
    """Return the chunks of the picture, its profile and its orientation."""
    found = list(_chunks(data))
    chunks = [(kind, bytearray(body)) for kind, body in found if kind in _NEEDED]
    if exif := essential_exif(dict(found).get(b"EXIF", b"")):
        chunks.append((b"EXIF", bytearray(exif)))
    kind, header = chunks[0]
    if kind == b"VP8X":
        header[0] = header[0] & ~(_HAS_EXIF | _HAS_XMP) | _HAS_EXIF * bool(exif)
    packed = b"".join(
        struct.pack("<4sI", kind, len(body)) + body + bytes(len(body) % 2) for kind, body in chunks
    )
    return struct.pack("<4sI4s", b"RIFF", len(packed) + 4, b"WEBP") + packed


def has_frames(stream: IO[bytes]) -> bool:
    """Whether the file has several frames."""
    return sum(kind == b"ANMF" for kind, _ in _chunks(stream.read())) > 1


def is_lossy(stream: IO[bytes]) -> bool:
    """Whether the picture, or any frame, is coded with loss."""
    data = stream.read()
    codings = (body[16:20] if kind == b"ANMF" else kind for kind, body in _chunks(data))
    return any(coding in (b"VP8 ", b"ALPH") for coding in codings)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    position, end = 12, 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise ValueError("it is cut short")
    while position + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, position)
        yield kind, memoryview(data)[position + 8 : position + 8 + length]
        position += 8 + length + length % 2


def _pixel_count(chunks: dict[bytes, memoryview]) -> int:
    if b"VP8X" in chunks:
        height, width = divmod(int.from_bytes(chunks[b"VP8X"][4:10], "little"), 1 << 24)
        return (width + 1) * (height + 1)
    if b"VP8L" in chunks:
        height, width = divmod(int.from_bytes(chunks[b"VP8L"][1:5], "little") % (1 << 28), 1 << 14)
        return (width + 1) * (height + 1)
    width, height = struct.unpack_from("<6xHH", chunks[b"VP8 "])
    return width % (1 << 14) * (height % (1 << 14))
