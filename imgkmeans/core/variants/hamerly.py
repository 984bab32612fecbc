"""Hamerly's algorithm (2010): two bounds for each point, and a full search where they fail."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.lloyd import Accumulator, Lloyd, move_point, rounding
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.search.distances import grouped, tile_distances, two_least
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class _Bounds(NamedTuple):
    """Each point is within `uppers` of its own centre, and beyond `lowers` from all others."""

    uppers: np.ndarray
    lowers: np.ndarray
    moves: np.ndarray  # how far each centre went in this step
    other_moves: np.ndarray  # for each centre, the longest move of any other
    stretch: np.floating  # a little over 1: widens the bounds by more than rounding narrows them


class Hamerly(Lloyd):
    """Bounds spare most points a search in most steps. The rest are gathered into tiles."""

    def _reset(self) -> None:
        super()._reset()
        self.bounds = np.zeros((2, len(self.labels)), self.centers.dtype)  # equal, so they fail

    def reassign(self) -> None:
        dtype, stretch = self.centers.dtype, 1 + rounding(self.centers)
        moves = (self._moves() * stretch).astype(dtype)
        second, longest = np.sort(moves)[-2:]
        other_moves = np.full_like(moves, longest)
        other_moves[moves.argmax()] = second
        bounds = _Bounds(self.bounds[0], self.bounds[1], moves, other_moves, stretch)
        centers = grouped(self.centers, dtype)

        def search_block(block: slice, totals: Accumulator) -> None:
            unproven = np.zeros(block.stop - block.start, np.int32)
            scratch = lanes.aligned((sum(centers.shape), TILE), dtype)
            _search(self.points, block.start, unproven, centers, bounds, scratch, totals)

        self._in_blocks(search_block, len(self.labels), self._block_size())


@inline
def _loosen(start: int, bounds: _Bounds, labels: np.ndarray, unproven: np.ndarray) -> int:
    """Widen a block's bounds by the centres' moves; list and count the points where they fail."""
    count = 0
    for at in range(start, start + len(unproven), WIDTH):
        own = lanes.maximum(lanes.load(labels, at), 0)
        upper = (lanes.load(bounds.uppers, at) + lanes.gather(bounds.moves, own)) * bounds.stretch
        lower = lanes.load(bounds.lowers, at) * (1 / bounds.stretch)
        lower -= lanes.gather(bounds.other_moves, own)
        lanes.store(bounds.uppers, at, upper)
        lanes.store(bounds.lowers, at, lower)
        failed = lanes.bits(lower <= upper)
        while failed:
            unproven[count] = at + lanes.lowest_bit(failed)
            failed, count = failed & (failed - 1), count + 1
    return count


@kernel
def _search(
    points: Points,
    start: int,
    unproven: np.ndarray,
    centers: np.ndarray,
    bounds: _Bounds,
    scratch: np.ndarray,
    totals: Accumulator,
) -> None:
    """Give new labels and bounds to those points of a block whose bounds fail."""
    count = _loosen(start, bounds, totals.labels, unproven)
    k, dimensions = totals.origins.shape
    tile, table = scratch[:dimensions], scratch[dimensions:]
    for first in range(0, count, TILE):
        for at in range(0, TILE, WIDTH):
            places = lanes.load(unproven, first + at)
            for axis in range(dimensions):
                lanes.store(tile[axis], at, lanes.gather(points.columns[axis], places))
        tile_distances(tile, centers, table, 0)
        for at in range(0, TILE, WIDTH):
            owners, least, second = two_least(table[:k], at)
            lanes.store(totals.found, at, owners)
            lanes.store(table[0], at, lanes.sqrt(least))  # these columns are no longer needed
            lanes.store(table[1], at, lanes.sqrt(second))
        for at in range(min(TILE, count - first)):
            point = np.uint32(unproven[first + at])
            bounds.uppers[point], bounds.lowers[point] = table[0, at], table[1, at]
            if totals.found[at] != totals.labels[point]:
                label = np.uint32(totals.found[at])
                move_point(tile[:, at], points.weights, point, dimensions, label, totals)
