"""Elkan's bounds for whole tiles of points, which suits tens of dimensions."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.lloyd import Accumulator, Lloyd, check_room, move_tile, rounding
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.search.distances import GROUP, copy_tile, least_costs, tile_distances
from imgkmeans.core.search.kdtree import kd_sorted
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class _Scratch(NamedTuple):
    tile: np.ndarray
    listed: np.ndarray  # the labels of the centres to search
    centers: np.ndarray
    distances: np.ndarray
    least: np.ndarray


class TiledElkan(Lloyd):
    """Bounds shared by a tile of sorted points, so that distances are found in bulk.

    A tile's margin for a centre is how much farther that centre is than a point's own, at the least
    over the tile's points. A step shrinks it by at most the two centres' moves, and only centres
    with no margin left are searched.
    """

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        check_room(points.size // TILE * len(centers))
        super().__init__(kd_sorted(points), centers)

    def _reset(self) -> None:
        super()._reset()
        self.margins = np.zeros((len(self.labels) // TILE, lanes.padded(len(self.centers))))
        self.margins[:, len(self.centers) :] = np.inf

    def reassign(self) -> None:
        dimensions, dtype = self.centers.shape[1], self.centers.dtype
        moves, shrink = self._moves(), 1 - rounding(self.centers)

        def search_block(block: slice, totals: Accumulator) -> None:
            scratch = _Scratch(
                lanes.aligned((dimensions, TILE), dtype),
                np.empty(len(moves), np.int32),
                np.empty((len(moves), dimensions), dtype),
                lanes.aligned((len(moves), TILE), dtype),
                np.empty(TILE, dtype),
            )
            margins = self.margins[block.start // TILE : block.stop // TILE]
            _search_tiles(
                self.points, block.start, self.centers, moves, shrink, margins, scratch, totals
            )

        self._in_blocks(search_block, len(self.labels), self._block_size())


@kernel
def _search_tiles(
    points: Points,
    start: int,
    centers: np.ndarray,
    moves: np.ndarray,
    shrink: np.floating,
    margins: np.ndarray,
    scratch: _Scratch,
    totals: Accumulator,
) -> None:
    tile, listed, rows, distances, least = scratch
    for number, own in enumerate(margins):
        first, count = start + number * TILE, _shrink_margins(own, moves, listed)
        if count == 1 and totals.labels[first] >= 0:
            continue
        whole = -(-count // GROUP) * GROUP
        for place in range(whole):
            center, row = centers[listed[min(place, count - 1)]], rows[place]
            for axis in range(len(row)):
                row[axis] = center[axis]
        copy_tile(points.columns, first, tile)
        tile_distances(tile, rows[:whole], distances, 0)
        least_costs(distances[:count], totals.found, least)
        for at in range(0, TILE, WIDTH):
            lanes.store(totals.found, at, lanes.gather(listed, lanes.load(totals.found, at)))
            lanes.store(least, at, lanes.sqrt(lanes.load(least, at)))
        for place in range(count):
            own[listed[place]] = _margin(distances[place], least, shrink)
        move_tile(points, first, len(tile), totals)


@inline
def _shrink_margins(margins: np.ndarray, moves: np.ndarray, listed: np.ndarray) -> int:
    """Take the moves off a tile's margins, and list the centres that have none left."""
    owners_move = lanes.splat(0.0)
    for at in range(0, len(margins), WIDTH):
        is_owner = lanes.load(margins, at) <= 0
        owners_move = lanes.maximum(lanes.where(is_owner, lanes.load(moves, at), 0), owners_move)
    longest, count = lanes.largest(owners_move), 0
    for at in range(0, len(margins), WIDTH):
        left = lanes.load(margins, at) - lanes.load(moves, at) - longest
        lanes.store(margins, at, left)
        exhausted = lanes.bits(left <= 0)
        while exhausted:
            listed[count] = at + lanes.lowest_bit(exhausted)
            exhausted, count = exhausted & (exhausted - 1), count + 1
    return count


@inline
def _margin(squares: np.ndarray, least: np.ndarray, shrink: np.floating) -> float:
    margins = lanes.splat(squares.dtype.type(np.inf))
    for at in range(0, TILE, WIDTH):
        lead = lanes.sqrt(lanes.load(squares, at)) * shrink - lanes.load(least, at)
        margins = lanes.minimum(lead, margins)
    return lanes.smallest(margins)
