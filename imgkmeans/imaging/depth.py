"""Colour values at different depths: unsigned integers over their full range, floats in 0..1."""

from functools import cache

import numpy as np
from numpy.typing import DTypeLike, NDArray


@cache
def full_scale(dtype: DTypeLike) -> int:
    """Return the value of white. Signed integers count as 8-bit, since Python lists become them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "u":
        return (1 << 8 * dtype.itemsize) - 1
    return 255 if dtype.kind == "i" else 1


def to_depth(colors: NDArray, dtype: DTypeLike) -> NDArray:
    """Return the same colours in another dtype, rounded to the nearest."""
    if colors.dtype == (dtype := np.dtype(dtype)):
        return colors
    scale = full_scale(dtype) / full_scale(colors.dtype)
    if scale == 1:
        return cast(colors, dtype)
    precise = np.promote_types(np.promote_types(colors.dtype, dtype), np.float32)
    return cast(np.divide(colors, 1 / scale, dtype=precise), dtype)


def cast(values: NDArray, dtype: DTypeLike) -> NDArray:
    """Return the same numbers in another dtype, rounded and never wrapped around."""
    dtype = np.dtype(dtype)
    if values.dtype.kind == "f" and dtype.kind == "b":
        return values >= 0.5
    if values.dtype.kind == "f" and dtype.kind in "iu":
        values = np.rint(values).clip(*_limits(values.dtype, dtype))
    return values.astype(dtype, copy=False)


@cache
def _limits(floats: np.dtype, integers: np.dtype) -> tuple[int, np.floating]:
    """As a float, a wide integer type's maximum would round up to a number that it cannot hold."""
    limits = np.iinfo(integers.str)
    return limits.min, np.nextafter(floats.type(limits.max + 1), 0)


def to_rgba(colors: NDArray) -> NDArray:
    """Widen grey, grey and alpha, or RGB on the last axis to RGBA."""
    channels = colors.shape[-1]
    rgba = np.empty((*colors.shape[:-1], 4), colors.dtype)
    for channel in range(3):  # NumPy is several times slower along a short last axis
        rgba[..., channel] = colors[..., channel if channels > 2 else 0]
    rgba[..., 3] = colors[..., -1] if channels in (2, 4) else full_scale(colors.dtype)
    return rgba


def stretch(values: NDArray, white: int) -> NDArray:
    """Spread values that run up to ``white``, such as 10-bit ones, over uint8 or uint16."""
    dtype = np.uint8 if white <= 255 else np.uint16
    if white == full_scale(dtype):
        return values.astype(dtype, copy=False)
    return to_depth(np.arange(white + 1) / white, dtype)[np.minimum(values, white)]


def straight_alpha(premultiplied: NDArray) -> NDArray:
    """Undo the multiplication of colours by the last channel."""
    alpha = to_depth(premultiplied[..., -1:], np.float32)
    straight = premultiplied.copy()
    straight[..., :-1] = cast(straight[..., :-1] / np.where(alpha > 0, alpha, 1), straight.dtype)
    return straight


def without_opaque_alpha(colors: NDArray) -> NDArray:
    """Drop the alpha of grey-and-alpha or RGBA colours if all of them are opaque."""
    if colors.shape[-1] in (2, 4) and (colors[..., -1] == full_scale(colors.dtype)).all():
        return np.ascontiguousarray(colors[..., :-1])
    return colors
