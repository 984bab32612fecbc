"""The three EXIF facts that decide how a picture is shown.

Pillow's reader would add a tenth to the command's start-up. An IFD is a directory of tags.
"""

import struct
from typing import NamedTuple

_ORIENTATION, _RESOLUTIONS, _UNIT = 274, (282, 283), 296
_EXIF_IFD, _INTEROP_IFD, _INTEROP_INDEX = 34665, 40965, 1
_COLOR_SPACE, _UNCALIBRATED = 40961, 0xFFFF
UNITS_PER_INCH = {2: 1.0, 3: 2.54}  # by the code of a resolution's unit: inch or centimetre
EXIF_PREFIX = b"Exif\0\0"


class Exif(NamedTuple):
    """The facts. Cameras set a flag for Adobe RGB instead of embedding its profile."""

    orientation: int = 1
    dpi: tuple[float, ...] | None = None
    adobe_rgb: bool = False


def read_exif(data: bytes) -> Exif:
    """Read an EXIF block as far as it is intact."""
    data = data.removeprefix(EXIF_PREFIX)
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
        (start,) = struct.unpack(order + "I", pointer)
        numerator, denominator = struct.unpack_from(order + "II", data, start)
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
    exif, tags = read_exif(bytes(block)), dict[int, object]()
    if 1 < exif.orientation <= 8:
        tags[_ORIENTATION] = exif.orientation
    if exif.dpi and all(1 <= dpi < 1e6 for dpi in exif.dpi):
        tags.update(zip(_RESOLUTIONS, exif.dpi, strict=True))
    if exif.adobe_rgb:
        tags[_EXIF_IFD] = {_COLOR_SPACE: _UNCALIBRATED, _INTEROP_IFD: {_INTEROP_INDEX: "R03"}}
    if not tags:
        return b""
    from PIL import Image

    (written := Image.Exif()).update(tags)
    return written.tobytes().removeprefix(EXIF_PREFIX)
