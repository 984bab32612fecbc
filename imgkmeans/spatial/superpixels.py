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
from imgkmeans.spatial.moves import AXES, Grid, Weights
from imgkmeans.spatial.pyramid import Step, Triple, enlarge, shrink

# A colour difference as large as the typical one within a cell costs this many times as much as
# lying a cell's side from the centre, or as a pixel of border: adherence against regularity.
COLOR_WEIGHT = 3.0
COARSEST_BLOCKS = 2  # along a cell's side, at least: fewer let borders travel further
FIRST_PASSES, PASSES = 4, 2  # on the coarsest level, and on each other: accuracy against time
SAMPLES_PER_SIDE = 6  # blocks along a cell's side that its centre is estimated from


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
    pixels = planes.size if planes.valid is None else np.count_nonzero(planes.valid)
    if not pixels or not planes.scales.any():
        islands = find_pieces(np.ones(planes.shape, bool) if planes.valid is None else planes.valid)
        return islands.paint(), len(islands.sizes) - 1
    count = min(count, int(pixels))
    sides = _cell_sides(planes.shape, pixels / count, spacing)
    labels, centers = _fit_cells(
        planes, count * planes.size / pixels, sides, compactness, spacing, progress
    )
    return labels, _make_connected(labels, centers[:, AXES:] * planes.scales, count)


def _cell_sides(shape: Triple, volume: float, spacing: Sequence[float]) -> list[float]:
    """The sides, in pixels, of the most cube-like box of a volume that fits the image's grid."""
    low, high = min(spacing), max(n * step for n, step in zip(shape, spacing, strict=True))
    while True:
        length = math.sqrt(low * high)
        sides = [min(max(length / step, 1), n) for n, step in zip(shape, spacing, strict=True)]
        if high < low * 1.01:
            return sides
        low, high = (length, high) if math.prod(sides) < volume else (low, length)


def _fit_cells(
    planes: Planes,
    tiles: float,
    sides: list[float],
    compactness: float,
    spacing: Sequence[float],
    progress: Progress | None,
) -> tuple[np.ndarray, np.ndarray]:
    levels = _build_pyramid(planes, sides)
    steps = np.array(spacing)
    finest = min(step for step, n in zip(spacing, planes.shape, strict=True) if n > 1)
    reach = max(
        side * step for side, step, n in zip(sides, spacing, planes.shape, strict=True) if n > 1
    )
    position = (compactness * (steps / reach) ** 2).astype(np.float32)
    color = COLOR_WEIGHT * planes.scales**2
    rounding = float(planes.scales @ planes.scales)

    level, block, step = levels.pop()
    grid = Grid(level, block)
    seeds = _lay_bricks(grid, round(tiles), sides, planes.shape)
    centers = np.zeros((seeds + 1, AXES + len(planes.values)), np.float32)
    rounds, passes = FIRST_PASSES, 1
    while True:
        z, y, x = (
            max(1, round(s / b / SAMPLES_PER_SIDE)) for s, b in zip(sides, block, strict=True)
        )
        border = (compactness * finest / (steps * block)).astype(np.float32)
        for turn in range(rounds):
            variance = grid.update_centers(centers, (z, y, x))
            weights = Weights(color / (variance + rounding), position, border)
            for sweep in range(passes):
                grid.move_borders(centers, weights, upward=(turn + sweep) % 2 == 1)
        if progress:
            progress(0.8 * grid.planes.size / planes.size)
        if not levels:
            return grid.labels, centers
        coarse, up = grid.labels, step
        level, block, step = levels.pop()
        grid = Grid(level, block)
        enlarge(coarse, up, level.valid, grid.labels)
        del coarse
        rounds, passes = 1, PASSES


def _build_pyramid(planes, sides):
    levels = [(planes, (1, 1, 1), None)]
    while True:
        planes, block, _ = levels[-1]
        halved = tuple(int(s >= 2 * COARSEST_BLOCKS * b) for s, b in zip(sides, block, strict=True))
        if not any(halved):
            return levels
        step = Step.down(planes.shape, halved)
        levels.append(
            (shrink(planes, step), tuple(b << h for b, h in zip(block, halved, strict=True)), step)
        )


def _lay_bricks(grid: Grid, count: int, sides: list[float], shape: Triple) -> int:
    """Seed equal cells in rows and layers, cut to the valid blocks; return how many there are."""
    depth, height, width = grid.labels.shape
    layers = min(count, round(shape[0] / sides[0]))
    courses = min(count // layers, round(shape[1] / sides[1]))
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
    hosts = absorb_crumbs(pieces, colors, labels, keep=count)
    numbers = np.cumsum(hosts == np.arange(len(hosts)), dtype=np.int32) - 1
    pieces.paint(numbers[hosts], out=labels)
    return int(numbers[-1])


@kernel
def _split(labels: np.ndarray, to_move: np.ndarray) -> None:
    """Give the first `to_move` pixels of each label a new one."""
    for at in range(len(labels)):
        if to_move[labels[at]] > 0:
            to_move[labels[at]] -= 1
            labels[at] += len(to_move)
