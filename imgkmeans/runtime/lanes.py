"""Sixteen numbers at once, for kernel loops that LLVM does not vectorise by itself.

Lanes take ``+ - * / & | ^ << >>`` and comparisons, with each other or with a scalar, which is cast
to the lanes' type. LLVM splits them to fit the processor's registers. Arrays are addressed by flat
position, whatever their shape, and must be padded so that all sixteen positions exist.

These are declarations: they run only inside kernels, as `lane_lowering` defines them.
"""

from typing import Any

import numpy as np

WIDTH = 16
_CACHE_LINE = 64

Lanes = Any


def padded(count: int, multiple: int = WIDTH) -> int:
    """A count rounded up to whole groups (for use outside kernels)."""
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An unfilled array on a cache-line boundary, where loads are fastest (outside kernels)."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def load(array: np.ndarray, start: int) -> Lanes:
    """The sixteen values from a position on."""


def store(array: np.ndarray, start: int, values: Lanes) -> None:
    """Write sixteen values, converted to the array's type."""


def gather(array: np.ndarray, positions: Lanes) -> Lanes:
    """The values at sixteen positions."""


def splat(value: Any) -> Lanes:
    """One value in every lane."""


def numbers() -> Lanes:
    """0 to 15, as int32."""


def convert(values: Lanes, dtype: Any) -> Lanes:
    """Values as another type; floats are cut toward zero."""


def reinterpret(values: Lanes, dtype: Any) -> Lanes:
    """The same bits as another type of the same size."""


def where(mask: Lanes, chosen: Lanes, other: Lanes) -> Lanes:
    """Pick lane by lane."""


def minimum(first: Lanes, second: Lanes) -> Lanes:
    """The smaller, lane by lane."""


def maximum(first: Lanes, second: Lanes) -> Lanes:
    """The larger, lane by lane."""


def sqrt(values: Lanes) -> Lanes:
    """Square roots."""


def smallest(values: Lanes) -> Any:
    """The least lane."""


def largest(values: Lanes) -> Any:
    """The greatest lane."""


def total(values: Lanes) -> Any:
    """The sum of the lanes, in a fixed order."""


def bits(mask: Lanes) -> Any:
    """A comparison's result as an integer, lane 0 in the lowest bit."""


def lowest_bit(word: int) -> Any:
    """The position of an integer's lowest set bit."""
