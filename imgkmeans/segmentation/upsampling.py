"""From scores for each class to labels whose borders follow colour edges.

Scores are averaged in blocks, and spread among blocks of like colour by an edge-avoiding à-trous
filter (Dammertz and others, 2010). Each pixel then weighs its own best class against the blocks
around it that share its colour, as in joint bilateral upsampling (Kopf and others, 2007). No pixel
keeps more than a class and a margin, and the reach is fixed, so tiles agree with the whole image.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.features.encoding import EncodableImage, encode_rows
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_BLOCK_PIXELS = 1 << 15


class ScoreMaps(NamedTuple):
    """What is kept of the pixels' scores."""

    best: NDArray[np.int32]  # each pixel's class, from 0
    margins: NDArray[np.float32]  # by which that leads the next
    sums: NDArray[np.float32]  # (depth, rows, columns, classes in whole vectors) for each block
    counts: NDArray[np.float32]  # each block's visible pixels
    block: int
    classes: int

    @classmethod
    def blank(cls, shape: tuple[int, ...], block: int, classes: int) -> Self:
        """For an image of a (depth, height, width)."""
        grid = shape[0], -(-shape[1] // block), -(-shape[2] // block)
        sums = np.zeros((*grid, lanes.padded(classes)), np.float32)
        pixels = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        return cls(*pixels, sums, np.zeros(grid, np.float32), block, classes)

    def add(self, plane: int, rows: NDArray, columns: NDArray, scores: NDArray) -> None:
        """Take in some visible pixels' scores. Threads must keep to blocks of their own."""
        _add(self, plane, rows, columns, scores)


class Round(NamedTuple):
    """One averaging of each block with its neighbours."""

    dilation: int  # blocks between neighbours
    edge: float  # the squared colour difference that cuts a coupling to a quarter
    is_walled: bool = False  # whether any other colour on the way cuts the coupling too


class Smoothing(NamedTuple):
    """How far and how strongly scores spread."""

    rounds: Sequence[Round]  # the first one's edge serves the pixels too
    depth: float  # how many planes span the width of a block, or 0 to keep the planes apart
    own_weight: float  # of a pixel's own margin, against about 2 for blocks of its very colour


def follow_edges(
    maps: ScoreMaps, image: EncodableImage, colors: NDArray, smoothing: Smoothing
) -> None:
    """Replace each pixel's best class, given the blocks' colours (bands, depth, rows, columns)."""
    guide, bands = np.ascontiguousarray(np.moveaxis(colors, 0, -1)), unrolled(len(colors))
    counts, scores, spare = maps.counts, maps.sums, np.empty_like(maps.sums)
    scores /= np.maximum(counts, 1)[..., None]
    for dilation, edge, is_walled in smoothing.rounds:
        couplings = np.float32(1 / edge), np.float32(min(1, smoothing.depth * dilation))
        spread = partial(
            _spread, counts, guide, bands, *couplings, dilation, is_walled, scores, spare
        )
        _map_lines(spread, counts.shape)
        scores, spare = spare, scores
    smoothed = maps._replace(sums=scores)
    weights = np.float32(1 / smoothing.rounds[0].edge), np.float32(smoothing.own_weight)

    def decide(first: int, end: int) -> None:
        pixels, totals = encode_rows(image, slice(first, end)), np.empty_like(scores[0, 0, 0])
        _decide(smoothed, guide, bands, *weights, first, end, pixels, totals)

    _map_lines(decide, maps.best.shape)


def _map_lines(function: Callable[[int, int], None], shape: tuple[int, ...]) -> None:
    lines = 1 + _BLOCK_PIXELS // shape[2]
    map_blocks(lambda band: function(band.start, band.stop), shape[0] * shape[1], lines)


@inline
def _two_best(scores: NDArray, classes: int) -> tuple[int, np.float32]:
    """The first class with the highest score, and its lead."""
    best, highest, second = 0, scores[0], np.float32(-np.inf)
    for number in range(1, classes):
        second = max(second, min(highest, scores[number]))
        if scores[number] > highest:
            best, highest = number, scores[number]
    return best, highest - second if classes > 1 else np.float32(0)


@inline
def _add_scaled(scores: NDArray, weight: np.float32, totals: NDArray) -> None:
    for at in range(0, len(totals), WIDTH):
        lanes.store(totals, at, lanes.load(totals, at) + lanes.load(scores, at) * weight)


@inline
def _coupling(one: NDArray, other: NDArray, bands: int, sensitivity: np.float32) -> np.float32:
    square = np.float32(0)
    for band in range(bands):
        square += (one[band] - other[band]) ** 2
    return np.float32(1) / (np.float32(1) + square * sensitivity) ** 2


@kernel
def _add(maps: ScoreMaps, plane: int, rows: NDArray, columns: NDArray, scores: NDArray) -> None:
    for pixel in range(len(rows)):
        y, x = rows[pixel], columns[pixel]
        best, margin = _two_best(scores[pixel], maps.classes)
        maps.best[plane, y, x], maps.margins[plane, y, x] = best, margin
        row, column = y // maps.block, x // maps.block
        _add_scaled(scores[pixel], np.float32(1), maps.sums[plane, row, column])
        maps.counts[plane, row, column] += 1


@kernel
def _spread(
    counts: NDArray,
    guide: NDArray,
    bands: int,
    sensitivity: np.float32,
    plane_coupling: np.float32,
    dilation: int,
    is_walled: bool,
    scores: NDArray,
    out: NDArray,
    first: int,
    end: int,
) -> None:
    """Average each block with eight in its plane, and with those in the planes beside it."""
    planes, rows, columns = counts.shape
    for line in range(first, end):
        plane, row = divmod(line, rows)
        for column in range(columns):
            here, means, total = guide[plane, row, column], out[plane, row, column], np.float32(0)
            means[:] = 0
            for neighbor in range(11 if plane_coupling else 9):
                z, down, across = plane, neighbor // 3 - 1, neighbor % 3 - 1
                if neighbor >= 9:
                    z, down, across = plane + 2 * neighbor - 19, 0, 0
                y, x = row + down * dilation, column + across * dilation
                if not (0 <= z < planes and 0 <= y < rows and 0 <= x < columns and counts[z, y, x]):
                    continue
                weight = np.float32(1)
                for step in range(1 if is_walled else dilation, dilation + 1):
                    there = guide[z, row + down * step, column + across * step]
                    weight = min(weight, _coupling(here, there, bands, sensitivity))
                if z != plane:  # it counts like one side of the square
                    weight *= np.float32(3) * plane_coupling
                _add_scaled(scores[z, y, x], weight, means)
                total += weight
            for at in range(len(means) if total else 0):
                means[at] /= total


@kernel
def _decide(
    maps: ScoreMaps,
    guide: NDArray,
    bands: int,
    sensitivity: np.float32,
    own_weight: np.float32,
    first: int,
    end: int,
    pixels: NDArray,
    totals: NDArray,
) -> None:
    """`pixels` are these rows' colours, (bands, n). Nearness fades over a block and a half."""
    _, height, width = maps.best.shape
    _, rows, columns = maps.counts.shape
    block, colors = maps.block, pixels.T
    for line in range(first, end):
        plane, y = divmod(line, height)
        for x in range(width):
            totals[:] = 0
            totals[maps.best[plane, y, x]] = own_weight * maps.margins[plane, y, x]
            color = colors[(line - first) * width + x]
            for row in range(max(y // block - 1, 0), min(y // block + 2, rows)):
                down = _nearness(y, row, block)
                for column in range(max(x // block - 1, 0), min(x // block + 2, columns)):
                    if maps.counts[plane, row, column]:
                        weight = down * _nearness(x, column, block)
                        weight *= _coupling(color, guide[plane, row, column], bands, sensitivity)
                        _add_scaled(maps.sums[plane, row, column], weight, totals)
            maps.best[plane, y, x] = _two_best(totals, maps.classes)[0]


@inline
def _nearness(pixel: int, cell: int, block: int) -> np.float32:
    gap = np.float32(abs(2 * (pixel - cell * block) + 1 - block))
    return np.float32(1) - gap * np.float32(1 / (3 * block))
