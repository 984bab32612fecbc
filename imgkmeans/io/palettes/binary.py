"""Binary palettes: Adobe's colour tables and swatch exchange files, and Microsoft's RIFF."""

import struct

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.palettes.notation import check_count, to_hex
from imgkmeans.io.profiles import cmyk_to_srgb, lab_to_srgb

# 256 colours, then optionally their count and an index that editors fill in at random.
ACT_SIZES = (768, 772)
_ASE_COLOR, _ASE_PROCESS_COLOR = 1, 2
_DAMAGED = "it is damaged or cut short; export it again."


def read_act(data: bytes) -> NDArray:
    """Read an .act file, or a .pal file that is a bare table."""
    if len(data) not in ACT_SIZES:
        raise InputError(_DAMAGED)
    count = int.from_bytes(data[768:770]) or 256
    return np.frombuffer(data, np.uint8, 768).reshape(256, 3)[:count].copy()


def read_riff(data: bytes) -> NDArray:
    """Read a .pal file of Windows. Each colour's fourth byte is flags, not alpha."""
    _, _, table = data.partition(b"data")
    count = int.from_bytes(table[6:8], "little")
    if len(table) < 8 + 4 * count:
        raise InputError(_DAMAGED)
    return np.frombuffer(table, np.uint8, 4 * count, 8).reshape(-1, 4)[:, :3].copy()


def read_ase(data: bytes) -> NDArray:
    """Read an .ase file: the colours of all its groups."""
    starts, position, blocks = [], 12, int.from_bytes(data[8:12])
    try:
        for _ in range(blocks):
            kind, length = struct.unpack_from(">HI", data, position)
            if kind == _ASE_COLOR:
                (name_length,) = struct.unpack_from(">H", data, position + 6)
                starts.append(position + 8 + 2 * name_length)
                check_count(len(starts))
            position += 6 + length
        colors = [_ase_color(data, start) for start in starts]
    except (struct.error, KeyError):
        raise InputError(_DAMAGED) from None
    return np.array(colors, np.uint8).reshape(-1, 3)


def encode_act(colors: NDArray) -> bytes:
    """Encode an .act file."""
    return colors.tobytes().ljust(768, b"\0") + struct.pack(">HH", len(colors), 0xFFFF)


def encode_ase(colors: NDArray) -> bytes:
    """Encode an .ase file, naming each colour by its hex code."""
    blocks = [struct.pack(">4sHHI", b"ASEF", 1, 0, len(colors))]
    for color, code in zip(colors / 255, to_hex(colors), strict=True):
        name = struct.pack(">H", len(code) + 1) + f"{code}\0".encode("utf-16-be")
        body = name + struct.pack(">4s3fH", b"RGB ", *color, _ASE_PROCESS_COLOR)
        blocks.append(struct.pack(">HI", _ASE_COLOR, len(body)) + body)
    return b"".join(blocks)


def _ase_color(data: bytes, position: int) -> NDArray:
    model = data[position : position + 4].upper()
    count = {b"RGB ": 3, b"LAB ": 3, b"CMYK": 4, b"GRAY": 1}[model]
    values = np.nan_to_num(struct.unpack_from(f">{count}f", data, position + 4))
    if model == b"LAB ":
        return lab_to_srgb(values * [100, 1, 1], np.uint8)
    rgb = cmyk_to_srgb(values, None) if model == b"CMYK" else np.resize(values, 3)
    return to_depth(rgb, np.uint8)
