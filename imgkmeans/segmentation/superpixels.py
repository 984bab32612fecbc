"""Superpixels: k-means in colour and position that moves only borders, from coarse to fine.

The scheme is that of Yao, Boben, Fidler and Urtasun's ETPS (2015). Theirs tests each move for
whether it cuts a cell in two. Here moves are free, so that they run in vectors and side by side,
and what they cut off is merged away at the end, which also makes the count exact.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.imaging.components import find_components, merge_small_components
from imgkmeans.imaging.resizing import Halving, Triple, double_labels
from imgkmeans.runtime import Progress, kernel
from imgkmeans.segmentation.moves import Cells, Costs, Grid

# Costs are in units of the colour variance within cells, so no contrast or noise level is special.
POSITION_WEIGHT = 0.25  # of lying a cell's side from the centre: even sizes against adherence
BORDER_WEIGHT = 0.2  # of a pixel's length of border: smooth outlines against fine detail
COARSEST_BLOCKS = 2  # along a cell's side, at least: fewer let borders travel further
FIRST_ROUNDS = 4  # of k-means, on the coarsest level (the others get one): accuracy against time

_MOST_ANISOTROPY = 1e6  # planes that far apart no longer affect each other
_LEVELS_SHARE = 0.7  # of the time, for progress


class _Level(NamedTuple):
    planes: Planes
    extents: list[float]  # a block's sides, in the units of `_relative_steps`
    step: Halving  # from the next finer level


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
    if not pixels or not any(planes.scales):
        islands = find_components(
            np.ones(planes.shape, bool) if planes.valid is None else planes.valid
        )
        return islands.paint(), len(islands.sizes) - 1
    count = min(count, pixels)
    steps = _relative_steps(planes.shape, spacing)
    length, sides = _plain_cell(planes.shape, pixels / count, steps)
    pyramid = _build_pyramid(planes, sides, steps)

    level = pyramid.pop()
    grid = Grid(level.planes)
    seeds = _lay_bricks(grid, round(count * planes.size / pixels), planes.shape, sides)
    cells = Cells.blank(seeds, len(planes.values))
    grid.improve(cells, _costs(level.extents, length, compactness), FIRST_ROUNDS)
    while pyramid:
        coarse, step, level = grid.labels, level.step, pyramid.pop()
        grid = Grid(level.planes)
        double_labels(coarse, step, level.planes.valid, grid.labels)
        del coarse  # to keep the peak of memory low
        grid.improve(cells, _costs(level.extents, length, compactness), 1)
        if progress:
            progress(_LEVELS_SHARE * level.planes.size / planes.size)
    return grid.labels, _make_connected(grid.labels, cells.colors, count)


def _costs(extents: list[float], length: float, compactness: float) -> Costs:
    steps = [extent / length for extent in extents]
    border = [extent and compactness * BORDER_WEIGHT / extent for extent in extents]
    position = np.float32(compactness * POSITION_WEIGHT)
    return Costs(np.array(steps, np.float32), position, np.array(border, np.float32))


def _relative_steps(shape: Triple, spacing: Sequence[float]) -> list[float]:
    """The pixels' sides in units of their shortest; 0 along an axis of length 1."""
    axes = list(zip(shape, spacing, strict=True))
    shortest = min(step for n, step in axes if n > 1)
    return [min(step / shortest, _MOST_ANISOTROPY) * (n > 1) for n, step in axes]


def _plain_cell(shape: Triple, volume: float, steps: list[float]) -> tuple[float, list[float]]:
    """A cube's length, and its sides in pixels, that holds a volume once it is cut to the image."""
    axes = list(zip(shape, steps, strict=True))
    low, high = 1.0, max(n * step for n, step in axes)
    while True:
        length = math.sqrt(low * high)
        sides = [min(max(length / step, 1), n) if step else 1 for n, step in axes]
        if high < low * 1.01:
            return length, sides
        low, high = (length, high) if math.prod(sides) < volume else (low, length)


def _build_pyramid(planes: Planes, sides: list[float], steps: list[float]) -> list[_Level]:
    """Halve each axis for as long as a cell keeps enough blocks along it."""
    z, y, x = [int(math.log2(max(1, side / COARSEST_BLOCKS))) for side in sides]
    levels = [_Level(planes, steps, Halving.down(planes.shape, (0, 0, 0)))]
    for done in range(max(z, y, x)):
        finer = levels[-1]
        step = Halving.down(finer.planes.shape, (int(z > done), int(y > done), int(x > done)))
        extents = [size * 2**half for size, half in zip(finer.extents, step.halved, strict=True)]
        levels.append(_Level(finer.planes.halved(step), extents, step))
    return levels


def _lay_bricks(grid: Grid, count: int, shape: Triple, sides: list[float]) -> int:
    """Seed equal cells in layers and courses, cut to the valid blocks; return how many."""
    layers = min(count, round(shape[0] / sides[0]))
    _number_bricks(grid.labels, count, layers, min(count // layers, round(shape[1] / sides[1])))
    if grid.planes.valid is None:
        return count
    grid.labels *= grid.planes.valid
    pieces = find_components(grid.labels)
    pieces.paint(out=grid.labels)
    return len(pieces.sizes) - 1


def _make_connected(labels: np.ndarray, colors: np.ndarray, count: int) -> int:
    """Renumber the labels' connected pieces in place, merging or halving to reach a count."""
    pieces = find_components(labels)
    while (missing := count + 1 - len(pieces.sizes)) > 0:
        largest = 1 + np.argsort(-pieces.sizes[1:], kind="stable")[:missing]
        to_move = np.zeros_like(pieces.sizes)
        to_move[largest] = pieces.sizes[largest] // 2
        _split(pieces.paint(out=labels).reshape(-1), to_move)
        colors = np.tile(colors[pieces.values], (2, 1))
        pieces = find_components(labels)
    absorbed = merge_small_components(pieces, colors, keep=count)
    if absorbed.left > count:  # islands alone exceed the count: keep to the size that it implies
        half = math.ceil(pieces.sizes[1:].sum() / count / 2)
        absorbed = merge_small_components(pieces, colors, min_size=half)
    pieces.paint(absorbed.numbers, out=labels)
    return absorbed.left


@kernel
def _number_bricks(labels: np.ndarray, count: int, layers: int, courses: int) -> None:
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            course = int((z + 0.5) * layers / depth) * courses + int((y + 0.5) * courses / height)
            first = course * count // (layers * courses)
            last = (course + 1) * count // (layers * courses)
            for x in range(width):
                labels[z, y, x] = 1 + first + int((x + 0.5) * ((last - first) / width))


@kernel
def _split(labels: np.ndarray, to_move: np.ndarray) -> None:
    """Give the first `to_move` pixels of each label a new one."""
    for at in range(len(labels)):
        if to_move[labels[at]] > 0:
            to_move[labels[at]] -= 1
            labels[at] += len(to_move)
