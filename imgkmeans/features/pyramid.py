"""Colour and texture at several scales, from a Gaussian pyramid of one plane.

Texture is how strongly a level changes across, down and from spot to spot, averaged over a small
and over a wide area (Malik and Perona, "Preattentive texture discrimination with early vision
mechanisms", 1990). Pixels that are left out have no weight in any mean.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.imaging.interpolation import Grid
from imgkmeans.runtime import Fixed, inline, kernel, map_blocks

# Stored models depend on all of these.
LEVELS = 5  # halvings: more see wider surroundings, and widen the overlap of tiles
CONTRASTS = 3  # across, down, and against the four neighbours
AVERAGINGS = 2, 4  # halvings over which a level's contrasts are averaged
# A chunk of an image has the same pyramid as the whole image if it starts at a multiple of
# `ALIGNMENT`, and reaches `REACH` pixels past those that are read from it.
ALIGNMENT = 1 << LEVELS
REACH = 3 * ALIGNMENT

_BLOCK_VALUES = 1 << 18


class Pyramid(NamedTuple):
    """The features of each level, finest first."""

    grids: list[Grid]

    @classmethod
    def of(cls, colors: NDArray, visible: NDArray | None, top: int = 0, left: int = 0) -> Self:
        """The pyramid of a plane ``(height, width, bands)``, which is 0 where it is not visible.

        The plane starts at row `top` and column `left` of its image.
        """
        bands, grids = colors.shape[2], [Grid(colors, (1.0, 1.0), (1.0 * top, 1.0 * left))]
        weights = np.ones(colors.shape[:2], np.float32) if visible is None else visible.astype("f4")
        # A level holds its means, and then the contrasts of each finer level, the finest first.
        level = colors
        for number in range(1, LEVELS + 1):
            level, weights = _halved(level, weights, bands)
            kept = list(range(bands))
            for finer in (number - halvings for halvings in AVERAGINGS if halvings <= number):
                kept += range(bands + CONTRASTS * finer, bands + CONTRASTS * (finer + 1))
            values = level.take(kept, 2)
            np.sqrt(values[..., bands:], out=values[..., bands:])  # or edges would dwarf all grain
            step = 0.5**number
            grids.append(Grid(values, (step, step), (top * step, left * step)))
        return cls(grids)

    def at(self, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> NDArray[np.float32]:
        """The features of some pixels, a row each, beginning with their own colour."""
        out = np.empty((len(rows), feature_count(self.grids[0].values.shape[2])), np.float32)
        first = 0
        for grid in self.grids:
            grid.write(rows, columns, out, first)
            first += grid.values.shape[2]
        return out


def feature_count(bands: int) -> int:
    """How many features a pixel has."""
    textures = sum(LEVELS + 1 - halvings for halvings in AVERAGINGS)
    return bands * (LEVELS + 1) + CONTRASTS * textures


def _halved(level: NDArray, weights: NDArray, bands: int) -> tuple[NDArray, NDArray]:
    """The next level, with this one's contrasts as further channels, and its weights."""
    height, width, channels = level.shape
    contrasts = np.empty((height, width, CONTRASTS), np.float32)
    shape, rows = (-(-height // 2), -(-width // 2)), 1 + _BLOCK_VALUES // (width * channels)
    half = np.empty((*shape, channels + CONTRASTS), np.float32)
    half_weights = np.empty(shape, np.float32)

    def measure(strip: slice) -> None:
        _contrasts(level, weights, unrolled(bands), strip.start, strip.stop, contrasts)

    def average(part: slice) -> None:
        for values, count, first in (level, channels, 0), (contrasts, Fixed(CONTRASTS), channels):
            sums = np.empty((width, count), np.float32), np.empty(width, np.float32)
            _reduce(values, weights, count, part.start, part.stop, *sums, half, first, half_weights)

    map_blocks(measure, height, rows)
    map_blocks(average, len(half), rows)
    return half, half_weights


@kernel
def _contrasts(
    level: NDArray, weights: NDArray, bands: int, first: int, end: int, out: NDArray
) -> None:
    height, width = weights.shape
    for y in range(first, end):
        for x in range(width):
            here = level[y, x]
            left = level[y, x - int(x > 0 and weights[y, x - 1] > 0)]
            right = level[y, x + int(x < width - 1 and weights[y, x + 1] > 0)]
            above = level[y - int(y > 0 and weights[y - 1, x] > 0), x]
            below = level[y + int(y < height - 1 and weights[y + 1, x] > 0), x]
            across = down = spot = np.float32(0)
            for band in range(bands):
                across += abs(right[band] - left[band])
                down += abs(below[band] - above[band])
                around = (left[band] + right[band]) + (above[band] + below[band])
                spot += abs(np.float32(4) * here[band] - around)
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = across, down, spot


@kernel
def _reduce(
    values: NDArray,
    weights: NDArray,
    channels: int,
    first: int,
    end: int,
    sums: NDArray,
    totals: NDArray,
    out: NDArray,
    first_channel: int,
    out_weights: NDArray,
) -> None:
    """Weighted means under the 4 by 4 binomial window, down the columns and then across."""
    height, width = weights.shape
    for row in range(first, end):
        sums[:], totals[:] = 0, 0
        for y in range(max(2 * row - 1, 0), min(2 * row + 3, height)):
            for x in range(width):
                weight = _tap(y, row) * weights[y, x]
                totals[x] += weight
                for channel in range(channels):
                    sums[x, channel] += weight * values[y, x, channel]
        for column in range(out.shape[1]):
            means, total = out[row, column, first_channel:], np.float32(0)
            for channel in range(channels):
                means[channel] = 0
            for x in range(max(2 * column - 1, 0), min(2 * column + 3, width)):
                total += _tap(x, column) * totals[x]
                for channel in range(channels):
                    means[channel] += _tap(x, column) * sums[x, channel]
            out_weights[row, column] = total
            for channel in range(channels if total else 0):
                means[channel] /= total


@inline
def _tap(fine: int, coarse: int) -> np.float32:
    return np.float32(0.375 if fine >> 1 == coarse else 0.125)
