"""The package's own palette format: JSON that keeps the entries' depth and their shares."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.io.documents import is_version
from imgkmeans.io.limited import parse_json
from imgkmeans.io.palettes.notation import check_count, color_of, to_hex, words_of
from imgkmeans.io.palettes.triplets import are_numbers, grouped, read_rows

FORMAT, VERSION = "imgkmeans-palette", 1
_DTYPES = ("uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64")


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
    header = f'"format": "{FORMAT}", "version": {VERSION}, "dtype": "{entries.dtype.name}"'
    return f'{{{header}, "colors": [\n{lines}\n]}}\n'.encode()


def read(content: str) -> tuple[NDArray, NDArray | None]:
    """Read this format, or any list of colours that stands alone or under ``"colors"``."""
    document = parse_json(content)
    if not isinstance(document, dict):
        document = {"colors": document}
    if document.get("format") == FORMAT and not is_version(document.get("version"), VERSION):
        raise InputError(
            f"it has version {document.get('version')!r}, not {VERSION}; upgrade imgkmeans."
        )
    colors, dtype = document.get("colors"), document.get("dtype", "uint8")
    if not isinstance(colors, list) or dtype not in _DTYPES:
        raise InputError('it has no "colors" of a known "dtype"; list them as ["#ff8800", ...].')
    if colors and are_numbers(colors):
        colors = grouped(colors)
    check_count(len(colors))
    colors = [color if isinstance(color, dict) else {"hex": color} for color in colors]
    codes = _codes([color.get("hex") for color in colors])
    entries = _deepened(codes, [color.get("value") for color in colors], dtype)
    return entries, _shares([color.get("share") for color in colors])


def _codes(colors: list[Any]) -> NDArray[np.uint8]:
    codes = np.empty((len(colors), 4), np.uint8)
    for index, color in enumerate(colors):
        if isinstance(color, str):
            if len(words := words_of(color)) != 1:
                raise InputError(f"{color[:40]!r} is not one colour; give one to each entry.")
            codes[index] = color_of(words[0])
    if rows := [index for index, color in enumerate(colors) if not isinstance(color, str)]:
        codes[rows] = read_rows([colors[index] for index in rows])
    return codes


def _deepened(codes: NDArray, values: list[Any], dtype: str) -> NDArray:
    """A deep value counts only while it matches the code, which is what people edit."""
    entries, white = to_depth(codes, dtype), full_scale(dtype)
    deep = entries.copy()
    for index, value in enumerate(values):
        if are_numbers(value, white) and len(value) in (3, 4):
            deep[index] = [*value, white][:4]
    return np.where((to_depth(deep, np.uint8) == codes).all(1, keepdims=True), deep, entries)


def _shares(shares: list[Any]) -> NDArray | None:
    if None in shares:
        return None
    if not are_numbers(shares, 1):
        raise InputError('a "share" is not a number from 0 to 1; correct it or take it out.')
    return np.array(shares, np.float64)
