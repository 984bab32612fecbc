"""Hamerly's algorithm (2010): two bounds for each point, and a full search where they fail."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.lloyd import ROUNDINGS, Accumulator, Lloyd, move_point, rounding
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.search.nearest import copy_tile, grouped, tile_distances
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_CROWDED = 40  # unproven points in a tile: from here, searching all of it beats picking them out


class _Bounds(NamedTuple):
    """Each point is within `uppers` of its own centre, and beyond `lowers` from all others."""

    uppers: np.ndarray  # less the own centre's drift
    lowers: np.ndarray  # plus the other centres' drift
    drifts: np.ndarray  # how far each centre has moved in all, padded to whole lanes
    other_drifts: np.ndarray  # for each centre, the sum over steps of the longest move of any other
    stretch: np.floating  # a little over 1
    slack: np.floating  # what rounding may have done to the drifts


class Hamerly(Lloyd):
    """Bounds spare most points a search in most steps. The rest queue up until they fill a tile.

    A bound is stored relative to how far its centre had moved by then, so that a step which leaves
    it alone need not write to it.
    """

    def _reset(self) -> None:
        super()._reset()
        self.last_centers, self.fresh = self.centers.astype(float), True
        self.drifts = np.zeros((2, lanes.padded(len(self.centers))))
        self.stored = lanes.aligned((2, len(self.labels)), self.centers.dtype)

    def reassign(self) -> None:
        bounds, centers = self._advance(), grouped(self.centers, self.centers.dtype)
        k, fresh, self.fresh = len(self.centers), self.fresh, False

        def check_block(block: slice, totals: Accumulator) -> None:
            scratch = lanes.aligned((sum(centers.shape) + 2, TILE), centers.dtype)
            queues, ends = np.empty((2, 2 * TILE), np.int64), (block.start, block.stop)
            _check(self.points, *ends, fresh, centers, k, bounds, queues, scratch, totals)

        self._in_blocks(check_block)

    def _advance(self) -> _Bounds:
        """Account for the centres' moves since the last call."""
        moves = np.linalg.norm(self.centers - self.last_centers, axis=1)
        self.last_centers = self.centers.astype(float)
        second, longest = np.sort([0, *moves])[-2:]
        self.drifts[:, : len(moves)] += moves, np.where(moves == longest, second, longest)
        dtype = self.centers.dtype
        stretch = 1 + rounding(self.centers)
        slack = dtype.type(np.finfo(dtype).eps * ROUNDINGS * self.drifts.max())
        drifts, other_drifts = self.drifts.astype(dtype)
        return _Bounds(self.stored[0], self.stored[1], drifts, other_drifts, stretch, slack)


@inline
def _unproven(bounds: _Bounds, labels: np.ndarray, start: int) -> int:
    """A bit for each of sixteen points whose bounds no longer prove its label."""
    own = lanes.load(labels, start)
    upper = lanes.load(bounds.uppers, start) + lanes.gather(bounds.drifts, own)
    lower = lanes.load(bounds.lowers, start) - lanes.gather(bounds.other_drifts, own)
    return lanes.bits(lower <= upper * bounds.stretch + bounds.slack)


@inline
def _two_least(distances: np.ndarray, count: int, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """From sixteen columns of squares ``(centres, TILE)``: the nearest, and two distances."""
    first, owners = lanes.load(distances, at), lanes.splat(np.int32(0))
    second = lanes.splat(distances.dtype.type(np.inf))
    for label in range(1, count):
        distance = lanes.load(distances, label * distances.shape[1] + at)
        second = lanes.minimum(lanes.maximum(distance, first), second)
        owners = lanes.where(distance < first, label, owners)
        first = lanes.minimum(distance, first)
    return owners, lanes.sqrt(first), lanes.sqrt(second)


@kernel
def _check(
    points: Points,
    start: int,
    stop: int,
    fresh: bool,
    centers: np.ndarray,
    k: int,
    bounds: _Bounds,
    queues: np.ndarray,
    scratch: np.ndarray,
    totals: Accumulator,
) -> None:
    queue, whole, tile = queues[0], queues[1, :TILE], scratch[: centers.shape[1]]
    queued = 0
    for first in range(start, stop, TILE):
        pending = 0
        for at in range(0, 0 if fresh else TILE, WIDTH):
            pending |= _unproven(bounds, totals.labels, first + at) << at
        count = queued
        while pending:
            queue[count] = first + lanes.lowest_bit(pending)
            pending, count = pending & (pending - 1), count + 1
        if fresh or count - queued >= _CROWDED:
            for at in range(TILE):
                whole[at] = first + at
            copy_tile(points.columns, first, tile)
            _search(points, whole, centers, k, bounds, scratch, totals)
        else:
            queued = count
        while queued >= TILE or (queued and first + TILE == stop):
            chosen = queue[max(queued - TILE, 0) : queued]
            _gather(points.columns, chosen, tile)
            _search(points, chosen, centers, k, bounds, scratch, totals)
            queued -= len(chosen)


@inline
def _gather(columns: np.ndarray, chosen: np.ndarray, tile: np.ndarray) -> None:
    for axis in range(len(columns)):
        for at in range(TILE):
            tile[axis, at] = columns[axis, np.uint64(chosen[min(at, len(chosen) - 1)])]


@kernel
def _search(
    points: Points,
    chosen: np.ndarray,
    centers: np.ndarray,
    k: int,
    bounds: _Bounds,
    scratch: np.ndarray,
    totals: Accumulator,
) -> None:
    """Give new labels and bounds to the points whose coordinates lead the scratch space."""
    dimensions = centers.shape[1]
    distances, nearest, second = scratch[dimensions:-2], scratch[-2], scratch[-1]
    tile_distances(scratch[:dimensions], centers, distances, 0)
    for at in range(0, TILE, WIDTH):
        owners, least, next_least = _two_least(distances, k, at)
        lanes.store(totals.found, at, owners)
        lanes.store(nearest, at, least)
        lanes.store(second, at, next_least)
    for at, point in enumerate(chosen):
        label = np.uint32(totals.found[at])
        bounds.uppers[point] = nearest[at] - bounds.drifts[label]
        bounds.lowers[point] = second[at] + bounds.other_drifts[label]
        if totals.found[at] != totals.labels[point]:
            row = scratch[:dimensions, at]
            move_point(row, points.weights, np.uint64(point), dimensions, label, totals)
