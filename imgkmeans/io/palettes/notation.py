"""Colours as people type them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth, to_rgba, without_opaque_alpha
from imgkmeans.io.formats import MOST_COLORS

MOST_BYTES = 16_000_000  # of a palette file; the longest that we write has about 11 MB

# A call such as rgb(1, 2, 3), or a word between commas, semicolons, spaces, quotes or brackets.
_WORD = re.compile(r"""\w+\s*\([^)]{0,60}\)|[^\s,;"'\[\]]+""")
_HEX = re.compile(r"(?:#|0x)?([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_CSS_RGB = re.compile(r"rgba?\((\d+)[, ]+(\d+)[, ]+(\d+)(?:[, /]+(\d*\.?\d+)(%?))?\)")


def parse_colors(colors: Any) -> NDArray:
    """Return (count, 3) colours, or (count, 4) if one of them is not opaque.

    ``colors`` is text with any number of colours, one colour as three or four numbers, or a
    sequence or array of either. Whole numbers run to 255 and floats to 1; a uint16 array keeps its
    depth.
    """
    if shape := getattr(colors, "shape", ()):  # a lazy array is judged before it is computed
        check_count(max(prod(shape[:-1]), prod(shape) // 4))
        colors = np.asarray(colors)
    if isinstance(colors, str) or not isinstance(colors, Iterable) or _is_one_color(colors):
        colors = [colors] if not isinstance(colors, np.ndarray) else colors[None]
    colors = _on_one_scale(list(colors))
    groups = [_from_text(item) if isinstance(item, str) else _from_numbers(item) for item in colors]
    if not groups:
        return np.empty((0, 3), np.uint8)
    deepest = np.result_type(*{group.dtype for group in groups})
    return without_opaque_alpha(np.concatenate([to_depth(group, deepest) for group in groups]))


def to_hex(entries: NDArray) -> list[str]:
    """Return ``#rrggbb`` for each entry, or ``#rrggbbaa`` for one that is not opaque."""
    codes = (color.tobytes().hex() for color in to_rgba(to_depth(entries, np.uint8)))
    return [f"#{code.removesuffix('ff')}" for code in codes]


def check_count(count: int) -> None:
    """Refuse more colours than a palette can have."""
    if count > MOST_COLORS:
        raise InputError(f"there are more than {MOST_COLORS:,} colours; give fewer.")


def _on_one_scale(colors: list[Any]) -> list[Any]:
    """If the numbers are floats up to 1, take its whole ones as floats: (1, 0, 0) is red."""
    rows = [color for color in colors if isinstance(color, list | tuple) and _is_one_color(color)]
    parts = [part for row in rows for part in row]
    if not any(isinstance(part, float | np.floating) for part in parts) or max(parts) > 1:
        return colors
    numeric = set(map(id, rows))
    return [np.array(color, float) if id(color) in numeric else color for color in colors]


def _is_one_color(colors: Any) -> bool:
    if not isinstance(colors, list | tuple | np.ndarray) or not len(colors):
        return False
    return all(isinstance(part, int | float | np.number) for part in colors)


def _from_text(text: str) -> NDArray[np.uint8]:
    return np.array([color_of(word) for word in words_of(text)], np.uint8).reshape(-1, 4)


def words_of(text: str) -> list[str]:
    """Split text into a lower-case word for each colour."""
    words = [match[0] for match in islice(_WORD.finditer(text.lower()), MOST_COLORS + 1)]
    check_count(len(words))
    # Three-digit codes need no "#", so "255 128 000" could be one colour or three.
    numbers = [word for word in words if word.isdecimal() and len(word) <= 3]
    if len(numbers) > 2 and max(map(int, numbers)) <= 255 and numbers == words:
        raise InputError(
            f"{text.strip()[:40]!r} could be hex codes or RGB numbers; write #{numbers[0]:0>3} "
            f"for a code, or rgb({', '.join(numbers[:3])}) for numbers."
        )
    return words


def color_of(word: str) -> tuple[int, ...]:
    """Return the red, green, blue and alpha of one lower-case word."""
    color: tuple[int, ...] = ()
    if match := _HEX.fullmatch(word):
        digits = match[1] if len(match[1]) > 4 else "".join(2 * digit for digit in match[1])
        color = tuple(bytes.fromhex(digits))
    elif match := _CSS_RGB.fullmatch(re.sub(r"\s*([()])\s*", r"\1", word[:100])):
        opacity = float(match[4] or 1) / (100 if match[5] else 1)
        color = (*map(int, match.groups()[:3]), round(255 * opacity))
    elif word == "transparent":
        color = (0, 0, 0, 0)
    else:
        from PIL import ImageColor

        with suppress(ValueError):
            color = ImageColor.getrgb(word)
    if not color or max(color) > 255:
        raise InputError(
            f"{word[:40]!r} is not a colour; write one as #ff8800, f80, orange or rgb(255, 136, 0)."
        )
    return (*color, 255)[:4]


def _from_numbers(numbers: Any) -> NDArray:
    if not _is_one_color(numbers) or len(numbers) > 4:
        raise InputError(f"{numbers!r} is not a colour; give text, or red, green and blue numbers.")
    color = np.asarray(numbers)[None]
    if color.dtype.kind == "f" and color.min() >= 0 and color.max() <= 1:
        return to_rgba(color.astype(np.float32))
    if color.dtype == np.uint16:
        return to_rgba(color)
    if color.dtype.kind in "iu" and color.min() >= 0 and color.max() <= 255:
        return to_rgba(color.astype(np.uint8))
    raise InputError(
        f"{color[0].tolist()} is not a colour; use whole numbers up to 255, floats up to 1, "
        "or a uint16 array."
    )
