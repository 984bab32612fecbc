"""GIF. Pillow decodes each image. It is written here, with one palette for all frames."""

import math
import struct
from collections.abc import Iterator
from io import BytesIO
from itertools import accumulate, islice
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin

from imgkmeans.imaging.depth import without_opaque_alpha
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.codec import Request, check_file_length
from imgkmeans.io.formats import lzw, pillow
from imgkmeans.io.formats.plans import STORED, UNCHANGED
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source

_KEEP, _CLEAR, _RESTORE = 1, 2, 3  # what happens to a frame's rectangle after it was shown
_MAX_FIELD = 0xFFFF

_EXTENSION, _IMAGE, _TRAILER = b"!", b",", b";"
# How the extensions for a frame's timing, the loop count and a profile begin.
_TIMING = b"!\xf9"
_LOOP = b"!\xff\x0bNETSCAPE2.0", b"!\xff\x0bANIMEXTS1.0"
_COMMENT, _PROGRAM = b"!\xfe", b"!\xff"
_ASPECT = 12  # where the header has the shape of a pixel
_PROFILE = b"!\xff\x0bICCRGBG1012"
# An empty application block, by which a later run knows that the file was already quantized.
_REDUCED = b"!\xff\x0bIMGKMEAN1.0\0"


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a GIF file."""
    width, height = struct.unpack("<6xHH", stream.read(10))
    request.check_size(width * height)  # merely opening the file may fill its screen
    stream.seek(0)
    if not has_frames(stream):
        return pillow.decode(stream, request)
    stream.seek(0)
    header, *blocks = _blocks(stream.read())
    images = list(_images(blocks))
    numbers = request.frames(len(images))
    request.check_size(width * height * len(numbers))
    for _, image in images:
        request.check_size(pixels := math.prod(struct.unpack_from("<5xHH", image)))
        check_file_length(stream, "gif", pixels)
    frames = np.stack(list(islice(_screens(header, images), numbers.start, numbers.stop)))
    if pillow.open_image(stream, "gif").mode == "L" and (frames[..., :2] == frames[..., 1:3]).all():
        frames = frames[..., 2:]  # grey, as a still with this palette is
    delays = [10.0 * struct.unpack_from("<4xH", images[number][0])[0] for number in numbers]
    repeats = (struct.unpack("<H", each[16:18])[0] for each in blocks if each.startswith(_LOOP[0]))
    loop = pillow.gif_plays(next(repeats, None))
    return request.source(without_opaque_alpha(frames), durations=tuple(delays), loop=loop)


def _images(blocks: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each image, after the block with its timing, disposal and transparency."""
    plain = timing = _TIMING + struct.pack("<B5x", 4)
    for block in blocks:
        if block.startswith(_TIMING):
            timing = block
        elif block.startswith(_IMAGE):
            yield timing, block
            timing = plain


def _screens(header: bytes, images: list[tuple[bytes, bytes]]) -> Iterator[NDArray[np.uint8]]:
    """The RGBA screen after each image, as in a browser.

    Pillow would show an opaque background wherever the first image has no transparency.
    """
    width, height = struct.unpack_from("<6xHH", header)
    screen = np.zeros((height, width), np.uint32)
    for timing, image in images:
        left, top, across, down = struct.unpack_from("<x4H", image)
        alone = [header[:6], image[5:9], header[10:], timing, _IMAGE, bytes(4), image[5:], _TRAILER]
        patch = np.asarray(pillow.open_image(BytesIO(b"".join(alone)), "gif").convert("RGBA"))
        area = screen[top : top + down, left : left + across]
        patch, before = patch[: area.shape[0], : area.shape[1]], area.copy()
        np.copyto(area, patch.view(np.uint32)[..., 0], where=patch[..., 3] > 0)
        yield screen.copy()[..., None].view(np.uint8)
        if (disposal := timing[3] >> 2 & 7) in (_CLEAR, _RESTORE):
            area[:] = before if disposal == _RESTORE else 0


def has_frames(stream: IO[bytes]) -> bool:
    """Whether the file has several frames."""
    return GifImagePlugin.GifImageFile(stream).is_animated


