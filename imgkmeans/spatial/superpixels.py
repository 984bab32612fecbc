"""Superpixels: k-means in colour and position that moves only borders, from coarse to fine.

The scheme is that of Yao, Boben, Fidler and Urtasun's ETPS (2015). Theirs tests each move for
whether it cuts a cell in two. Here moves are free, so that they run in vectors and side by side,
and what they cut off is merged away at the end, which also makes the count exact.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.runtime import Progress, kernel
from imgkmeans.spatial.connectivity import find_pieces, number_sets
from imgkmeans.spatial.crumbs import absorb_crumbs
from imgkmeans.spatial.moves import AXES, Grid, Weights
from imgkmeans.spatial.pyramid import Step, Triple, enlarge, shrink

# Costs are in units of the colour variance within cells, so no contrast or noise level is special.
POSITION_WEIGHT = 0.3  # of lying a cell's side from the centre: even sizes against adherence
BORDER_WEIGHT = 0.2  # of a pixel's length of border: smooth outlines against fine detail
COARSEST_BLOCKS = 2  # along a cell's side, at least: fewer let borders travel further
FIRST_ROUNDS = 4  # of k-means on the coarsest level: accuracy against time
SWEEPS = 2  # of border moves on each finer level but the pixels, where one is enough
SAMPLES_PER_SIDE = 5  # blocks along a cell's side from which its centre is estimated

_LEVELS_SHARE = 0.7  # of the time, for progress


class _Cell(NamedTuple):
    """The box that a cell would be in a plain image."""

    sides: list[float]  # in pixels, by axis
    steps: list[float]  # the pixels' size, in units of the smallest; 0 along an axis of length 1


def grow_superpixels(
    planes: Planes,
    count: int,
    compactness: float = 1.0,
    spacing: Sequence[float] = (1.0, 1.0, 1.0),
    progress: Progress | None = None,
) -> tuple[np.ndarray, int]:
    """Cut the valid pixels into connected cells; return int32 labels from 1, and how many.

    There are exactly `count`, unless there are fewer valid pixels, or more islands of them, or the
    image is constant, which gives one for each island.
    """
    pixels = planes.valid_size
    if not pixels or not planes.scales.any():
        islands = find_pieces(np.ones(planes.shape, bool) if planes.valid is None else planes.valid)
        return islands.paint(), len(islands.sizes) - 1
    count = min(count, pixels)
    cell = _plain_cell(planes.shape, pixels / count, spacing)
    fit = _Fit(planes, cell, round(count * planes.size / pixels), compactness, progress)
    labels = fit.level(planes, (1, 1, 1))
    return labels, _make_connected(labels, fit.centers[:, AXES:] * planes.scales, count)


class _Fit:
    """The centres, as they improve from the coarsest level of the pyramid to the pixels."""

    def __init__(
        self, image: Planes, cell: _Cell, tiles: int, compactness: float, progress: Progress | None
    ) -> None:
        self.shape, self.cell, self.tiles, self.progress = image.shape, cell, tiles, progress
        length = max(side * step for side, step in zip(*cell, strict=True))
        self.position = [compactness * POSITION_WEIGHT * (s / length) ** 2 for s in cell.steps]
        self.border = [s and compactness * BORDER_WEIGHT / s for s in cell.steps]
        self.color = image.scales**2
        self.least_variance = float(self.color.sum())  # one level in each plane

    def level(self, planes: Planes, block: Triple) -> np.ndarray:
        """Label a level whose blocks measure `block` pixels, starting from the next coarser one."""
        blocks = [side / pixels for side, pixels in zip(self.cell.sides, block, strict=True)]
        halved = _triple(n >= 2 * COARSEST_BLOCKS for n in blocks)
        grid = Grid(planes, block)
        if any(halved):
            step = Step.down(planes.shape, halved)
            coarser = _triple(pixels << half for pixels, half in zip(block, halved, strict=True))
            enlarge(self.level(shrink(planes, step), coarser), step, planes.valid, grid.labels)
            rounds = [range(1 if planes.shape == self.shape else SWEEPS)]
        else:
            seeds = _lay_bricks(grid, self.tiles, np.divide(self.shape, self.cell.sides))
            self.centers = np.zeros((seeds + 1, AXES + len(planes.values)), np.float32)
            rounds = [range(turn, turn + 1) for turn in range(FIRST_ROUNDS)]
        strides = _triple(max(1, round(n / SAMPLES_PER_SIDE)) for n in blocks)
        border = [weight / pixels for weight, pixels in zip(self.border, block, strict=True)]
        shape_weights = np.array([self.position, border], np.float32)
        for sweeps in rounds:
            variance = grid.update_centers(self.centers, strides) + self.least_variance
            grid.move_borders(self.centers, Weights(self.color / variance, *shape_weights), sweeps)
        if self.progress:
            self.progress(_LEVELS_SHARE / math.prod(block))
        return grid.labels


def _triple(numbers: Iterable[int]) -> Triple:
    z, y, x = map(int, numbers)
    return z, y, x


def _plain_cell(shape: Triple, volume: float, spacing: Sequence[float]) -> _Cell:
    """The most cube-like box of a volume whose sides lie between a pixel and the whole image."""
    smallest = min(step for step, n in zip(spacing, shape, strict=True) if n > 1)
    steps = [step / smallest if n > 1 else 0.0 for step, n in zip(spacing, shape, strict=True)]
    axes = list(zip(shape, steps, strict=True))
    low, high = 1.0, max(n * step for n, step in axes)
    while True:
        length = math.sqrt(low * high)
        sides = [min(max(length / step, 1), n) if step else 1 for n, step in axes]
        if high < low * 1.01:
            return _Cell(sides, steps)
        low, high = (length, high) if math.prod(sides) < volume else (low, length)


def _lay_bricks(grid: Grid, count: int, along: np.ndarray) -> int:
    """Seed equal cells, about `along` to each axis, cut to the valid blocks; return how many."""
    depth, height, width = grid.labels.shape
    layers = min(count, round(along[0]))
    courses = min(count // layers, round(along[1]))
    firsts = np.arange(layers * courses + 1) * count // (layers * courses)
    layer = (2 * np.arange(depth) + 1) * layers // (2 * depth)
    course = layer[:, None] * courses + (2 * np.arange(height) + 1) * courses // (2 * height)
    across = ((np.arange(width) + 0.5) / width).astype(np.float32)
    bricks = (firsts[course + 1] - firsts[course]).astype(np.float32)
    np.multiply(bricks[..., None], across, out=grid.labels, casting="unsafe")
    grid.labels += 1 + firsts[course, None].astype(np.int32)
    if grid.planes.valid is None:
        return count
    grid.labels *= grid.planes.valid
    pieces = find_pieces(grid.labels)
    pieces.paint(out=grid.labels)
    return len(pieces.sizes) - 1


def _make_connected(labels: np.ndarray, colors: np.ndarray, count: int) -> int:
    """Renumber the labels' connected pieces in place, merging or halving to reach a count."""
    pieces = find_pieces(labels)
    while (missing := count + 1 - len(pieces.sizes)) > 0:
        largest = 1 + np.argsort(-pieces.sizes[1:], kind="stable")[:missing]
        to_move = np.zeros_like(pieces.sizes)
        to_move[largest] = pieces.sizes[largest] // 2
        _split(pieces.paint(out=labels).reshape(-1), to_move)
        colors = np.tile(colors[pieces.values], (2, 1))
        pieces = find_pieces(labels)
    numbers, total = number_sets(absorb_crumbs(pieces, colors, labels, keep=count))
    if total - 1 > count:  # islands alone exceed the count: keep at least the size that it implies
        least = math.ceil(pieces.sizes[1:].sum() / count / 2)
        numbers, total = number_sets(absorb_crumbs(pieces, colors, labels, min_size=least))
    pieces.paint(numbers, out=labels)
    return total - 1


@kernel
def _split(labels: np.ndarray, to_move: np.ndarray) -> None:
    """Give the first `to_move` pixels of each label a new one."""
    for at in range(len(labels)):
        if to_move[labels[at]] > 0:
            to_move[labels[at]] -= 1
            labels[at] += len(to_move)
