"""The caller's array, checked once and then read a part at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from imgkmeans.core.points import Points, from_rows
from imgkmeans.errors import InputError
from imgkmeans.runtime import map_blocks

Result = TypeVar("Result")

_PART_VALUES = 1 << 19  # coordinates in a part: more need fewer calls, fewer fit the cache
_LEAST_PART = 1024  # points, however wide they are
# The sizes of coordinates whose squares, summed over any number of points, stay in range.
LARGEST_FLOAT32 = 1e11
_FLOAT32_RANGE, _FLOAT64_RANGE = (1e-9, LARGEST_FLOAT32), (1e-130, 1e130)


class Dataset(NamedTuple):
    """Rows of any real dtype, perhaps memory-mapped, which are copied into `Points` on demand."""

    array: np.ndarray
    dtype: np.dtype
    weights: np.ndarray | None = None  # divided by `weight_unit`, so that float32 can hold them
    weight_unit: float = 1.0

    @property
    def size(self) -> int:
        """The number of points."""
        return len(self.array)

    @property
    def dimensions(self) -> int:
        """The number of coordinates."""
        return self.array.shape[1]

    def part(self, block: slice) -> Points:
        """A run of the points."""
        return self._points(self.array[block], block)

    def take(self, chosen: np.ndarray) -> Points:
        """The points at some positions."""
        # `take` is quicker than indexing, but would first copy the whole of any other array.
        plain = self.array.flags.c_contiguous and self.array.flags.aligned
        return self._points(self.array.take(chosen, 0) if plain else self.array[chosen], chosen)

    def whole(self) -> Points:
        """A copy of all the points."""
        return self.part(slice(None))

    def _points(self, rows: np.ndarray, chosen: slice | np.ndarray) -> Points:
        return from_rows(rows, None if self.weights is None else self.weights[chosen], self.dtype)


Data = Points | Dataset


def each_part(data: Data, function: Callable[[Points, slice], Result]) -> list[Result]:
    """Call a function, in parallel, on each part of the points and the slice that it covers."""
    block = max(_PART_VALUES // data.dimensions, _LEAST_PART)
    return map_blocks(lambda place: function(data.part(place), place), data.size, block)


def checked(points: ArrayLike, weights: ArrayLike | None = None) -> Dataset:
    """Refuse what cannot be clustered, and choose the narrowest float that loses nothing."""
    array = real_array("points", points)
    if array.ndim != 2 or array.size == 0:
        raise InputError(
            f"points must have the shape (n, dimensions), at least (1, 1), not {array.shape}; "
            "use reshape(-1, 1) for plain values, or reshape(-1, channels) for pixels."
        )
    dtype = working_dtype("points", array)
    if weights is None:
        return Dataset(array, dtype)
    weights = real_array("weights", weights)
    if weights.shape != (len(array),):
        raise InputError(
            f"weights must have the shape ({len(array)},), one for each point, not {weights.shape}."
        )
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise InputError("weights must be finite, never negative, and not all zero.")
    unit = 2.0 ** (np.frexp(float(weights.max()))[1].item() - 1)
    scaled = np.divide(weights, unit, out=np.empty(len(array), dtype), dtype=np.float64)
    return Dataset(array, dtype, scaled, unit)


def real_array(name: str, values: ArrayLike) -> np.ndarray:
    """Values as an array of real numbers, without a copy if they are one."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; drop or fill them first.")
    try:
        array = np.asarray(_plain_tensor(values) if hasattr(values, "detach") else values)
        if array.dtype.kind == "O":
            array = array.astype(float)
        elif array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # JAX's bfloat16
            array = array.astype(np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} must be a dense, rectangular array of numbers: {error}"
        ) from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must be real numbers, not {array.dtype}.")
    return array


def _plain_tensor(tensor: Any) -> Any:
    """NumPy takes no PyTorch tensor that has gradients, or floats of a type that it lacks."""
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return tensor.detach().float() if is_narrow else tensor.detach()


def working_dtype(name: str, array: np.ndarray) -> np.dtype:
    """float32 if it holds both the values and their squares, else float64."""
    extremes = map_blocks(
        lambda rows: (array[rows].min(), array[rows].max()),
        len(array),
        max(_PART_VALUES // array.shape[1], 1),
    )
    largest = np.abs(np.array(extremes, float)).max()
    if not np.isfinite(largest):
        raise InputError(f"{name} contain NaN or infinity; drop or fill those rows first.")
    if np.can_cast(array.dtype, np.float32) and _within(largest, *_FLOAT32_RANGE):
        return np.dtype(np.float32)
    if _within(largest, *_FLOAT64_RANGE):
        return np.dtype(np.float64)
    raise InputError(f"{name} of size {largest:.1e} cannot be squared in float64; rescale them.")


def _within(size: float, low: float, high: float) -> bool:
    return size == 0 or low <= size <= high
