"""Exponentials and logarithms of sixteen numbers at once, in float64, good to about 1e-12."""

import math

import numpy as np

from imgkmeans.errors import check_number
from imgkmeans.runtime import inline, lanes
from imgkmeans.runtime.lanes import Lanes

_LN2 = math.log(2)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # adding it leaves the nearest integer in the lowest bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_WIDEST = 700.0  # exponents beyond this leave float64
_EXP_SERIES = tuple(1 / math.factorial(degree) for degree in range(10, -1, -1))
_LOG_SERIES = tuple(2 / degree for degree in range(15, 0, -2))


def check_exponent(name: str, value: object) -> float:
    """Refuse an exponent if powers of it, or of ``1 / (exponent - 1)``, would overflow."""
    return check_number(name, value, 1.01, 8)


@inline
def exp(values: Lanes) -> Lanes:
    """e to the power of each value."""
    values = lanes.convert(values, np.float64)
    values = lanes.minimum(lanes.maximum(values, -_WIDEST), _WIDEST)
    rounded = values * (1 / _LN2) + _ROUNDER
    twos = (lanes.reinterpret(rounded, np.int64) + _EXPONENT_BIAS) << _MANTISSA_BITS
    rest = values - (rounded - _ROUNDER) * _LN2
    return _polynomial(_EXP_SERIES, rest) * lanes.reinterpret(twos, np.float64)


@inline
def log(values: Lanes) -> Lanes:
    """Natural logarithms of values that are not negative; about -709 for 0."""
    bits = lanes.reinterpret(lanes.convert(values, np.float64), np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    rest = lanes.reinterpret(bits - (twos << _MANTISSA_BITS), np.float64)
    ratio = (rest - 1) / (rest + 1)
    return ratio * _polynomial(_LOG_SERIES, ratio * ratio) + lanes.convert(twos, np.float64) * _LN2


@inline
def raised(values: Lanes, exponent: float) -> Lanes:
    """Values that are not negative, to a positive power."""
    values = lanes.convert(values, np.float64)
    if exponent == 1:
        return values
    if exponent == 2:
        return values * values
    return lanes.where(values > 0, exp(log(values) * exponent), 0)


@inline
def _polynomial(coefficients: tuple[float, ...], values: Lanes) -> Lanes:
    total = lanes.splat(coefficients[0])
    for degree in range(1, len(coefficients)):
        total = total * values + coefficients[degree]
    return total
