"""Neighbourhood filters and resizing for flat images. Edge pixels repeat beyond the border."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import Fixed, inline, kernel, map_blocks

Plane = NDArray[np.float32]
Mask = NDArray[np.bool_]

_BLOCK_PIXELS = 1 << 20
_BAND_BYTES = 1 << 18  # NumPy's passes over a band of this size stay in the cache


def map_rows(function: Callable[[int, int], object], shape: tuple[int, ...]) -> None:
    """Call a function with the first row and the end of each band of rows, side by side."""
    rows = max(1, _BLOCK_PIXELS // shape[1])
    map_blocks(lambda band: function(band.start, band.stop), shape[0], rows)


def smooth(plane: Plane, out: Plane | None = None) -> Plane:
    """A 3 by 3 binomial blur, into a new plane or into another one, `out`."""
    out, line = np.empty_like(plane) if out is None else out, plane.shape[1] + 2
    map_rows(lambda top, end: _smooth(plane, top, end, np.empty(line, np.float32), out), out.shape)
    return out


def steepness(plane: Plane, out: Plane | None = None) -> Plane:
    """The length of the gradient, per pixel of distance, with `out` as for `smooth`."""
    out = np.empty_like(plane) if out is None else out
    map_rows(lambda top, end: _steepness(plane, top, end, out), out.shape)
    return out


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


def shrink(image: NDArray, factor: int) -> NDArray:
    """The means of squares of pixels, for a float32 plane or unsigned ``(height, width, n)``."""
    if factor == 1:
        return image
    height, width = image.shape[:2]
    out = np.empty((-(-height // factor), -(-width // factor), *image.shape[2:]), image.dtype)
    rows, small_rows = image.reshape(height, -1), out.reshape(len(out), -1)
    channels, rounding = Fixed(rows.shape[1] // width), np.float32(image.dtype.kind == "u") / 2

    def shrink_rows(first: int, end: int) -> None:
        sums = np.empty(small_rows.shape[1] * factor, np.float32)
        _shrink(rows, first, end, factor, channels, rounding, sums, small_rows)

    map_rows(shrink_rows, (len(out), width * factor))
    return out


def enlarge(plane: Plane, factor: int, shape: tuple[int, ...], out: Plane | None = None) -> Plane:
    """Undo `shrink` by bilinear interpolation. A plane of that shape, `out`, may be used for it."""
    if factor == 1:
        return plane
    out = np.empty(shape, np.float32) if out is None else out
    across = ((np.arange(shape[1]) + 0.5) / factor - 0.5).clip(0, plane.shape[1] - 1)
    columns, shares = across.astype(np.uint32), (across % 1).astype(np.float32)

    def enlarge_rows(first: int, end: int) -> None:
        lines = np.empty((2, shape[1]), np.float32)
        _enlarge(plane, first, end, factor, columns, shares, lines, out)

    map_rows(enlarge_rows, shape)
    return out


def fill_gaps(plane: Plane, known: Mask) -> Plane:
    """Replace unknown pixels with a smooth continuation of the known ones around them."""
    if known.all() or not known.any():
        return np.where(known, plane, np.float32(0))
    shares = shrink(known.astype(np.float32), 2)
    means = shrink(np.where(known, plane, np.float32(0)), 2) / np.maximum(shares, 0.25)
    return np.where(known, plane, enlarge(fill_gaps(means, shares > 0), 2, plane.shape))


def _extreme(values: NDArray, radius: int, pick: np.ufunc) -> NDArray:
    """Each pass doubles the window's length, so the cost grows with the radius's logarithm."""
    height, width = values.shape
    down, across = min(radius, height - 1), min(radius, width - 1)
    pitch = width + 2 * across
    out = np.empty(values.shape, values.dtype)

    def filter_band(band: slice) -> None:
        rows = np.arange(band.start - down, band.stop + down)
        padded = np.empty((len(rows) + 1, pitch), values.dtype)  # a spare row keeps the last whole
        padded[:-1, across : across + width], padded[-1] = values.take(rows, 0, mode="clip"), 0
        padded[:, :across], padded[:, across + width :] = (
            padded[:, across, None],
            padded[:, across + width - 1, None],
        )
        flat = padded.reshape(-1)
        for reach, stride in (down, pitch), (across, 1):
            window = 1
            while step := min(window, 2 * reach + 1 - window):
                flat = pick(flat[: -step * stride], flat[step * stride :])
                window += step
        out[band] = flat[: (band.stop - band.start) * pitch].reshape(-1, pitch)[:, :width]

    map_blocks(filter_band, height, max(_BAND_BYTES // (pitch * values.itemsize), 8 * down, 1))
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
def _steepness(plane: Plane, first: int, end: int, out: Plane) -> None:
    height, width = plane.shape
    for row in range(first, end):
        above, here, below = plane[max(row - 1, 0)], plane[row], plane[min(row + 1, height - 1)]
        for x in range(width - 2):
            across, down = here[x + 2] - here[x], below[x + 1] - above[x + 1]
            out[row, x + 1] = np.sqrt(across * across + down * down) * np.float32(0.5)
        for x in (0, width - 1):
            across = here[min(x + 1, width - 1)] - here[max(x - 1, 0)]
            down = below[x] - above[x]
            out[row, x] = np.sqrt(across * across + down * down) * np.float32(0.5)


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


@kernel
def _shrink(
    rows: np.ndarray,
    first: int,
    end: int,
    factor: int,
    channels: int,
    rounding: np.float32,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    height, length = rows.shape
    scale = np.float32(1 / factor**2)
    for row in range(first, end):
        sums[:] = 0
        for source in range(row * factor, (row + 1) * factor):
            line = rows[min(source, height - 1)]
            for at in range(length):
                sums[at] += np.float32(line[at])
        for at in range(length, len(sums)):
            sums[at] = sums[at - channels]
        # The same call thrice: with the usual factors compiled in, it vectorises.
        if factor == 2:
            _pool_across(sums, 2, channels, scale, rounding, out[row])
        elif factor == 4:
            _pool_across(sums, 4, channels, scale, rounding, out[row])
        else:
            _pool_across(sums, factor, channels, scale, rounding, out[row])


@inline
def _pool_across(
    sums: np.ndarray,
    factor: int,
    channels: int,
    scale: np.float32,
    rounding: np.float32,
    out: np.ndarray,
) -> None:
    for x in range(len(out) // channels):
        for channel in range(channels):
            total = np.float32(0)
            for step in range(factor):
                total += sums[np.uint64((x * factor + step) * channels + channel)]
            out[np.uint64(x * channels + channel)] = total * scale + rounding


@kernel
def _enlarge(
    plane: Plane,
    first: int,
    end: int,
    factor: int,
    columns: np.ndarray,
    shares: np.ndarray,
    lines: np.ndarray,
    out: Plane,
) -> None:
    last_row, last_column = len(plane) - 1, np.uint32(plane.shape[1] - 1)
    widened = -1  # small rows are widened once each, into the two lines in turn
    for row in range(first, end):
        down = min(max((row + 0.5) / factor - 0.5, 0.0), last_row)
        top = int(down)
        for small in range(max(top, widened + 1), top + 2):
            source, line = plane[min(small, last_row)], lines[small % 2]
            for x in range(len(columns)):
                left = source[columns[x]]
                right = source[min(np.uint32(columns[x] + 1), last_column)]
                line[x] = left + shares[x] * (right - left)
            widened = small
        upper, lower, share = lines[top % 2], lines[1 - top % 2], np.float32(down - top)
        for x in range(len(columns)):
            out[row, x] = upper[x] + share * (lower[x] - upper[x])
