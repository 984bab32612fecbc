"""Sixteen numbers at once, for kernel loops that LLVM does not vectorise by itself.

Lanes take ``+ - * / & | ^ << >>`` and comparisons, with each other or with a scalar, which is cast
to the lanes' type. LLVM splits them to fit the processor's registers. Arrays are addressed by flat
position, whatever their shape, and must be padded so that all sixteen positions exist.

These are declarations: they run only inside kernels, as `lane_lowering` defines them.
"""

import ctypes
import math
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
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # quicker than `raw.ctypes`
    return np.ndarray(shape, dtype, raw, -address % _CACHE_LINE)


def load(array: np.ndarray, start: int) -> Lanes:
    """The sixteen values from a position on."""


def store(array: np.ndarray, start: int, values: Lanes) -> None:
    """Write sixteen values, converted to the array's type."""


def prefetch(array: np.ndarray, position: int) -> None:
    """Start to bring a value into the cache, for a later load. It may lie past the array."""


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


def absolute(values: Lanes) -> Lanes:
    """Floats without their signs."""


def sqrt(values: Lanes) -> Lanes:
    """Square roots."""


def pair_products(first: Lanes, second: Lanes) -> Lanes:
    """Dot products of int32 lanes that each hold two int16: twice the work of a multiplication."""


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
