"""Superpixels: k-means in colour and position that moves only borders, from coarse to fine.

The scheme is that of Yao, Boben, Fidler and Urtasun's ETPS (2015). Theirs tests each move for
whether it cuts a cell in two. Here moves are free, so that they run in vectors and side by side,
and what they cut off is merged away at the end, which also makes the count exact.
"""

import math
from collections.abc import Sequence

import numpy as np

from imgkmeans.features.planes import Planes
from imgkmeans.runtime import Progress, kernel
from imgkmeans.spatial.connectivity import find_pieces
from imgkmeans.spatial.crumbs import absorb_crumbs
from imgkmeans.spatial.moves import Cells, Costs, Grid
from imgkmeans.spatial.pyramid import Step, Triple, enlarge, shrink

# Costs are in units of the colour variance within cells, so no contrast or noise level is special.
POSITION_WEIGHT = 0.3  # of lying a cell's side from the centre: even sizes against adherence
BORDER_WEIGHT = 0.2  # of a pixel's length of border: smooth outlines against fine detail
COARSEST_BLOCKS = 2  # along a cell's side, at least: fewer let borders travel further
ROUNDS = (
    4,
    2,
    1,
)  # of k-means on the coarsest level, the next, and the others: accuracy against time

_LEVELS_SHARE = 0.7  # of the time, for progress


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
    smallest = min(step for step, n in zip(spacing, planes.shape, strict=True) if n > 1)
    steps = [step / smallest * (n > 1) for step, n in zip(spacing, planes.shape, strict=True)]
    sides = _cell_sides(planes.shape, pixels / count, steps)
    pyramid, descents = _build_pyramid(planes, sides)

    grid = Grid(pyramid.pop())
    bricks = round(count * planes.size / pixels)
    cells = Cells.blank(_lay_bricks(grid, bricks, planes.shape, sides), len(planes.values))
    side = max(length * step for length, step in zip(sides, steps, strict=True))
    extents = np.array([steps], np.float32) * 2.0 ** np.cumsum(
        [(0, 0, 0), *(d.halved for d in descents)], 0, np.float32
    )
    borders = np.divide(
        compactness * BORDER_WEIGHT, extents, out=np.zeros_like(extents), where=extents > 0
    )
    position = np.float32(compactness * POSITION_WEIGHT)
    for level, (extent, border) in enumerate(zip(extents[::-1] / side, borders[::-1], strict=True)):
        if level:
            coarse, grid = grid, Grid(pyramid.pop())
            enlarge(coarse.labels, descents.pop(), grid.planes.valid, grid.labels)
            del coarse
        grid.improve(cells, Costs(extent, position, border), ROUNDS[min(level, 2)])
        if progress:
            progress(_LEVELS_SHARE * grid.planes.size / planes.size)
    return grid.labels, _make_connected(grid.labels, cells.colors, count)


def _cell_sides(shape: Triple, volume: float, steps: list[float]) -> list[float]:
    """The most cube-like box of a volume whose sides lie between a pixel and the whole image."""
    axes = list(zip(shape, steps, strict=True))
    low, high = 1.0, max(n * step for n, step in axes)
    while True:
        length = math.sqrt(low * high)
        sides = [min(max(length / step, 1), n) if step else 1 for n, step in axes]
        if high < low * 1.01:
            return sides
        low, high = (length, high) if math.prod(sides) < volume else (low, length)


def _build_pyramid(planes: Planes, sides: list[float]) -> tuple[list[Planes], list[Step]]:
    """Halve each axis for as long as a cell keeps enough blocks along it."""
    z, y, x = (int(math.log2(max(1, side / COARSEST_BLOCKS))) for side in sides)
    pyramid, descents = [planes], []
    for done in range(max(z, y, x)):
        descents.append(Step.down(pyramid[-1].shape, (int(z > done), int(y > done), int(x > done))))
        pyramid.append(shrink(pyramid[-1], descents[-1]))
    return pyramid, descents


def _lay_bricks(grid: Grid, count: int, shape: Triple, sides: list[float]) -> int:
    """Seed equal cells in layers and courses, cut to the valid blocks; return how many."""
    layers = min(count, round(shape[0] / sides[0]))
    _number_bricks(grid.labels, count, layers, min(count // layers, round(shape[1] / sides[1])))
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
    absorbed = absorb_crumbs(pieces, colors, keep=count)
    if absorbed.left > count:  # islands alone exceed the count: keep to the size that it implies
        half = math.ceil(pieces.sizes[1:].sum() / count / 2)
        absorbed = absorb_crumbs(pieces, colors, min_size=half)
    pieces.paint(absorbed.numbers, out=labels)
    return absorbed.left


@kernel
def _number_bricks(labels: np.ndarray, count: int, layers: int, courses: int) -> None:
    depth, height, width = labels.shape
    for z in range(depth):
        for y in range(height):
            course = int((z + 0.5) * layers / depth) * courses + int((y + 0.5) * courses / height)
            first, last = (
                course * count // (layers * courses),
                (course + 1) * count // (layers * courses),
            )
            for x in range(width):
                labels[z, y, x] = 1 + first + int((x + 0.5) * ((last - first) / width))


@kernel
def _split(labels: np.ndarray, to_move: np.ndarray) -> None:
    """Give the first `to_move` pixels of each label a new one."""
    for at in range(len(labels)):
        if to_move[labels[at]] > 0:
            to_move[labels[at]] -= 1
            labels[at] += len(to_move)
