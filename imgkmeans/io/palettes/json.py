"""Palettes as JSON: our own, which keeps depth and shares, and other programs' lists."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.io.documents import Document, as_text
from imgkmeans.io.palettes.notation import MOST_BYTES, check_count, color_of, to_hex, words_of

_DOCUMENT = Document("palette", version=1, most_bytes=MOST_BYTES)
_DTYPES = ("uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64")

_PILLOW_TABLE = 768  # the numbers in a full table from Image.getpalette()


def encode(entries: NDArray, shares: NDArray | None) -> bytes:
    """Encode RGB or RGBA entries, one to a line. Deep ones get a value beside their hex code."""
    if entries.dtype.name not in _DTYPES:
        entries = to_depth(entries, np.uint8)
    colors: list[dict[str, Any]] = [{"hex": code} for code in to_hex(entries)]
    for index, color in enumerate(colors):
        if entries.dtype != np.uint8:
            color["value"] = entries[index].tolist()
        if shares is not None:
            color["share"] = float(shares[index])
    lines = ",\n".join(f"  {json.dumps(color)}" for color in colors)
    header = json.dumps(_DOCUMENT.header | {"dtype": entries.dtype.name}).removesuffix("}")
    return f'{header}, "colors": [\n{lines}\n]}}\n'.encode()


def read(data: bytes) -> tuple[NDArray, NDArray | None]:
    """Read this format, or any list of colours that stands alone or under ``"colors"``."""
    _DOCUMENT.check_size(data)
    document = _DOCUMENT.parse(as_text(data))
    if not isinstance(document, dict):
        document = {"colors": document}
    colors, dtype = document.get("colors"), document.get("dtype", "uint8")
    if not isinstance(colors, list) or dtype not in _DTYPES:
        raise InputError('it has no "colors" of a known "dtype"; list them as ["#ff8800", ...].')
    if colors and _are_numbers(colors):
        colors = _grouped(colors)
    check_count(len(colors))
    colors = [color if isinstance(color, dict) else {"hex": color} for color in colors]
    codes = _codes([color.get("hex") for color in colors])
    entries = _at_full_depth(codes, [color.get("value") for color in colors], dtype)
    return entries, _shares([color.get("share") for color in colors])


def _codes(colors: list[Any]) -> NDArray[np.uint8]:
    codes = np.empty((len(colors), 4), np.uint8)
    for index, color in enumerate(colors):
        if isinstance(color, str):
            if len(words := words_of(color)) != 1:
                raise InputError(f"{color[:40]!r} is not one colour; give one to each entry.")
            codes[index] = color_of(words[0])
    if rows := [index for index, color in enumerate(colors) if not isinstance(color, str)]:
        codes[rows] = _read_rows([colors[index] for index in rows])
    return codes


def _at_full_depth(codes: NDArray, values: list[Any], dtype: str) -> NDArray:
    """Use each entry's deep value, unless someone has edited its hex code to differ from that."""
    entries, white = to_depth(codes, dtype), full_scale(dtype)
    deep = entries.copy()
    for index, value in enumerate(values):
        if _are_numbers(value, white) and len(value) in (3, 4):
            deep[index] = [*value, white][:4]
    return np.where((to_depth(deep, np.uint8) == codes).all(1, keepdims=True), deep, entries)


def _shares(shares: list[Any]) -> NDArray | None:
    if None in shares:
        return None
    if not _are_numbers(shares, 1):
        raise InputError('a "share" is not a number from 0 to 1; correct it or take it out.')
    return np.array(shares, np.float64)


# --- Colours as numbers, whose scale and grouping only the whole list can tell ---


def _are_numbers(values: Any, most: float = np.inf) -> bool:
    """Whether this is a list of numbers from 0 to `most`."""
    return isinstance(values, list) and all(
        type(value) in (int, float) and 0 <= value <= most for value in values
    )


def _grouped(numbers: list[float]) -> list[list[float]]:
    """Split a flat list into RGB or RGBA colours."""
    check_count(len(numbers) // 4)
    sizes = [size for size in (3, 4) if len(numbers) % size == 0]
    if len(numbers) == _PILLOW_TABLE and max(numbers[3::4]) > min(numbers[3::4]):
        sizes = [3]
    if len(sizes) != 1:
        cause = "could be RGB or RGBA colours" if sizes else "are no whole RGB or RGBA colours"
        raise InputError(
            f"its {len(numbers):,} numbers {cause}; group them as [[255, 136, 0], [0, 0, 128]]."
        )
    return [numbers[start : start + sizes[0]] for start in range(0, len(numbers), sizes[0])]


def _read_rows(rows: list[Any]) -> NDArray[np.uint8]:
    """Return RGBA for lists of numbers that all run to 255, or all to 1. Alpha may be as in CSS."""
    for row in rows:
        if not (_are_numbers(row, 255) and 1 <= len(row) <= 4):
            raise InputError(
                f"{repr(row)[:40]} is not a colour; give text, or red, green and blue numbers up "
                "to 255 or up to 1."
            )
    colors = [row[:3] if len(row) > 2 else row[:1] * 3 for row in rows]
    has_alpha = np.array([len(row) % 2 == 0 for row in rows])
    alphas = [row[-1] for row in rows if len(row) % 2 == 0]
    rgb, alpha = np.array(colors), np.array(alphas or [0])
    is_unit = rgb.max() <= 1 and alpha.max() <= 1
    if is_unit and rgb.dtype.kind == alpha.dtype.kind == "i" and (rgb.any() or alpha.any()):
        raise InputError(
            "its numbers are all 0 or 1, so white could be 1 or 255; write 1.0, or hex codes."
        )
    if not is_unit and alpha.dtype.kind == "i" and alpha.max() == 1:
        raise InputError("an alpha of 1 could be opaque or all but clear; write 1.0 or 255.")
    rgba = np.full((len(rows), 4), 255, np.uint8)
    rgba[:, :3] = _to_8_bits(rgb, is_unit)
    rgba[has_alpha, 3] = _to_8_bits(alpha, alpha.max() <= 1)
    return rgba


def _to_8_bits(numbers: NDArray, is_unit: bool) -> NDArray:
    if is_unit:
        return to_depth(numbers.astype(float), np.uint8)
    if (fractions := numbers[numbers % 1 > 0]).size:
        raise InputError(
            f"it has both {fractions[0]:g} and numbers above 1; use whole numbers up to 255, or "
            "floats up to 1."
        )
    return numbers
