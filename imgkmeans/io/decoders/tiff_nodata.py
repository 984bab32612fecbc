"""TIFF: GDAL's value for missing pixels."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# GDAL takes floats within this relative distance for equal.
_TOLERANCE = 4 * float(np.finfo(np.float32).eps)
# Within this of a type's largest float, a tag is that float written with too few digits.
_NEAR_LARGEST = 0.01


def stated(page: Any) -> float | None:
    """Return the tag's number, in any C library's spelling; None if it holds none."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).strip().lower().replace(",", ".")
    if re.search(r"nan|#ind", text):
        return math.nan
    try:
        return float(re.sub(r"1\.#inf.*", "inf", text))
    except ValueError:
        return None


def fill_value(page: Any) -> float:
    """Return what a tile or strip that was never written holds."""
    value = stated(page) or 0
    if page.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return page.dtype.type(value)
    if page.dtype.kind not in "ui" or math.isnan(value):
        return 0
    limits = np.iinfo(page.dtype)
    return round(min(max(value, limits.min), limits.max))


def settle(samples: NDArray, page: Any) -> float | None:
    """Return the value of missing samples.

    The tag is decimal text, often rounded, so floats that are near enough count. Should they
    differ among themselves, they are made equal in place.
    """
    value = stated(page)
    if samples.dtype.kind != "f" or not value or not math.isfinite(value):
        return value
    low, high = _matching_range(value, samples.dtype)
    missing = samples >= low
    missing &= samples <= high
    if not missing.any():
        return value
    found = samples[np.unravel_index(missing.argmax(), missing.shape)]
    np.copyto(samples, found, where=missing)
    return float(found)


def _matching_range(value: float, dtype: np.dtype) -> NDArray:
    size, largest = abs(value), float(np.finfo(dtype).max)
    if abs(size / largest - 1) < _NEAR_LARGEST and dtype.itemsize > 2:
        ends = largest * (1 - _NEAR_LARGEST), largest
    elif dtype.itemsize == 2:  # it cannot hold -9999, which writers round up or down
        step = 2.0 ** (math.frexp(size)[1] - 11)
        ends = math.floor(size / step) * step, math.ceil(size / step) * step
    else:
        ends = size * (1 - _TOLERANCE), size * (1 + _TOLERANCE)
    with np.errstate(over="ignore"):
        return np.sort(np.copysign(ends, value)).astype(dtype)