class _Patch(NamedTuple):
    """One way to store a frame."""

    symbols: NDArray[np.uint8]
    box: tuple[slice, slice]
    transparent: int | None
    plan: NDArray[np.uint8] | None = None

    def encode(self, delay: int = 0, disposal: int = 0) -> bytes:
        """The frame's blocks: its timing and transparency if it has any, and its image."""
        flags = disposal << 2 | (self.transparent is not None)
        control = _TIMING + struct.pack("<BBHBx", 4, flags, delay, self.transparent or 0)
        place = struct.pack("<4Hx", self.box[1].start, self.box[0].start, *self.symbols.shape[::-1])
        return control * bool(flags) + _IMAGE + place + lzw.compress(self.symbols, self.plan)


def encode_indexed(
    indices: NDArray[np.uint8],
    rgba: NDArray[np.uint8],
    metadata: Metadata,
    tight: bool = False,
    plan: NDArray[np.uint8] | None = None,
) -> bytes:
    """Encode (frames, height, width) indices; an entry is transparent if less than half opaque.

    In a ``tight`` file, a frame that equals the one before only adds to its time.
    """
    transparent = None
    hidden = np.flatnonzero(rgba[:, 3] < 128)
    if hidden.size:
        transparent = int(hidden[0])
        merged = np.arange(len(rgba), dtype=np.uint8)
        merged[hidden] = transparent
        indices = merged[indices]
    if len(indices) == 1:
        still = _Patch(indices[0], np.s_[0:, 0:], transparent, None if plan is None else plan[0])
        return b"".join([_header(indices, rgba, len(rgba), transparent), still.encode(), b";"])

    entries = min(len(rgba) + (transparent is None), 256)  # one more, for unchanged pixels
    header = _header(indices, rgba, entries, transparent)
    if metadata.loop != 1:
        repeats = min(max(metadata.loop - 1, 0), _MAX_FIELD)
        header += b"!\xff\x0bNETSCAPE2.0" + struct.pack("<BBHx", 3, 1, repeats)
    assert metadata.durations is not None
    delays = frame_delays(metadata.durations, metadata.is_retimed)
    if tight:
        delays = _without_repeats(indices, delays, transparent)
    return b"".join([header, *_animation(indices, delays, transparent, entries, plan), b";"])


def _header(indices: NDArray, rgba: NDArray, entries: int, transparent: int | None) -> bytes:
    bits = max((entries - 1).bit_length(), 1)
    height, width = indices.shape[1:]
    screen = struct.pack("<HHBBx", width, height, 0xF0 | bits - 1, transparent or 0)
    return b"GIF89a" + screen + rgba[:, :3].tobytes().ljust(3 << bits, b"\0")


def frame_delays(durations: tuple[float, ...], is_retimed: bool = False) -> dict[int, int]:
    """Hundredths of a second for each frame that is shown, rounded without drifting.

    Browsers play a delay of one hundredth as ten, so above 50 frames a second a frame that would
    get one gives its time to the next. A file's own delays of 10 ms or less stay, since browsers
    have always shown that file slowly.
    """
    delays, elapsed = {}, 0
    for number, end in enumerate(accumulate(durations)):
        delay = round(end / 10) - elapsed
        if delay < 2 and (is_retimed or durations[number] > 10):
            if number < len(durations) - 1:
                continue
            delay = 2
        delays[number] = min(delay, _MAX_FIELD)
        elapsed += delay
    return delays


def _without_repeats(
    indices: NDArray, delays: dict[int, int], transparent: int | None
) -> dict[int, int]:
    """Add the time of each repeated frame to the one that it repeats.

    A frame stays if it must clear the screen for the next, or if browsers lengthen a delay.
    """
    shown = list(delays)
    last, merged = shown[0], {shown[0]: delays[shown[0]]}
    for number, following in zip(shown[1:], [*shown[2:], shown[0]][: len(shown) - 1], strict=True):
        frame, total = indices[number], merged[last] + delays[number]
        adds_up = min(merged[last], delays[number]) > 1 and total <= _MAX_FIELD
        is_repeat = adds_up and np.array_equal(frame, indices[last])
        if is_repeat and not _erased(frame, indices[following], transparent).any():
            merged[last] = total
        else:
            last, merged[number] = number, delays[number]
    return merged if len(merged) > 1 else delays


