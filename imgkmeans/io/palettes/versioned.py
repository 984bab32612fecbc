"""The package's own palette format: JSON that keeps the entries' depth and their shares."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.depth import full_scale, to_depth, to_rgba
from imgkmeans.io.palettes.notation import parse_colors, to_hex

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
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        raise InputError(f"its JSON breaks on line {error.lineno}; correct it there.") from None
    except RecursionError:
        raise InputError('its JSON nests too deeply; list the colours as ["#ff8800"].') from None
    if not isinstance(document, dict):
        document = {"colors": document}
    if document.get("format") == FORMAT and str(document.get("version")) != str(VERSION):
        raise InputError(
            f"it has version {document.get('version')!r}, not {VERSION}; upgrade imgkmeans."
        )
    colors, dtype = document.get("colors"), document.get("dtype", "uint8")
    if not isinstance(colors, list) or dtype not in _DTYPES:
        raise InputError('it has no "colors" of a known "dtype"; list them as ["#ff8800", ...].')
    colors = [color if isinstance(color, dict) else {"hex": color} for color in colors]
    entries = np.array([_entry(color, dtype) for color in colors], dtype).reshape(-1, 4)
    return entries, _shares([color.get("share") for color in colors])


def _entry(color: dict[str, Any], dtype: str) -> NDArray:
    """The deep value counts only while it matches the code, which is what people edit."""
    coded = to_rgba(parse_colors([color.get("hex")]))
    if len(coded) != 1:
        raise InputError(f"{color.get('hex')!r} is not one colour; give one to each entry.")
    value = color.get("value", [])
    if _are_numbers(value, full_scale(dtype)) and len(value) in (3, 4):
        deep = to_rgba(np.array([value], dtype))
        if to_hex(deep) == to_hex(coded):
            return deep[0]
    return to_depth(coded[0], dtype)


def _shares(shares: list[Any]) -> NDArray | None:
    if None in shares:
        return None
    if not _are_numbers(shares, 1):
        raise InputError('a "share" is not a number from 0 to 1; correct it or take it out.')
    return np.array(shares, np.float64)


def _are_numbers(values: Any, most: int) -> bool:
    return isinstance(values, list) and all(
        isinstance(value, int | float) and 0 <= value <= most for value in values
    )
