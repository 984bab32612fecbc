"""Shrinking images by the means of blocks, and enlarging planes and labels again.

`shrink` and `enlarge` take a flat image by any factor. `halve` and `double_labels` are the steps of
a pyramid, for volumes too, and skip invalid pixels. Sizes round up, so no pixel is lost.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, Plane, map_rows
from imgkmeans.imaging.window import Shape
from imgkmeans.runtime import Fixed, inline, kernel, map_blocks
from imgkmeans.runtime.lanes import WIDTH

Lines = tuple[int, int, int, int]  # where a block's rows of pixels start

_BLOCK_VALUES = 1 << 19


class Halving(NamedTuple):
    """How a grid relates to a coarser one."""

    fine: Shape
    coarse: Shape
    halved: Shape  # 1 for each axis that is halved, else 0

    @classmethod
    def down(cls, fine: Shape, halved: Shape) -> "Halving":
        """The step from a shape that halves some of its axes, rounding up."""
        depth, height, width = ((n + half) >> half for n, half in zip(fine, halved, strict=True))
        return cls(fine, (depth, height, width), halved)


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


def enlarge(plane: Plane, factor: int, shape: tuple[int, ...]) -> Plane:
    """Undo `shrink` by bilinear interpolation."""
    if factor == 1:
        return plane
    out = np.empty(shape, np.float32)
    across = ((np.arange(shape[1]) + 0.5) / factor - 0.5).clip(0, plane.shape[1] - 1)
    columns, shares = across.astype(np.uint32), (across % 1).astype(np.float32)

    def enlarge_rows(first: int, end: int) -> None:
        lines = np.empty((2, shape[1]), np.float32)
        _enlarge(plane, first, end, factor, columns, shares, lines, out)

    map_rows(enlarge_rows, shape)
    return out


def resize(
    plane: NDArray, shape: tuple[int, ...], part: Sequence[tuple[float, float]] = ()
) -> Plane:
    """A plane or mask at any other size, by bicubic interpolation with antialiasing.

    `part` limits it to a range of its rows and one of its columns, as fractions.
    """
    from PIL import Image

    (top, bottom), (left, right) = np.array(part or [(0, 1), (0, 1)]) * np.c_[plane.shape,]
    image = Image.fromarray(plane.astype(np.float32))
    box = left, top, right, bottom
    return np.array(image.resize((shape[1], shape[0]), Image.Resampling.BICUBIC, box))


def fill_gaps(plane: Plane, known: Mask) -> Plane:
    """Replace unknown pixels with a smooth continuation of the known ones around them."""
    if known.all() or not known.any():
        return np.where(known, plane, np.float32(0))
    shares = shrink(known.astype(np.float32), 2)
    means = shrink(np.where(known, plane, np.float32(0)), 2) / np.maximum(shares, 0.25)
    return np.where(known, plane, enlarge(fill_gaps(means, shares > 0), 2, plane.shape))


def block_maxima(values: NDArray, factor: int) -> NDArray:
    """The greatest value in each square of pixels."""
    for _ in range(2):
        blocks = values[::factor].copy()
        for offset in range(1, factor):
            rows = values[offset::factor]
            np.maximum(blocks[: len(rows)], rows, out=blocks[: len(rows)])
        values = blocks.T
    return np.ascontiguousarray(values)


def enlarge_labels(labels: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Undo shrinking by 2, 4, 8... to a flat mask or label map, by repeating its pixels."""
    if labels.dtype == bool:
        return enlarge_labels(labels.view(np.uint8), shape).view(bool)
    step = Halving.down((1, shape[0], shape[1]), (0, 1, 1))
    if labels.shape != step.coarse[1:]:
        labels = enlarge_labels(labels, step.coarse[1:])
    out = np.empty(step.fine, labels.dtype)
    double_labels(np.ascontiguousarray(labels)[None], step, None, out)
    return out[0]


