"""Putting new pixels into a PNG file, with all else that it holds."""

import struct
from collections.abc import Iterator

import numpy as np

from imgkmeans.io.formats.png import APPEARANCE, PIXELS, is_critical, join, read_chunks, trailer

_COLORED, _INDEXED, _WITH_ALPHA = 2, 3, 4  # colour types, the first and last also as their bits
_DELAY = slice(20, 24)  # of a frame's control chunk
# Not marked as safe to copy, but known to hold true of other colours, or restated for them.
_STILL_TRUE = APPEARANCE | {b"tIME", b"sPLT", b"bKGD", b"sBIT"}
# They only describe how the old pixels were stored: palette counts, and Apple's index of the data.
_OUTDATED = {b"hIST", b"iDOT"}


def unsafe_chunks(data: bytes) -> list[bytes]:
    """Return the kinds of chunk that PNG forbids an editor to carry over to other pixels."""
    known = PIXELS | _STILL_TRUE | _OUTDATED
    kinds = (kind for kind, _ in read_chunks(data) if kind not in known)
    return [kind for kind in kinds if is_critical(kind) or kind[3:].isupper()]


def recolored(original: bytes, new: bytes) -> bytes:
    """Return the original with the pixels of a PNG of the same size and number of frames."""
    old, fresh = list(read_chunks(original)), list(read_chunks(new))
    first_data = [kind for kind, _ in old].index(b"IDAT")
    dropped = PIXELS | _OUTDATED | {b"bKGD", b"sBIT"}
    before, after = (
        [(kind, body) for kind, body in part if kind not in dropped]
        for part in (old[:first_data], old[first_data:])
    )
    was = dict(old)
    coding = {kind: bytes(body) for kind, body in fresh if kind in (b"IHDR", b"PLTE", b"tRNS")}
    if b"sBIT" in was:
        coding[b"sBIT"] = _significant_bits(was, coding[b"IHDR"])
    if color := _background(was):
        coding |= _stated_background(color, coding)
    head, colors = (
        [(kind, coding[kind]) for kind in kinds if kind in coding]
        for kinds in ((b"IHDR", b"sBIT"), (b"PLTE", b"tRNS", b"bKGD"))
    )
    return join([*head, *before, *colors, *_frames(old, fresh), *after]) + trailer(original)


def _frames(
    old: list[tuple[bytes, memoryview]], fresh: list[tuple[bytes, memoryview]]
) -> Iterator[tuple[bytes, bytes | memoryview]]:
    """The new image data, with each delay as the very fraction that the original states."""
    delays = (body[_DELAY] for kind, body in old if kind == b"fcTL")
    for kind, body in fresh:
        if kind == b"fcTL":
            yield kind, b"".join([body[: _DELAY.start], next(delays), body[_DELAY.stop :]])
        elif kind in (b"acTL", b"IDAT", b"fdAT"):
            yield kind, body


def _significant_bits(was: dict[bytes, memoryview], header: bytes) -> bytes:
    bits, color_type = header[8:10]
    most, old_type = 8 if color_type == _INDEXED else bits, was[b"IHDR"][9]
    stated = [min(each, most) for each in was[b"sBIT"]] + [most] * 4
    rgb = stated[:3] if old_type & _COLORED else stated[:1] * 3
    alpha = stated[3 if old_type & _COLORED else 1]
    return bytes(rgb[: 3 if color_type & _COLORED else 1] + [alpha] * (color_type >= _WITH_ALPHA))


def _background(was: dict[bytes, memoryview]) -> list[float]:
    """The suggested background as RGB in 0..1; empty if there is none that makes sense."""
    stated, (bits, color_type) = was.get(b"bKGD", b""), was[b"IHDR"][8:10]
    if color_type == _INDEXED:
        return [value / 255 for value in was[b"PLTE"][3 * stated[0] :][:3]] if stated else []
    if len(stated) not in (2, 6):
        return []
    values = [min(value / ((1 << bits) - 1), 1) for (value,) in struct.iter_unpack(">H", stated)]
    return (values * 3)[:3]


def _stated_background(color: list[float], coding: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """A palette gains the colour if it has room; otherwise its nearest entry stands in."""
    bits, color_type = coding[b"IHDR"][8:10]
    if color_type != _INDEXED:
        values = np.rint(np.array(color) * ((1 << bits) - 1)).astype(">u2")
        return {b"bKGD": values[: 3 if color_type & _COLORED else 1].tobytes()}
    palette, wanted = coding[b"PLTE"], [round(255 * value) for value in color]
    distances = np.square(np.frombuffer(palette, np.uint8).reshape(-1, 3) - wanted).sum(axis=1)
    if distances.min() and len(distances) < 1 << bits:
        return {b"PLTE": palette + bytes(wanted), b"bKGD": bytes([len(distances)])}
    return {b"bKGD": bytes([int(distances.argmin())])}
