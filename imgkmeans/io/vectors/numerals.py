"""Writing numbers as text from kernels, for files that hold millions of them."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel

LONGEST = 24  # the most characters that a number takes

_DIGITS = 7  # significant digits, as many as a float32 has
_ZERO, _MINUS, _POINT, _EXPONENT = b"0-.e"


def to_text(values: NDArray) -> NDArray[np.uint8]:
    """A row of JSON for each number, padded with zero bytes. What is not finite is null."""
    text, is_finite = np.zeros((len(values), LONGEST), np.uint8), np.isfinite(values)
    decimals, is_float = np.zeros(len(values), np.int64), values.dtype.kind == "f"
    if is_float:
        values = np.where(is_finite & (np.abs(values) > 1e-300), values, 0)
        decimals += _DIGITS - 1 - np.floor(np.log10(np.abs(values) + (values == 0))).astype(int)
        values = np.rint(values * 10.0**decimals)
    longest = _put_numbers(values.astype(np.int64), decimals, is_float, text)
    text[~is_finite, :4] = np.frombuffer(b"null", np.uint8)
    return text[:, : max(longest, 4)]


@inline
def put_decimal(out: NDArray, at: int, value: int, decimals: int) -> int:
    """Write ``value / 10**decimals`` without trailing zeros; return where it ends."""
    ten, rest = np.uint64(10), np.uint64(abs(value))
    while decimals and not rest % ten:
        rest, decimals = rest // ten, decimals - 1
    digits, bound = 1, ten
    while rest >= bound or digits <= decimals:
        digits, bound = digits + 1, bound * ten
    out[at] = _MINUS
    end = at = at + (value < 0) + digits + (decimals > 0)
    for place in range(digits):
        if place == decimals > 0:
            at = put_byte(out, at - 1, _POINT) - 1
        at -= 1
        out[np.uint64(at)], rest = np.uint64(_ZERO) + rest % ten, rest // ten
    return end


@inline
def put_byte(out: NDArray, at: int, byte: int) -> int:
    """Write one character; return where it ends."""
    out[np.uint64(at)] = byte
    return at + 1


@kernel
def _put_numbers(values: NDArray, decimals: NDArray, is_float: bool, text: NDArray) -> int:
    """Write each ``value / 10**decimals`` into its row; return the longest row's length."""
    longest = 0
    for row in range(len(values)):
        out, value, places = text[row], values[row], decimals[row]
        if 0 <= places <= 2 * _DIGITS:
            end = put_decimal(out, 0, value, places)
            if is_float and value % 10**places == 0:  # or a GIS takes the column for integers
                end = put_byte(out, put_byte(out, end, _POINT), _ZERO)
        else:
            end = put_byte(out, put_decimal(out, 0, value, _DIGITS - 1), _EXPONENT)
            end = put_decimal(out, end, _DIGITS - 1 - places, 0)
        longest = max(longest, end)
    return longest
