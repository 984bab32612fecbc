"""EXIF, cut down to what decides how a picture is shown."""

import struct

from imgkmeans.io.decoders.exif import read_exif

_SHORT, _LONG, _RATIONAL, _TEXT = 3, 4, 5, 2
_ORIENTATION, _RESOLUTIONS, _EXIF_FOLDER = 274, (282, 283), 34665
_COLOR_SPACE, _UNCALIBRATED, _INTEROPERABILITY_FOLDER, _COLOR_RULE = 40961, 0xFFFF, 40965, 1
# The block's layout: a header, the two resolutions, the folders that state Adobe RGB, the main one.
_RESOLUTIONS_AT, _RULE_FOLDER_AT, _EXIF_FOLDER_AT, _MAIN_FOLDER_AT = 8, 24, 42, 72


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