def halve(values: NDArray, valid: Mask | None, step: Halving) -> tuple[NDArray, Mask | None]:
    """The mean of each block's valid pixels, and which blocks have any.

    Values are whole numbers, ``(planes, pixels + WIDTH)``, with room for a last vector load.
    """
    depth, height, width = step.coarse
    means = np.empty((len(values), depth * height * width + WIDTH), values.dtype)
    any_valid = None if valid is None else np.empty(step.coarse, bool)
    # As bytes, since LLVM does not vectorise these loads of booleans.
    flags = None if valid is None else valid.reshape(-1).view(np.uint8)
    arrays = values, flags, means, any_valid
    map_blocks(
        lambda rows: _halve(*arrays, step, Fixed(step.halved[2]), rows.start, rows.stop),
        depth * height,
        1 + _BLOCK_VALUES // (width * len(values)),
    )
    return means, any_valid


def double_labels(
    labels: np.ndarray, step: Halving, valid: np.ndarray | None, out: np.ndarray
) -> None:
    """Give each valid pixel of `out` its block's label, and the others 0."""
    depth, height, width = step.fine
    map_blocks(
        lambda rows: _double(labels, step, valid, rows.start, rows.stop, out),
        depth * height,
        1 + _BLOCK_VALUES // width,
    )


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


@kernel
def _halve(
    values: np.ndarray,
    valid: np.ndarray | None,
    out: np.ndarray,
    out_valid: np.ndarray | None,
    step: Halving,
    across: int,
    first_row: int,
    last_row: int,
) -> None:
    """Every block is 2 by 2 by 2: along an axis where it has one pixel, that one counts twice."""
    depth, height, width = step.fine
    for row in range(first_row, last_row):
        coarse_z, coarse_y = row // step.coarse[1], row % step.coarse[1]
        z, y = coarse_z << step.halved[0], coarse_y << step.halved[1]
        start = (z * height + y) * width
        down = width * (step.halved[1] and y + 1 < height)
        back = height * width * (step.halved[0] and z + 1 < depth)
        lines = start, start + down, start + back, start + back + down
        for plane in range(len(values)):
            source, line = values[plane], out[plane, row * step.coarse[2] :]
            for x in range(width >> across):
                line[x] = _mean(source, valid, lines, x << across, across)
            if across & width:  # an odd column is left
                line[width >> 1] = _mean(source, valid, lines, width - 1, 0)
        if valid is not None and out_valid is not None:
            flags = out_valid[coarse_z, coarse_y]
            for x in range(width >> across):
                flags[x] = _total(valid, None, lines, x << across, across) > 0
            if across & width:
                flags[-1] = _total(valid, None, lines, width - 1, 0) > 0


@inline
def _mean(
    values: np.ndarray, valid: np.ndarray | None, lines: Lines, x: int, right: int
) -> np.int32:
    total = _total(values, valid, lines, x, right)
    if valid is None:
        return (total + 4) >> 3
    count = max(_total(valid, None, lines, x, right), np.int32(1))
    return np.int32(np.float32(total) / np.float32(count) + np.float32(0.5))


@inline
def _total(
    values: np.ndarray, valid: np.ndarray | None, lines: Lines, x: int, right: int
) -> np.int32:
    total = 0
    for corner in range(8):
        at = np.uint64(lines[corner >> 1] + x + right * (corner & 1))
        total += values[at] if valid is None else values[at] * valid[at]
    return np.int32(total)


@kernel
def _double(
    labels: np.ndarray,
    step: Halving,
    valid: np.ndarray | None,
    first_row: int,
    last_row: int,
    out: np.ndarray,
) -> None:
    _, height, width = step.fine
    for row in range(first_row, last_row):
        z, y = row // height, row % height
        blocks, line = labels[z >> step.halved[0], y >> step.halved[1]], out[z, y]
        if step.halved[2]:
            for x in range(width // 2):
                line[2 * x] = line[2 * x + 1] = blocks[x]
            line[-1] = blocks[-1]
        else:
            for x in range(width):
                line[x] = blocks[x]
        if valid is not None:
            for x in range(width):
                line[x] *= valid[z, y, x]
