"""Seeding that adds one point at a time, each far from those before."""

import numpy as np

from imgkmeans.core.distances import copy_tile, grouped, tile_distances
from imgkmeans.core.nearest import block_size, squared_distances
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.sampling import Lottery
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH


def plus_plus(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): the best of a few draws by error."""
    cover, trials = _Cover(points, random), 2 + int(np.log(k))
    while len(cover.chosen) < k:
        candidates = Lottery(cover.errors).draw(trials, random)
        cover.add(candidates[cover.errors_with(candidates).argmin()])
    return points.rows(np.array(cover.chosen))


def maximin(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Farthest-first traversal (Gonzalez, 1985), from a random point."""
    cover = _Cover(points, random)
    while len(cover.chosen) < k:
        cover.add(cover.gaps[: points.size].argmax())
    return points.rows(np.array(cover.chosen))


class _Cover:
    """The points chosen so far, and each point's squared distance from them, plain and weighted."""

    def __init__(self, points: Points, random: np.random.Generator) -> None:
        self.points, self.block = points, block_size(points, 1)
        self.gaps, self.errors = np.full_like(points.weights, np.inf), np.empty_like(points.weights)
        self.chosen: list[int] = []
        self.add(Lottery(points.weights).draw(1, random)[0])

    def add(self, point: np.integer) -> None:
        self.chosen.append(int(point))
        center = self.points.columns[:, point, None].copy()
        map_blocks(
            lambda at: _tighten(self.points, at.start, center, self.gaps[at], self.errors[at]),
            len(self.gaps),
            self.block,
        )

    def errors_with(self, candidates: np.ndarray) -> np.ndarray:
        """The total error that would be left by adding each of some points."""
        centers = grouped(self.points.rows(candidates), self.gaps.dtype)

        def try_block(block: slice) -> np.ndarray:
            scratch = lanes.aligned((sum(centers.shape), TILE), centers.dtype)
            totals = np.zeros((len(candidates), WIDTH))
            _try(self.points, block.start, centers, self.gaps[block], scratch, totals)
            return totals

        return np.sum(map_blocks(try_block, len(self.gaps), self.block), axis=(0, 2))


@kernel
def _tighten(
    points: Points, start: int, center: np.ndarray, gaps: np.ndarray, errors: np.ndarray
) -> None:
    for at in range(0, len(gaps), WIDTH):
        gap = squared_distances(points.columns, start + at, len(center), center, 0)
        gap = lanes.minimum(gap, lanes.load(gaps, at))
        lanes.store(gaps, at, gap)
        lanes.store(errors, at, gap * lanes.load(points.weights, start + at))


@kernel
def _try(
    points: Points,
    start: int,
    centers: np.ndarray,
    gaps: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    distances, tile = scratch[: len(centers)], scratch[len(centers) :]
    for first in range(0, len(gaps), TILE):
        copy_tile(points.columns, start + first, tile)
        tile_distances(tile, centers, distances, 0)
        for trial in range(len(totals)):
            errors = lanes.splat(gaps.dtype.type(0))
            for at in range(0, TILE, WIDTH):
                gap = lanes.load(distances, trial * TILE + at)
                gap = lanes.minimum(gap, lanes.load(gaps, first + at))
                errors += gap * lanes.load(points.weights, start + first + at)
            so_far = lanes.load(totals, trial * WIDTH)
            lanes.store(totals, trial * WIDTH, so_far + lanes.convert(errors, np.float64))
