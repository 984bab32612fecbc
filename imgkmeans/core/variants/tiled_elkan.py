"""Elkan's bounds (2003), shared by a tile of like points, so that distances are found in bulk.

A tile's margin for a centre is the least by which that centre is farther than a point's own. It
shrinks by no more than the two have moved, and only centres whose margins are spent are searched.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.distances import GROUP, copy_tile, least_costs, tile_distances
from imgkmeans.core.lloyd import Ledger, Lloyd, enter_tile
from imgkmeans.core.ordering import compacted
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.variants.bounds import check_room, rounding
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class _Scratch(NamedTuple):
    tile: np.ndarray
    listed: np.ndarray  # the labels of the centres to search
    centers: np.ndarray
    distances: np.ndarray
    least: np.ndarray


class TiledElkan(Lloyd):
    """Lloyd steps over a sorted copy of the points."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        check_room(points.size // TILE * len(centers))
        super().__init__(compacted(points), centers)

    def _forget(self) -> None:
        super()._forget()
        self.last_centers = self.centers.astype(float)
        self.margins = np.zeros((len(self.labels) // TILE, lanes.padded(len(self.centers))))
        self.margins[:, len(self.centers) :] = np.inf

    def reassign(self) -> None:
        (k, dimensions), dtype = self.centers.shape, self.centers.dtype
        moves = np.zeros(self.margins.shape[1])
        moves[:k] = np.linalg.norm(self.centers - self.last_centers, axis=1)
        self.last_centers = self.centers.astype(float)
        shrink = 1 - rounding(self.centers)

        def search_block(block: slice, ledger: Ledger) -> None:
            scratch = _Scratch(
                lanes.aligned((dimensions, TILE), dtype),
                np.empty(len(moves), np.int32),
                np.empty((len(moves), dimensions), dtype),
                lanes.aligned((len(moves), TILE), dtype),
                np.empty(TILE, dtype),
            )
            margins = self.margins[block.start // TILE : block.stop // TILE]
            _search(self.points, block.start, self.centers, moves, shrink, margins, scratch, ledger)

        self._in_blocks(search_block)


@kernel
def _search(
    points: Points,
    start: int,
    centers: np.ndarray,
    moves: np.ndarray,
    shrink: np.floating,
    margins: np.ndarray,
    scratch: _Scratch,
    ledger: Ledger,
) -> None:
    tile, listed, rows, distances, least = scratch
    for number, own in enumerate(margins):
        first, count = start + number * TILE, _spend(own, moves, listed)
        if count == 1 and ledger.labels[first] >= 0:
            continue
        whole = -(-count // GROUP) * GROUP
        for place in range(whole):
            center, row = centers[listed[min(place, count - 1)]], rows[place]
            for axis in range(len(row)):
                row[axis] = center[axis]
        copy_tile(points.columns, first, tile)
        tile_distances(tile, rows[:whole], distances, 0)
        least_costs(distances[:count], ledger.found, least)
        for at in range(0, TILE, WIDTH):
            lanes.store(ledger.found, at, lanes.gather(listed, lanes.load(ledger.found, at)))
            lanes.store(least, at, lanes.sqrt(lanes.load(least, at)))
        for place in range(count):
            own[listed[place]] = _margin(distances[place], least, shrink)
        enter_tile(points, first, len(tile), ledger)


@inline
def _spend(margins: np.ndarray, moves: np.ndarray, listed: np.ndarray) -> int:
    """Take the moves off a tile's margins, and list the centres that have none left."""
    owners_move = lanes.splat(0.0)
    for at in range(0, len(margins), WIDTH):
        is_owner = lanes.load(margins, at) <= 0
        owners_move = lanes.maximum(lanes.where(is_owner, lanes.load(moves, at), 0), owners_move)
    longest, count = lanes.largest(owners_move), 0
    for at in range(0, len(margins), WIDTH):
        left = lanes.load(margins, at) - lanes.load(moves, at) - longest
        lanes.store(margins, at, left)
        spent = lanes.bits(left <= 0)
        while spent:
            listed[count] = at + lanes.lowest_bit(spent)
            spent, count = spent & (spent - 1), count + 1
    return count


@inline
def _margin(squares: np.ndarray, least: np.ndarray, shrink: np.floating) -> float:
    margins = lanes.splat(squares.dtype.type(np.inf))
    for at in range(0, TILE, WIDTH):
        lead = lanes.sqrt(lanes.load(squares, at)) * shrink - lanes.load(least, at)
        margins = lanes.minimum(lead, margins)
    return lanes.smallest(margins)
