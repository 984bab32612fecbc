"""Colour and texture on a coarse grid of square blocks, laid over each plane from its corner."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.imaging.window import mask_rows
from imgkmeans.runtime import inline, kernel, map_blocks

LARGEST_BLOCK = 16  # a block's width fits one vector
# Texture compares each pixel with the ones this far (down, across): fine and coarse, either way.
TEXTURE_SHIFTS = ((0, 1), (1, 0), (0, 3), (3, 0))
TEXTURE_BLURS = 3  # each averages a block with its neighbours: more steady it and blur its borders
_BLOCK_PIXELS = 1 << 18


def block_size(whole: tuple[int, ...]) -> int:
    """A block's side. It grows with the image, so that areas look as clean at any resolution."""
    area = whole[-2] * whole[-1]
    return 4 if area < 600_000 else 8 if area < 2_000_000 else LARGEST_BLOCK


def block_means(
    pixels: NDArray, bands: int, visible: NDArray | None, block: int
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each block's mean, as (depth, rows, columns, bands), and whether it has any visible pixel."""
    depth, height, width, channels = pixels.shape
    counts = np.empty((depth, -(-height // block), -(-width // block)), np.int32)
    means = np.empty((*counts.shape, bands))
    sizes, shown = (unrolled(channels), unrolled(bands), block), mask_rows(visible)

    def average(rows: slice) -> None:
        sums = np.empty((counts.shape[2] * block, channels), "u2" if pixels.dtype == "u1" else "f8")
        seen = np.empty(len(sums), np.uint8)
        _average(pixels, shown, rows.start, rows.stop, *sizes, sums, seen, means, counts)

    map_blocks(average, depth * counts.shape[1], 1 + _BLOCK_PIXELS // (width * block))
    return means, counts > 0


def block_texture(pixels: NDArray, bands: int, visible: NDArray | None, block: int) -> NDArray:
    """How much pixels differ from their neighbours around each block, in the pixels' units.

    The shape is (shifts, depth, rows, columns). Only pairs of visible pixels count.
    """
    depth, height, width, channels = pixels.shape
    shape = depth, -(-height // block), -(-width // block)
    texture = np.empty((len(TEXTURE_SHIFTS), *shape))
    sizes, shown = (unrolled(channels), unrolled(bands), block), mask_rows(visible)
    for shift, contrast in zip(TEXTURE_SHIFTS, texture, strict=True):
        totals = np.zeros((2, *shape))

        def compare(rows: slice, shift: tuple = shift, totals: NDArray = totals) -> None:
            line = np.empty((2, shape[2] * block))
            _compare(pixels, shown, rows.start, rows.stop, *sizes, shift, line, totals)

        map_blocks(compare, depth * shape[1], 1 + _BLOCK_PIXELS // (width * block))
        for axis in (2, 3) * TEXTURE_BLURS:
            totals = _with_neighbors(totals, axis)
        np.divide(totals[0], np.maximum(totals[1], 1) * bands, out=contrast)
    return texture


def _with_neighbors(values: NDArray, axis: int) -> NDArray:
    """Twice each value, plus the two beside it."""
    result = 2 * values
    before, after = values.swapaxes(0, axis), result.swapaxes(0, axis)
    after[1:] += before[:-1]
    after[:-1] += before[1:]
    return result


@kernel
def _average(
    pixels: NDArray,
    visible: NDArray,
    first: int,
    stop: int,
    channels: int,
    bands: int,
    block: int,
    sums: NDArray,
    seen: NDArray,
    means: NDArray,
    counts: NDArray,
) -> None:
    """Add each row of blocks down its columns of pixels first, which vectorises, then across."""
    _, height, width, _ = pixels.shape
    flat_sums = sums.flat
    for block_row in range(first, stop):
        plane, row = divmod(block_row, counts.shape[1])
        for at in range(sums.size):
            flat_sums[at] = 0
        seen[:] = 0
        for y in range(row * block, min(height, (row + 1) * block)):
            line = pixels[plane, y].flat
            if len(visible) == 0:
                for at in range(width * channels):
                    flat_sums[at] += line[at]
                for x in range(width):
                    seen[x] += 1
            else:
                shown = visible[plane * height + y]
                for x in range(width):
                    seen[x] += shown[x]
                    for at in range(channels):
                        flat_sums[x * channels + at] += line[x * channels + at] if shown[x] else 0
        for column in range(counts.shape[2]):
            count = counts[plane, row, column] = _strided_sum(seen.flat, column * block, block, 1)
            share = 1 / max(count, 1)
            for band in range(bands):
                total = _strided_sum(flat_sums, column * block * channels + band, block, channels)
                means[plane, row, column, band] = total * share


@inline
def _strided_sum(values: "np.flatiter", start: int, count: int, stride: int) -> float:
    total = values[start]
    for step in range(1, count):
        total += values[start + step * stride]
    return total


@kernel
def _compare(
    pixels: NDArray,
    visible: NDArray,
    first: int,
    stop: int,
    channels: int,
    bands: int,
    block: int,
    shift: tuple[int, int],
    line: NDArray,
    totals: NDArray,
) -> None:
    """Sum, for each block, the absolute differences across a shift, and the pairs compared."""
    _, height, width, _ = pixels.shape
    down, across = shift
    differences, pairs = line[0], line[1]
    for block_row in range(first, stop):
        plane, row = divmod(block_row, totals.shape[2])
        differences[:] = 0
        pairs[:] = 0
        for y in range(row * block, min(height - down, (row + 1) * block)):
            here, there = pixels[plane, y].flat, pixels[plane, y + down, across:].flat
            at = plane * height + y
            for x in range(width - across):
                difference = 0.0
                for band in range(bands):
                    value = np.float64(here[x * channels + band])
                    difference += abs(value - there[x * channels + band])
                counts = len(visible) == 0 or visible[at, x] & visible[at + down, x + across]
                differences[x] += difference if counts else 0.0
                pairs[x] += counts
        for column in range(totals.shape[3]):
            for part in range(2):
                total = _strided_sum(line[part].flat, column * block, block, 1)
                totals[part, plane, row, column] = total
