"""The three EXIF facts that decide how a picture is shown.

Pillow's reader would add a tenth to the command's start-up.
"""

import struct
from typing import NamedTuple

_ORIENTATION, _RESOLUTIONS, _UNIT = 274, (282, 283), 296
_EXIF_FOLDER, _INTEROPERABILITY_FOLDER, _COLOR_RULE = 34665, 40965, 1
_COLOR_SPACE, _UNCALIBRATED = 40961, 0xFFFF
UNITS_PER_INCH = {2: 1.0, 3: 2.54}

_SHORT, _LONG, _RATIONAL, _TEXT = 3, 4, 5, 2
# The block's layout: a header, the two resolutions, the folders that state Adobe RGB, the main one.
_RESOLUTIONS_AT, _RULE_FOLDER_AT, _EXIF_FOLDER_AT, _MAIN_FOLDER_AT = 8, 24, 42, 72


class Exif(NamedTuple):
    """``adobe_rgb`` is how cameras state that space, without embedding a profile."""

    orientation: int = 1
    dpi: tuple[float, ...] | None = None
    adobe_rgb: bool = False


def read_exif(data: bytes) -> Exif:
    """Read an EXIF block as far as it is intact."""
    data = data.removeprefix(b"Exif\0\0")
    order = "<" if data.startswith(b"II") else ">"

    def folder(pointer: bytes) -> dict[int, bytes]:
        (start,) = struct.unpack(order + "I", pointer)
        (count,) = struct.unpack_from(order + "H", data, start)
        entries = data[start + 2 : start + 2 + 12 * count]
        return dict(struct.iter_unpack(order + "H6x4s", entries[: len(entries) // 12 * 12]))

    def short(value: bytes) -> int:
        first, second = struct.unpack(order + "HH", value)
        return first or second  # also right if it was stored as a long

    def rational(pointer: bytes) -> float:
        above, below = struct.unpack_from(order + "II", data, *struct.unpack(order + "I", pointer))
        return above / below if below else 0

    exif = Exif()
    try:
        tags = folder(data[4:8])
        if _ORIENTATION in tags:
            exif = exif._replace(orientation=short(tags[_ORIENTATION]))
        scale = UNITS_PER_INCH.get(short(tags[_UNIT]) if _UNIT in tags else 2)
        if scale and all(tag in tags for tag in _RESOLUTIONS):
            exif = exif._replace(dpi=tuple(scale * rational(tags[tag]) for tag in _RESOLUTIONS))
        rule = folder(folder(tags[_EXIF_FOLDER])[_INTEROPERABILITY_FOLDER])[_COLOR_RULE]
        return exif._replace(adobe_rgb=rule == b"R03\0")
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
    adobe_rgb = bytes(_MAIN_FOLDER_AT - _RULE_FOLDER_AT)
    if exif.adobe_rgb:
        entries.append((_EXIF_FOLDER, _LONG, 1, _EXIF_FOLDER_AT))
        adobe_rgb = _folder((_COLOR_RULE, _TEXT, 4, int.from_bytes(b"R03\0", "little"))) + _folder(
            (_COLOR_SPACE, _SHORT, 1, _UNCALIBRATED),
            (_INTEROPERABILITY_FOLDER, _LONG, 1, _RULE_FOLDER_AT),
        )
    header = b"II*\0" + struct.pack("<I", _MAIN_FOLDER_AT)
    return header + resolutions + adobe_rgb + _folder(*entries) if entries else b""


def _folder(*entries: tuple[int, int, int, int]) -> bytes:
    packed = b"".join(struct.pack("<HHII", *entry) for entry in entries)
    return struct.pack("<H", len(entries)) + packed + bytes(4)
