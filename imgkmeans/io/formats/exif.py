"""The three EXIF facts that decide how a picture is shown.

Pillow's reader would add a tenth to the command's start-up. An IFD is a directory of tags.
"""

import struct
from typing import NamedTuple

_ORIENTATION, _RESOLUTIONS, _UNIT = 274, (282, 283), 296
_EXIF_IFD, _INTEROP_IFD, _INTEROP_INDEX = 34665, 40965, 1
_COLOR_SPACE, _UNCALIBRATED = 40961, 0xFFFF
UNITS_PER_INCH = {2: 1.0, 3: 2.54}

_SHORT, _LONG, _RATIONAL, _TEXT = 3, 4, 5, 2
# The block's layout: a header, the two resolutions, the IFDs that state Adobe RGB, the main one.
_RESOLUTIONS_AT, _INTEROP_IFD_AT, _EXIF_IFD_AT, _MAIN_IFD_AT = 8, 24, 42, 72


class Exif(NamedTuple):
    """``adobe_rgb`` is how cameras state that space, without embedding a profile."""

    orientation: int = 1
    dpi: tuple[float, ...] | None = None
    adobe_rgb: bool = False


def read_exif(data: bytes) -> Exif:
    """Read an EXIF block as far as it is intact."""
    data = data.removeprefix(b"Exif\0\0")
    order = "<" if data.startswith(b"II") else ">"

    def read_ifd(pointer: bytes) -> dict[int, bytes]:
        (start,) = struct.unpack(order + "I", pointer)
        (count,) = struct.unpack_from(order + "H", data, start)
        entries = data[start + 2 : start + 2 + 12 * count]
        return dict(struct.iter_unpack(order + "H6x4s", entries[: len(entries) // 12 * 12]))

    def short(value: bytes) -> int:
        first, second = struct.unpack(order + "HH", value)
        return first or second  # also right if it was stored as a long

    def rational(pointer: bytes) -> float:
        numerator, denominator = struct.unpack_from(
            order + "II", data, *struct.unpack(order + "I", pointer)
        )
        return numerator / denominator if denominator else 0

    exif = Exif()
    try:
        tags = read_ifd(data[4:8])
        if _ORIENTATION in tags:
            exif = exif._replace(orientation=short(tags[_ORIENTATION]))
        scale = UNITS_PER_INCH.get(short(tags[_UNIT]) if _UNIT in tags else 2)
        if scale and all(tag in tags for tag in _RESOLUTIONS):
            exif = exif._replace(dpi=tuple(scale * rational(tags[tag]) for tag in _RESOLUTIONS))
        index = read_ifd(read_ifd(tags[_EXIF_IFD])[_INTEROP_IFD])[_INTEROP_INDEX]
        return exif._replace(adobe_rgb=index == b"R03\0")
    except (KeyError, struct.error):
        return exif


def essential_exif(block: bytes | memoryview) -> bytes:
    """Return a new block with the orientation, resolution and colour space; empty without any."""
    exif = read_exif(bytes(block))
    entries, resolutions = [], bytes(16)
    if 1 < exif.orientation <= 8:
        entries.append((_ORIENTATION, _SHORT, 1, exif.orientation))
    if exif.dpi and all(1 <= dpi < 1e6 for dpi in exif.dpi):
        resolutions = b"".join(struct.pack("<II", round(1000 * dpi), 1000) for dpi in exif.dpi)
        entries += [
            (tag, _RATIONAL, 1, _RESOLUTIONS_AT + 8 * at) for at, tag in enumerate(_RESOLUTIONS)
        ]
    adobe_rgb = bytes(_MAIN_IFD_AT - _INTEROP_IFD_AT)
    if exif.adobe_rgb:
        entries.append((_EXIF_IFD, _LONG, 1, _EXIF_IFD_AT))
        adobe_rgb = _packed_ifd(
            (_INTEROP_INDEX, _TEXT, 4, int.from_bytes(b"R03\0", "little"))
        ) + _packed_ifd(
            (_COLOR_SPACE, _SHORT, 1, _UNCALIBRATED),
            (_INTEROP_IFD, _LONG, 1, _INTEROP_IFD_AT),
        )
    header = b"II*\0" + struct.pack("<I", _MAIN_IFD_AT)
    return header + resolutions + adobe_rgb + _packed_ifd(*entries) if entries else b""


def _packed_ifd(*entries: tuple[int, int, int, int]) -> bytes:
    packed = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return struct.pack("<H", len(entries)) + packed + bytes(4)