def _animation(
    indices: NDArray,
    delays: dict[int, int],
    transparent: int | None,
    entries: int,
    plan: NDArray | None,
) -> Iterator[bytes]:
    """Store what differs from the screen, in the shortest of up to three ways for each frame.

    Drawing cannot make a pixel transparent, so the frame before such a change clears its rectangle.
    """
    shown = list(delays)
    screen = None
    for number, following in zip(shown, [*shown[1:], shown[0]], strict=True):
        frame = indices[number]
        changed = np.ones(frame.shape, bool) if screen is None else frame != screen
        erased = _erased(frame, indices[following], transparent)
        box = planned = bounding_box(changed | erased)
        if plan is not None:
            planned = bounding_box(changed | erased | (plan[number] & STORED > 0))
            box = planned if erased.any() else box
        versions = [_Patch(frame[box], box, transparent)]
        unchanged = _unused_index(frame[changed], entries) if transparent is None else transparent
        if screen is not None and unchanged is not None:
            holed = np.where(changed[box], frame[box], np.uint8(unchanged))
            versions.append(_Patch(holed, box, unchanged))
        if plan is not None:
            flags = plan[number][planned]
            is_left = (flags & UNCHANGED > 0) & ~changed[planned]
            if transparent is None:
                unchanged = _unused_index(frame[planned][~is_left], entries) if number else None
            holed = np.where(
                is_left & (unchanged is not None), np.uint8(unchanged or 0), frame[planned]
            )
            versions.append(_Patch(holed, planned, unchanged, flags))
        disposal = _CLEAR if erased.any() else _KEEP
        yield min((patch.encode(delays[number], disposal) for patch in versions), key=len)
        screen = frame.copy()
        if disposal == _CLEAR:
            screen[box] = transparent


def _erased(frame: NDArray, following: NDArray, transparent: int | None) -> NDArray[np.bool_]:
    if transparent is None:
        return np.zeros(frame.shape, bool)
    return (following == transparent) & (frame != transparent)


def _unused_index(drawn: NDArray, entries: int) -> int | None:
    """The lowest index that a frame does not draw. A low one keeps its codes short."""
    unused = np.flatnonzero(np.bincount(drawn, minlength=entries) == 0)
    return int(unused[0]) if len(unused) else None


def strip(data: bytes) -> bytes:
    """Return the frames, without comments, XMP and other programs' blocks."""
    header, *blocks = _blocks(data)
    needed = _IMAGE, _TIMING, *_LOOP, _PROFILE, _REDUCED
    return b"".join([header, *(block for block in blocks if block.startswith(needed)), _TRAILER])


def is_reduced(data: bytes) -> bool:
    """Whether `recolored` has made the file."""
    return _REDUCED in _blocks(data)


def kept_bytes(original: bytes) -> int:
    """How many bytes `recolored` adds to a file."""
    return sum(map(len, _kept_blocks(original))) - len(_TRAILER)


def recolored(original: bytes, new: bytes) -> bytes:
    """Return the original with the frames of a file of ours, and marked as reduced."""
    *further, ending = _kept_blocks(original)
    header, first, *others, _ = _blocks(new)
    header = header[:_ASPECT] + original[_ASPECT : _ASPECT + 1] + header[_ASPECT + 1 :]
    leading = [first, *further] if first.startswith(_LOOP) else [*further, first]
    return b"".join([header, *leading, *others, ending])


def _kept_blocks(data: bytes) -> list[bytes]:
    """The blocks that `recolored` carries over: its mark, comments, programs' data, the ending."""
    blocks = (each for each in _blocks(data) if each.startswith((_COMMENT, _PROGRAM, _TRAILER)))
    return [_REDUCED, *(block for block in blocks if not block.startswith(_LOOP))]


def _blocks(data: bytes) -> Iterator[bytes]:
    """The header with its palette, each extension and image, and the trailer with all after it."""
    start = 13 + _palette_size(data[10])
    yield data[:start]
    while (kind := data[start : start + 1]) not in (_TRAILER, b""):
        end = start  # viewers pass over a stray byte
        if kind in (_IMAGE, _EXTENSION):
            try:
                end += 11 + _palette_size(data[start + 9]) if kind == _IMAGE else 2
                while data[end]:
                    end += 1 + data[end]
            except IndexError:
                raise ValueError("it is cut short") from None
            yield data[start : end + 1]
        start = end + 1
    yield data[start:] or _TRAILER


def _palette_size(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0
