"""Hamerly's algorithm (2010): two bounds for each point, and a full search where they fail."""

import numpy as np

from imgkmeans.core.distances import copy_tile, grouped, tile_distances
from imgkmeans.core.lloyd import Ledger, enter
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.variants.bounds import Bounded, Bounds, doubtful, set_bounds, two_least
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

_CROWDED = 40  # doubtful points in a tile: from here, searching all of it beats picking them out


class Hamerly(Bounded):
    """Doubtful points queue up until they fill a tile."""

    def reassign(self) -> None:
        bounds, centers = self._advance(), grouped(self.centers, self.centers.dtype)
        k, fresh, self.fresh = len(self.centers), self.fresh, False

        def check_block(block: slice, ledger: Ledger) -> None:
            scratch = lanes.aligned((sum(centers.shape) + 2, TILE), centers.dtype)
            queues = np.empty((2, 2 * TILE), np.int64)
            _check(
                self.points,
                block.start,
                block.stop,
                fresh,
                centers,
                k,
                bounds,
                queues,
                scratch,
                ledger,
            )

        self._in_blocks(check_block)


@kernel
def _check(
    points: Points,
    start: int,
    stop: int,
    fresh: bool,
    centers: np.ndarray,
    k: int,
    bounds: Bounds,
    queues: np.ndarray,
    scratch: np.ndarray,
    ledger: Ledger,
) -> None:
    queue, whole, tile = queues[0], queues[1, :TILE], scratch[: centers.shape[1]]
    waiting = 0
    for first in range(start, stop, TILE):
        doubts = 0
        for at in range(0, 0 if fresh else TILE, WIDTH):
            doubts |= doubtful(bounds, ledger.labels, first + at) << at
        count = waiting
        while doubts:
            queue[count] = first + lanes.lowest_bit(doubts)
            doubts, count = doubts & (doubts - 1), count + 1
        if fresh or count - waiting >= _CROWDED:
            for at in range(TILE):
                whole[at] = first + at
            copy_tile(points.columns, first, tile)
            _search(points, whole, centers, k, bounds, scratch, ledger)
        else:
            waiting = count
        while waiting >= TILE or (waiting and first + TILE == stop):
            chosen = queue[max(waiting - TILE, 0) : waiting]
            _pick(points.columns, chosen, tile)
            _search(points, chosen, centers, k, bounds, scratch, ledger)
            waiting -= len(chosen)


@inline
def _pick(columns: np.ndarray, chosen: np.ndarray, tile: np.ndarray) -> None:
    for axis in range(len(columns)):
        for at in range(TILE):
            tile[axis, at] = columns[axis, np.uint64(chosen[min(at, len(chosen) - 1)])]


@kernel
def _search(
    points: Points,
    chosen: np.ndarray,
    centers: np.ndarray,
    k: int,
    bounds: Bounds,
    scratch: np.ndarray,
    ledger: Ledger,
) -> None:
    """Give new labels and bounds to the points whose coordinates lead the scratch space."""
    dimensions = centers.shape[1]
    distances, nearest, second = scratch[dimensions:-2], scratch[-2], scratch[-1]
    tile_distances(scratch[:dimensions], centers, distances, 0)
    for at in range(0, TILE, WIDTH):
        owners, least, next_least = two_least(distances, k, at)
        lanes.store(ledger.found, at, owners)
        lanes.store(nearest, at, least)
        lanes.store(second, at, next_least)
    for at, point in enumerate(chosen):
        label = np.uint32(ledger.found[at])
        set_bounds(bounds, np.uint64(point), label, nearest[at], second[at])
        if ledger.found[at] != ledger.labels[point]:
            enter(
                scratch[:dimensions, at],
                points.weights,
                np.uint64(point),
                dimensions,
                label,
                ledger,
            )
