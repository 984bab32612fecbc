"""Shrinking images by the means of blocks, and enlarging planes and labels again.

Sizes round up, so no pixel is lost: the blocks along the far sides may be smaller than the others.
"""

from collections.abc import Sequence
from math import prod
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


class _Averaging(NamedTuple):
    """Images of one shape, a flat row each, and where their blocks' means go."""

    images: NDArray
    shape: Shape
    channels: int
    visible: Mask  # see `mask_rows`
    block: Shape
    rounding: np.floating  # a half for means that are whole numbers, or else 0
    means: NDArray
    known: Mask  # by block: whether it has a visible pixel


def block_means(pixels: NDArray, visible: Mask | None, block: Shape, out: NDArray) -> Mask:
    """Write the mean of each block's visible pixels to `out`, and return which blocks have any.

    Both arrays are ``(depth, height, width, channels)``. Means are rounded if `out` has integers.
    """
    return _average(pixels.reshape(1, -1), pixels.shape, visible, block, out.reshape(1, -1))


def halve(planes: NDArray, valid: Mask | None, step: Halving) -> tuple[NDArray, Mask | None]:
    """`block_means` for flat planes ``(n, pixels + WIDTH)``, which have room for a vector load."""
    means = np.empty((len(planes), prod(step.coarse) + WIDTH), planes.dtype)
    deep, down, across = step.halved
    known = _average(planes, (*step.fine, 1), valid, (1 + deep, 1 + down, 1 + across), means)
    return means, None if valid is None else known


def _average(
    images: NDArray, shape: tuple, visible: Mask | None, block: Shape, out: NDArray
) -> Mask:
    depth, rows, columns = (-(-shape[axis] // block[axis]) for axis in range(3))
    shown, known = mask_rows(visible), np.ones((depth, rows, columns), bool)
    precision, lines = np.promote_types(out.dtype, np.float32), block[0] * block[1]
    rounding, width = precision.type(0.5 if out.dtype.kind == "u" else 0), columns * block[2]
    job = _Averaging(images, shape[:3], Fixed(shape[3]), shown, block, rounding, out, known)
    sum_type = np.uint16 if images.dtype == np.uint8 and lines <= 256 else precision

    def average_rows(part: slice) -> None:
        sums, shares = np.empty(width * shape[3], sum_type), np.empty(columns, precision)
        counts = np.empty(0 if visible is None else width, np.uint16)
        _average_rows(job, part.start, part.stop, (sums, counts, shares))

    map_blocks(average_rows, depth * rows, 1 + _TASK_PIXELS // (lines * width * len(images)))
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
def _average_rows(job: _Averaging, first: int, end: int, scratch: tuple) -> None:
    """Sum each row of blocks down its columns of pixels first, which vectorises, then across.

    The scratch space has each column's sum and count, and one over each block's count.
    """
    (depth, height, width), (deep, down, side) = job.shape, job.block
    sums, counts, shares = scratch
    for block_row in range(first, end):
        plane, row = divmod(block_row, job.known.shape[1])
        planes = range(plane * deep, min((plane + 1) * deep, depth))
        rows = range(row * down, min((row + 1) * down, height))
        shares[:] = 1 / (len(planes) * len(rows) * side)
        shares[-1] = 1 / (len(planes) * len(rows) * ((width - 1) % side + 1))
        for image in range(len(job.images)):
            sums[:], counts[:] = 0, 0
            for z in planes:
                for y in rows:
                    _add_line(job, image, z * height + y, sums, counts)
            out = job.means[image, block_row * len(shares) * job.channels :]
            # The calls differ only in that the usual sides are compiled in, and so vectorise.
            if side == 2:
                _average_across(job, 2, scratch, out, job.known[plane, row])
            elif side == 4:
                _average_across(job, 4, scratch, out, job.known[plane, row])
            else:
                _average_across(job, side, scratch, out, job.known[plane, row])


@inline
def _add_line(job: _Averaging, image: int, row: int, sums: NDArray, counts: NDArray) -> None:
    width, channels = job.shape[2], job.channels
    line = job.images[image, row * width * channels :]
    if len(counts) == 0:
        for at in range(width * channels):
            sums[at] += line[at]
        return
    for x in range(width):
        is_shown = job.visible[row, x]
        counts[x] += is_shown
        for channel in range(channels):
            value = line[np.uint64(x * channels + channel)]
            sums[np.uint64(x * channels + channel)] += value if is_shown else np.uint8(0)


@inline
def _average_across(job: _Averaging, side: int, scratch: tuple, out: NDArray, known: Mask) -> None:
    (sums, counts, shares), channels = scratch, job.channels
    if len(counts):
        for x in range(len(shares)):
            count = shares.dtype.type(_strided_sum(counts, x * side, side, 1))
            known[x], shares[x] = count > 0, np.float32(1) / max(count, np.float32(1))
    for x in range(len(shares)):
        for channel in range(channels):
            total = _strided_sum(sums, x * side * channels + channel, side, channels)
            mean = shares.dtype.type(total) * shares[x]
            out[np.uint64(x * channels + channel)] = mean + job.rounding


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
