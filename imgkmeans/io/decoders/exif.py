"""The three EXIF facts that matter here. Pillow's reader would add a tenth to the start-up."""

import struct
from typing import NamedTuple

_ORIENTATION, _RESOLUTIONS, _UNIT = 274, (282, 283), 296
_EXIF_FOLDER, _INTEROPERABILITY_FOLDER, _COLOR_RULE = 34665, 40965, 1
UNITS_PER_INCH = {2: 1.0, 3: 2.54}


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
