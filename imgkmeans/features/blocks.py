"""The coarse grid of square blocks that is laid over each plane, and the texture of each block."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.imaging.window import mask_rows
from imgkmeans.runtime import kernel, map_blocks

LARGEST_BLOCK = 16  # pixels; a row of a block must fit in one vector
# Texture compares each pixel with those at these (down, across) offsets: fine grain, then coarse.
TEXTURE_SHIFTS = ((0, 1), (1, 0), (0, 3), (3, 0))
# How often blocks are averaged with their neighbours. More steadies them, and blurs borders.
TEXTURE_BLURS = 3
_BLOCK_PIXELS = 1 << 18


def block_size(whole: tuple[int, ...]) -> int:
    """A block's side. It grows with the image, so that smoothing looks alike at any resolution."""
    area = whole[-2] * whole[-1]
    return 4 if area < 600_000 else 8 if area < 2_000_000 else LARGEST_BLOCK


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
                total = 0.0
                for x in range(column * block, (column + 1) * block):
                    total += line[part, np.uint64(x)]
                totals[part, plane, row, column] = total
