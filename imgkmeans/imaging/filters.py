"""Neighbourhood filters for flat images. Edge pixels repeat beyond the border."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import kernel, map_blocks

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]

_BLOCK_PIXELS = 1 << 20
_STRIP_BYTES = 1 << 18  # NumPy's passes over a strip of this size stay in the cache


def map_rows(function: Callable[[int, int], object], shape: tuple[int, ...]) -> None:
    """Call a function with the first row and the end of each strip of rows, in parallel."""
    rows = max(1, _BLOCK_PIXELS // shape[1])
    map_blocks(lambda strip: function(strip.start, strip.stop), shape[0], rows)


def smooth(plane: Plane) -> Plane:
    """A 3 by 3 binomial blur."""
    out, line = np.empty_like(plane), plane.shape[1] + 2
    map_rows(lambda top, end: _smooth(plane, top, end, np.empty(line, np.float32), out), out.shape)
    return out


def gradient_magnitude(plane: Plane) -> Plane:
    """The length of the gradient, per pixel of distance."""
    padded = np.pad(plane, 1, "edge")
    across, down = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    return np.sqrt(across * across + down * down) / 2


def box_mean(plane: Plane, radius: int) -> Plane:
    """The mean of the square that reaches `radius` pixels each way."""
    if radius == 0:
        return plane.copy()
    out = np.empty_like(plane)
    line = plane.shape[1] + 2 * radius + 1
    map_rows(
        lambda top, end: _box_mean(plane, top, end, radius, np.zeros((2, line)), out), out.shape
    )
    return out


def dilate(values: NDArray, radius: int) -> NDArray:
    """The greatest value in the square that reaches `radius` pixels each way."""
    return _extreme(values, radius, np.maximum)


def erode(values: NDArray, radius: int) -> NDArray:
    """The least value in the square that reaches `radius` pixels each way."""
    return _extreme(values, radius, np.minimum)


def near_outline(mask: Mask, radius: int) -> Mask:
    """The pixels that have the mask's other side within `radius`."""
    return dilate(mask, radius) != erode(mask, radius)


def border_pixels(image: NDArray) -> NDArray:
    """The outermost pixels, in order around the image."""
    return np.concatenate([image[0], image[:, -1], image[-1, ::-1], image[::-1, 0]])


def mean_square(planes: NDArray[np.float32]) -> Plane:
    """The mean of the planes' squares."""
    return np.einsum("c...,c...->...", planes, planes) / len(planes)


def rms_difference(planes: NDArray, others: NDArray) -> NDArray:
    """The root mean square difference over the planes."""
    return np.sqrt(mean_square(planes - others))


def _extreme(values: NDArray, radius: int, pick: np.ufunc) -> NDArray:
    """Each pass doubles the window's length, so the cost grows with the radius's logarithm."""
    height, width = values.shape
    down, across = min(radius, height - 1), min(radius, width - 1)
    pitch = width + 2 * across
    out = np.empty(values.shape, values.dtype)

    def filter_strip(strip: slice) -> None:
        rows = np.arange(strip.start - down, strip.stop + down)
        padded = np.empty((len(rows) + 1, pitch), values.dtype)  # shifts use up the extra row
        padded[:-1, across : across + width], padded[-1] = values.take(rows, 0, mode="clip"), 0
        padded[:, :across] = padded[:, across, None]
        padded[:, across + width :] = padded[:, across + width - 1, None]
        flat = padded.reshape(-1)
        for reach, stride in (down, pitch), (across, 1):
            window = 1
            while step := min(window, 2 * reach + 1 - window):
                flat = pick(flat[: -step * stride], flat[step * stride :])
                window += step
        out[strip] = flat[: (strip.stop - strip.start) * pitch].reshape(-1, pitch)[:, :width]

    map_blocks(filter_strip, height, max(_STRIP_BYTES // (pitch * values.itemsize), 8 * down, 1))
    return out


@kernel
def _smooth(plane: Plane, first: int, end: int, line: np.ndarray, out: Plane) -> None:
    height, width = plane.shape
    side = np.float32(0.25)
    for row in range(first, end):
        above, here, below = plane[max(row - 1, 0)], plane[row], plane[min(row + 1, height - 1)]
        for x in range(width):
            line[x + 1] = here[x] + side * ((above[x] - here[x]) + (below[x] - here[x]))
        line[0], line[width + 1] = line[1], line[width]
        for x in range(width):
            middle = line[x + 1]
            out[row, x] = middle + side * ((line[x] - middle) + (line[x + 2] - middle))


@kernel
def _box_mean(
    plane: Plane, first: int, end: int, radius: int, scratch: np.ndarray, out: Plane
) -> None:
    height, width = plane.shape
    sums, running = scratch[0], scratch[1]
    window = 2 * radius + 1
    for row in range(first - radius - 1, first + radius):
        entering = plane[min(max(row, 0), height - 1)]
        for x in range(width):
            sums[x] += entering[x]
    for row in range(first, end):
        entering, leaving = plane[min(row + radius, height - 1)], plane[max(row - radius - 1, 0)]
        for x in range(width):
            sums[x] += np.float64(entering[x]) - leaving[x]
        total = 0.0
        for x in range(width + 2 * radius):
            total += sums[np.uint64(min(max(x - radius, 0), width - 1))]
            running[x + 1] = total
        ahead, scale = running[window:], 1 / window**2
        for x in range(width):
            out[row, x] = (ahead[x] - running[x]) * scale
