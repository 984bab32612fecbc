"""Putting new pixels into a PNG file, with all else that it holds."""

import struct
from collections.abc import Iterator

import numpy as np

from imgkmeans.io.formats import png
from imgkmeans.io.formats.png import INDEXED, PIXELS, Chunk, Header, join, read_chunks

_DELAY = slice(20, 24)  # of a frame's control chunk
# PNG marks these chunks as unsafe to copy, but they hold for other colours too, or are restated.
_STILL_TRUE = png.APPEARANCE | {b"tIME", b"sPLT", b"bKGD", b"sBIT"}
# These only describe how the old pixels were stored: palette counts, and Apple's index of the data.
_OUTDATED = {b"hIST", b"iDOT"}


def unsafe_chunks(data: bytes) -> list[bytes]:
    """Return the kinds of chunk that PNG forbids an editor to carry over to other pixels."""
    known = PIXELS | _STILL_TRUE | _OUTDATED
    kinds = (kind for kind, _ in read_chunks(data) if kind not in known)
    return [kind for kind in kinds if png.is_critical(kind) or kind[3:].isupper()]


def unturned(data: bytes) -> bytes:
    """Return the file without EXIF, so that its pixels are read as stored, for `recolored`."""
    return join(each for each in read_chunks(data) if each[0] != b"eXIf")


def recolored(original: bytes, new: bytes) -> bytes:
    """Return the original with the pixels of a PNG of the same size and number of frames."""
    old, fresh = list(read_chunks(original)), list(read_chunks(new))
    first_data = [kind for kind, _ in old].index(b"IDAT")
    dropped = PIXELS | _OUTDATED | {b"bKGD", b"sBIT"}
    before, after = (
        [(kind, body) for kind, body in part if kind not in dropped]
        for part in (old[:first_data], old[first_data:])
    )
    by_kind = dict(old)
    coding = {kind: bytes(body) for kind, body in fresh if kind in (b"IHDR", b"PLTE", b"tRNS")}
    if b"sBIT" in by_kind:
        coding[b"sBIT"] = _significant_bits(by_kind, Header.parse(coding[b"IHDR"]))
    if color := _background(by_kind):
        coding |= _stated_background(color, coding)
    head, colors = (
        [(kind, coding[kind]) for kind in kinds if kind in coding]
        for kinds in ((b"IHDR", b"sBIT"), (b"PLTE", b"tRNS", b"bKGD"))
    )
    return join([*head, *before, *colors, *_frames(old, fresh), *after]) + png.trailer(original)


def _frames(old: list[Chunk], fresh: list[Chunk]) -> Iterator[tuple[bytes, bytes | memoryview]]:
    """The new image data, with each delay as the very fraction that the original states."""
    delays = (body[_DELAY] for kind, body in old if kind == b"fcTL")
    for kind, body in fresh:
        if kind == b"fcTL":
            yield kind, b"".join([body[: _DELAY.start], next(delays), body[_DELAY.stop :]])
        elif kind in (b"acTL", b"IDAT", b"fdAT"):
            yield kind, body


def _significant_bits(by_kind: dict[bytes, memoryview], new: Header) -> bytes:
    """The original's sBIT chunk, restated for the new colour type and depth."""
    old = Header.parse(by_kind[b"IHDR"])
    most = 8 if new.color_type == INDEXED else new.bits
    stated = [min(each, most) for each in by_kind[b"sBIT"]] + [most] * 4
    rgb, alpha = (stated[:3], stated[3]) if old.has_color else (stated[:1] * 3, stated[1])
    has_alpha = new.color_type in (png.GRAY_ALPHA, png.RGBA)
    return bytes(rgb[: 3 if new.has_color else 1] + [alpha] * has_alpha)


def _background(by_kind: dict[bytes, memoryview]) -> list[float]:
    """The suggested background as RGB in 0..1; empty if there is none that makes sense."""
    stated, header = by_kind.get(b"bKGD", b""), Header.parse(by_kind[b"IHDR"])
    if header.color_type == INDEXED:
        return [value / 255 for value in by_kind[b"PLTE"][3 * stated[0] :][:3]] if stated else []
    if len(stated) not in (2, 6):
        return []
    white = (1 << header.bits) - 1
    values = [min(value / white, 1) for (value,) in struct.iter_unpack(">H", stated)]
    return (values * 3)[:3]


def _stated_background(color: list[float], coding: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """A palette gains the colour if it has room; otherwise its nearest entry stands in."""
    header = Header.parse(coding[b"IHDR"])
    if header.color_type != INDEXED:
        values = np.rint(np.array(color) * ((1 << header.bits) - 1)).astype(">u2")
        return {b"bKGD": values[: 3 if header.has_color else 1].tobytes()}
    palette, wanted = coding[b"PLTE"], [round(255 * value) for value in color]
    distances = np.square(np.frombuffer(palette, np.uint8).reshape(-1, 3) - wanted).sum(axis=1)
    if distances.min() and len(distances) < 1 << header.bits:
        return {b"PLTE": palette + bytes(wanted), b"bKGD": bytes([len(distances)])}
    return {b"bKGD": bytes([int(distances.argmin())])}
