"""Colours that JSON gives as numbers, whose scale and grouping only the whole list can tell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.palettes.notation import check_count

_PILLOW_TABLE = 768  # the numbers in a full table from Image.getpalette()


def are_numbers(values: Any, most: float = np.inf) -> bool:
    """Whether this is a list of numbers from 0 to `most`."""
    return isinstance(values, list) and all(
        type(value) in (int, float) and 0 <= value <= most for value in values
    )


def grouped(numbers: list[float]) -> list[list[float]]:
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


def read_rows(rows: list[Any]) -> NDArray[np.uint8]:
    """Return RGBA for lists of numbers that all run to 255, or all to 1. Alpha may be as in CSS."""
    for row in rows:
        if not (are_numbers(row, 255) and 1 <= len(row) <= 4):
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
    rgba[:, :3] = _bytes(rgb, is_unit)
    rgba[has_alpha, 3] = _bytes(alpha, alpha.max() <= 1)
    return rgba


def _bytes(numbers: NDArray, is_unit: bool) -> NDArray:
    if is_unit:
        return to_depth(numbers.astype(float), np.uint8)
    if (fractions := numbers[numbers % 1 > 0]).size:
        raise InputError(
            f"it has both {fractions[0]:g} and numbers above 1; use whole numbers up to 255, or "
            "floats up to 1."
        )
    return numbers
