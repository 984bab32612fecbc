"""GIF. Pillow decodes it and compresses each frame; frames are cut here, to share one palette."""

import struct
from collections.abc import Iterator
from itertools import accumulate
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from imgkmeans.io.codec import Request, bounding_box
from imgkmeans.io.formats import pillow
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source

_KEEP, _CLEAR = 1, 2  # what happens to a frame's rectangle after it was shown
_MAX_FIELD = 0xFFFF

_EXTENSION, _IMAGE, _TRAILER = b"!", b",", b";"
# How the extensions for a frame's timing, the loop count and a profile begin.
_NEEDED = b"!\xf9", b"!\xff\x0bNETSCAPE2.0", b"!\xff\x0bANIMEXTS1.0", b"!\xff\x0bICCRGBG1012"


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a GIF file."""
    width, height = struct.unpack("<6xHH", stream.read(10))
    request.check_size(width * height)  # merely opening the file may fill its screen
    return pillow.decode(stream, request)


def has_frames(stream: IO[bytes]) -> bool:
    """Whether the file has several frames."""
    return GifImagePlugin.GifImageFile(stream).is_animated


def encode_indexed(
    indices: NDArray[np.uint8], rgba: NDArray[np.uint8], metadata: Metadata
) -> bytes:
    """Encode (frames, height, width) indices; an entry is transparent if less than half opaque."""
    transparent = None
    hidden = np.flatnonzero(rgba[:, 3] < 128)
    if hidden.size:
        transparent = int(hidden[0])
        merged = np.arange(len(rgba), dtype=np.uint8)
        merged[hidden] = transparent
        indices = merged[indices]
    if len(indices) == 1:
        options = {} if transparent is None else {"transparency": transparent}
        frames = [_compress(indices[0], (0, 0), **options)]
        return b"".join([_header(indices, rgba, len(rgba), transparent), *frames, b";"])

    entries = min(len(rgba) + (transparent is None), 256)  # one more, for unchanged pixels
    header = _header(indices, rgba, entries, transparent)
    if metadata.loop != 1:
        repeats = min(max(metadata.loop - 1, 0), _MAX_FIELD)
        header += b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHx", 3, 1, repeats)
    assert metadata.durations is not None
    delays = _delays(metadata.durations)
    return b"".join([header, *_animation(indices, delays, transparent, entries), b";"])


def _header(indices: NDArray, rgba: NDArray, entries: int, transparent: int | None) -> bytes:
    bits = max((entries - 1).bit_length(), 1)
    height, width = indices.shape[1:]
    screen = struct.pack("<HHBBx", width, height, 0xF0 | bits - 1, transparent or 0)
    return b"GIF89a" + screen + rgba[:, :3].tobytes().ljust(3 << bits, b"\0")


def _delays(durations: tuple[float, ...]) -> dict[int, int]:
    """Hundredths of a second for each frame that is shown, rounded without drifting.

    Browsers play a delay of one hundredth as ten, so above 50 frames a second a frame that would
    get one gives its time to the next.
    """
    delays, elapsed = {}, 0
    for number, end in enumerate(accumulate(durations)):
        delay = round(end / 10) - elapsed
        if delay < 2 and durations[number] > 10:
            if number < len(durations) - 1:
                continue
            delay = 2
        delays[number] = min(delay, _MAX_FIELD)
        elapsed += delay
    return delays


def _animation(
    indices: NDArray, delays: dict[int, int], transparent: int | None, entries: int
) -> Iterator[bytes]:
    """Store what differs from the screen. Drawing cannot erase, so the frame before must clear."""
    shown = list(delays)
    screen = None
    for number, following in zip(shown, [*shown[1:], shown[0]], strict=True):
        frame = indices[number]
        changed = np.ones(frame.shape, bool) if screen is None else frame != screen
        erased = np.zeros(frame.shape, bool)
        if transparent is not None:
            erased = (indices[following] == transparent) & (frame != transparent)
        box = bounding_box(changed | erased)
        corner = box[1].start, box[0].start
        options = {"duration": 10 * delays[number], "disposal": _CLEAR if erased.any() else _KEEP}
        if transparent is not None:
            options["transparency"] = transparent
        versions = [_compress(frame[box], corner, **options)]
        unchanged = _unused_index(frame[changed], entries) if transparent is None else transparent
        if screen is not None and unchanged is not None:
            patch = np.where(changed[box], frame[box], np.uint8(unchanged))
            versions.append(_compress(patch, corner, **options | {"transparency": unchanged}))
        yield min(versions, key=len)
        screen = frame.copy()
        if options["disposal"] == _CLEAR:
            screen[box] = transparent


def _unused_index(drawn: NDArray, entries: int) -> int | None:
    """An index that a frame does not draw, and so may declare transparent."""
    unused = np.flatnonzero(np.bincount(drawn, minlength=entries) == 0)
    return int(unused[-1]) if len(unused) else None


def _compress(patch: NDArray, corner: tuple[int, int], **options: int) -> bytes:
    return b"".join(GifImagePlugin.getdata(Image.fromarray(patch), corner, **options))


def strip(data: bytes) -> bytes:
    """Return the frames, without comments, XMP and other programs' blocks."""
    start = 13 + _palette_size(data[10])
    parts = [data[:start]]
    while (kind := data[start : start + 1]) not in (_TRAILER, b""):
        if kind not in (_IMAGE, _EXTENSION):
            raise ValueError("a block is of no known kind")
        end = start + (11 + _palette_size(data[start + 9]) if kind == _IMAGE else 2)
        while data[end]:
            end += 1 + data[end]
        if kind == _IMAGE or data.startswith(_NEEDED, start):
            parts.append(data[start : end + 1])
        start = end + 1
    return b"".join([*parts, _TRAILER])


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
