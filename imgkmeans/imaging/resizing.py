"""Shrinking images by the means of blocks, and enlarging planes and labels again.

Sizes round up, so no pixel is lost: the blocks along the far sides may be smaller than the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, Plane, map_rows
from imgkmeans.imaging.interpolation import between, interpolate_row
from imgkmeans.imaging.window import Shape, mask_rows
from imgkmeans.runtime import Fixed, inline, kernel, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_TASK_PIXELS = 1 << 19


class Halving(NamedTuple):
    """One step of an image pyramid, from a fine grid to a coarser one."""

    fine: Shape
    coarse: Shape
    halved: Shape  # 1 for each axis that is halved, else 0

    @classmethod
    def down(cls, fine: Shape, halved: Shape) -> "Halving":
        """The step from a shape that halves some of its axes, rounding up."""
        depth, height, width = ((n + half) >> half for n, half in zip(fine, halved, strict=True))
        return cls(fine, (depth, height, width), halved)


class _BlockRow(NamedTuple):
    """Scratch space for averaging one row of blocks."""

    channels: int
    rounding: np.floating  # a half for means that are whole numbers, or else 0
    sums: NDArray  # down each column of pixels
    counts: NDArray[np.uint16]  # the visible pixels in each column; empty if there is no mask
    shares: NDArray[np.floating]  # by block: one over its count of visible pixels


def block_means(pixels: NDArray, visible: Mask | None, block: Shape, out: NDArray) -> Mask:
    """Write the mean of each block's visible pixels to `out`, and return which blocks have any.

    Both arrays are ``(depth, height, width, channels)``. Means are rounded if `out` has integers.
    """
    depth, rows, columns, channels = out.shape
    shown, known = mask_rows(visible), np.ones((depth, rows, columns), bool)
    precision, lines = np.promote_types(out.dtype, np.float32), block[0] * block[1]
    rounding, width = precision.type(0.5 if out.dtype.kind == "u" else 0), columns * block[2]
    sum_type = np.uint16 if pixels.dtype == np.uint8 and lines <= 256 else precision

    def average_rows(part: slice) -> None:
        sums = np.empty(width * channels, sum_type)
        counts = np.empty(0 if visible is None else width, np.uint16)
        scratch = _BlockRow(Fixed(channels), rounding, sums, counts, np.empty(columns, precision))
        _block_means(pixels, shown, block, scratch, part.start, part.stop, out, known)

    map_blocks(average_rows, depth * rows, 1 + _TASK_PIXELS // (lines * width))
    return known


def shrink(image: NDArray, factor: int) -> NDArray:
    """The means of squares of pixels, for a float32 plane or unsigned ``(height, width, n)``."""
    if factor == 1:
        return image
    height, width = image.shape[:2]
    pixels = image.reshape(1, height, width, -1)
    out = np.empty((1, -(-height // factor), -(-width // factor), pixels.shape[3]), image.dtype)
    block_means(pixels, None, (1, factor, factor), out)
    return out[0] if image.ndim == 3 else out[0, ..., 0]


def enlarge(plane: Plane, factor: int, shape: tuple[int, ...]) -> Plane:
    """Undo `shrink` by bilinear interpolation."""
    if factor == 1:
        return plane
    out, room = np.empty(shape, np.float32), (2, shape[1] + WIDTH)
    map_rows(lambda top, end: _enlarge(plane, factor, top, end, np.empty(room, "f4"), out), shape)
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


def double_labels(
    labels: np.ndarray, step: Halving, valid: np.ndarray | None, out: np.ndarray
) -> None:
    """Give each valid pixel of `out` its block's label, and the others 0."""
    depth, height, width = step.fine
    map_blocks(
        lambda rows: _double(labels, step, valid, rows.start, rows.stop, out),
        depth * height,
        1 + _TASK_PIXELS // width,
    )


@kernel
def _block_means(
    pixels: NDArray,
    visible: Mask,
    block: Shape,
    scratch: _BlockRow,
    first: int,
    end: int,
    out: NDArray,
    known: Mask,
) -> None:
    """Sum each row of blocks down its columns of pixels first, which vectorises, then across."""
    (depth, height, width, _), side = pixels.shape, block[2]
    for block_row in range(first, end):
        plane, row = divmod(block_row, out.shape[1])
        planes = range(plane * block[0], min((plane + 1) * block[0], depth))
        rows = range(row * block[1], min((row + 1) * block[1], height))
        scratch.sums[:], scratch.counts[:] = 0, 0
        for z in planes:
            for y in rows:
                _add_line(pixels[z, y], visible, z * height + y, scratch)
        scratch.shares[:] = 1 / (len(planes) * len(rows) * side)
        scratch.shares[-1] = 1 / (len(planes) * len(rows) * ((width - 1) % side + 1))
        # The calls differ only in that the usual sides are compiled in, and so vectorise.
        if side == 2:
            _average_across(scratch, 2, out[plane, row], known[plane, row])
        elif side == 4:
            _average_across(scratch, 4, out[plane, row], known[plane, row])
        else:
            _average_across(scratch, side, out[plane, row], known[plane, row])


@inline
def _add_line(pixels: NDArray, visible: Mask, row: int, scratch: _BlockRow) -> None:
    line, (channels, _, sums, counts, _) = pixels.flat, scratch
    if len(visible) == 0:
        for at in range(pixels.size):
            sums[at] += line[at]
        return
    for x in range(len(pixels)):
        is_shown = visible[row, x]
        counts[x] += is_shown
        for channel in range(channels):
            value = line[np.uint64(x * channels + channel)]
            sums[np.uint64(x * channels + channel)] += value if is_shown else np.uint8(0)


@inline
def _average_across(row: _BlockRow, side: int, out: NDArray, known: Mask) -> None:
    channels, rounding, sums, counts, shares = row
    if len(counts):
        for x in range(len(out)):
            count = shares.dtype.type(_strided_sum(counts, x * side, side, 1))
            known[x], shares[x] = count > 0, np.float32(1) / max(count, np.float32(1))
    for x in range(len(out)):
        for channel in range(channels):
            total = _strided_sum(sums, x * side * channels + channel, side, channels)
            mean = shares.dtype.type(total) * shares[x]
            out.flat[np.uint64(x * channels + channel)] = mean + rounding


@inline
def _strided_sum(values: NDArray, start: int, count: int, stride: int) -> float:
    total = values[np.uint64(start)]
    for step in range(1, count):
        total += values[np.uint64(start + step * stride)]
    return total


@kernel
def _enlarge(plane: Plane, factor: int, first: int, end: int, lines: NDArray, out: Plane) -> None:
    widened = -1  # each small row is widened once, into the two lines in turn
    for y in range(first, end):
        top, bottom, down = between(y, 1 / factor, 0.0, len(plane))
        for row in range(max(top, widened + 1), bottom + 1):
            interpolate_row(plane[row : row + 1], factor, y, 0, out.shape[1], lines[row % 2])
        upper, lower, widened = lines[top % 2], lines[bottom % 2], bottom
        for x in range(out.shape[1]):
            out[y, x] = upper[x] + down * (lower[x] - upper[x])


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
