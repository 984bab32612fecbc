"""Elkan's algorithm (2003): the triangle inequality rules out most distances to centres."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.kdtree import kd_sorted
from imgkmeans.core.lloyd import Accumulator, Lloyd, move_point, move_tile
from imgkmeans.core.nearest import GROUP, copy_tile, grouped, least_costs, tile_distances
from imgkmeans.core.points import TILE, Index, Points
from imgkmeans.core.variants.hamerly import (
    Bounded,
    Bounds,
    check_room,
    rounding,
    set_bounds,
    two_least,
    unproven,
)
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class _Rows(NamedTuple):
    """Points, centres and bounds, each in a row padded to whole lanes."""

    points: np.ndarray
    centers: np.ndarray
    lowers: np.ndarray  # plus each centre's drift; infinite for the point's own


class Elkan(Bounded):
    """A bound for each point and centre. The first step finds all distances, and later ones few.

    It leaves out the distances between centres, which cost more than they spare (Newling and
    Fleuret, 2016, arXiv 1602.02514).
    """

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        length, (k, dimensions), dtype = len(points.weights), centers.shape, points.columns.dtype
        check_room(points.size * k)
        self.rows = _Rows(
            lanes.aligned((length, lanes.padded(dimensions)), dtype),
            lanes.aligned((k, lanes.padded(dimensions)), dtype),
            lanes.aligned((length, lanes.padded(k)), dtype),
        )
        self.rows.centers[:] = 0
        super().__init__(points, centers)

    def reassign(self) -> None:
        points, rows, bounds = self.points, self.rows, self._advance()
        rows.centers[:, : points.dimensions] = self.centers

        def start_block(block: slice, totals: Accumulator) -> None:
            centers = grouped(self.centers, self.centers.dtype)
            scratch = lanes.aligned(
                (rows.points.shape[1] + rows.lowers.shape[1], TILE), centers.dtype
            )
            _start(points, block.start, block.stop, centers, rows, bounds, scratch, totals)

        def check_block(block: slice, totals: Accumulator) -> None:
            candidates = np.empty(len(self.centers), np.uint32)
            _check(points, block.start, block.stop, rows, bounds, candidates, totals)

        self._in_blocks(start_block if self.fresh else check_block)
        self.fresh = False


@kernel
def _start(
    points: Points,
    start: int,
    stop: int,
    centers: np.ndarray,
    rows: _Rows,
    bounds: Bounds,
    scratch: np.ndarray,
    totals: Accumulator,
) -> None:
    k, width = rows.centers.shape
    tile, distances = scratch[:width], scratch[width:]
    tile[:] = 0
    for first in range(start, stop, TILE):
        copy_tile(points.columns, first, tile)
        tile_distances(tile, centers, distances, 0)
        for at in range(0, TILE, WIDTH):
            owners, least, second = two_least(distances, k, at)
            lanes.store(totals.found, at, owners)
            lanes.store(bounds.uppers, first + at, least)
            lanes.store(bounds.lowers, first + at, second)
        distances[k:] = np.inf
        for at in range(0, distances.size, WIDTH):
            lanes.store(distances, at, lanes.sqrt(lanes.load(distances, at)))
        _to_rows(distances, rows.lowers[first:])
        _to_rows(tile, rows.points[first:])
        for at in range(TILE):
            point, label = np.uint64(first + at), np.uint32(totals.found[at])
            rows.lowers[point, label] = np.inf
            move_point(rows.points[point], points.weights, point, centers.shape[1], label, totals)


@inline
def _to_rows(tile: np.ndarray, rows: np.ndarray) -> None:
    """Transpose, in strips that stay in the cache."""
    for strip in range(0, len(tile), WIDTH):
        for point in range(TILE):
            lanes.store(
                rows[point], strip, lanes.gather(tile[strip:], lanes.numbers() * TILE + point)
            )


@kernel
def _check(
    points: Points,
    start: int,
    stop: int,
    rows: _Rows,
    bounds: Bounds,
    candidates: np.ndarray,
    totals: Accumulator,
) -> None:
    for first in range(start, stop, WIDTH):
        pending = unproven(bounds, totals.labels, first)
        while pending:
            point = np.uint64(first + lanes.lowest_bit(pending))
            pending &= pending - 1
            own = np.uint32(totals.labels[point])
            label = _search_point(point, own, rows, bounds, candidates)
            if label != own:
                move_point(
                    rows.points[point], points.weights, point, len(points.columns), label, totals
                )


@inline
def _search_point(
    point: Index, own: Index, rows: _Rows, bounds: Bounds, candidates: np.ndarray
) -> int:
    """Find a point's nearest centre among those that its bounds allow, and renew the bounds."""
    row, lowers, drifts = rows.points[point], rows.lowers[point], bounds.drifts
    upper, lower = bounds.uppers[point] + drifts[own], _least_bound(lowers, drifts)
    if lower <= upper * bounds.stretch + bounds.slack:
        upper = _distance(row, rows.centers[own])
        reach, count = upper * bounds.stretch + bounds.slack, np.uint64(0)
        for at in range(0, len(lowers), WIDTH):
            possible = lanes.bits(lanes.load(lowers, at) - lanes.load(drifts, at) <= reach)
            while possible:
                candidates[count] = at + lanes.lowest_bit(possible)
                possible, count = possible & (possible - 1), count + np.uint64(1)
        lowers[own] = upper + drifts[own]
        for candidate in candidates[:count]:
            distance = _distance(row, rows.centers[candidate])
            lowers[candidate] = distance + drifts[candidate]
            if distance < upper or (distance == upper and candidate < own):
                upper, own = distance, candidate
        lowers[own] = np.inf
        lower = _least_bound(lowers, drifts)
    set_bounds(bounds, point, own, upper, lower)
    return own


@inline
def _least_bound(lowers: np.ndarray, drifts: np.ndarray) -> float:
    least = lanes.load(lowers, 0) - lanes.load(drifts, 0)
    for at in range(WIDTH, len(lowers), WIDTH):
        least = lanes.minimum(lanes.load(lowers, at) - lanes.load(drifts, at), least)
    return lanes.smallest(least)


@inline
def _distance(row: np.ndarray, center: np.ndarray) -> float:
    total = lanes.splat(row.dtype.type(0))
    for at in range(0, len(row), WIDTH):
        offsets = lanes.load(row, at) - lanes.load(center, at)
        total += offsets * offsets
    return np.sqrt(lanes.total(total))


class _Scratch(NamedTuple):
    tile: np.ndarray
    listed: np.ndarray  # the labels of the centres to search
    centers: np.ndarray
    distances: np.ndarray
    least: np.ndarray


class TiledElkan(Lloyd):
    """Bounds shared by a tile of sorted points, so that distances are found in bulk.

    A tile's margin for a centre is the least by which that centre is farther than a point's own. It
    shrinks by no more than the two have moved, and only centres with no margin left are searched.
    """

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        check_room(points.size // TILE * len(centers))
        super().__init__(kd_sorted(points), centers)

    def _reset(self) -> None:
        super()._reset()
        self.last_centers = self.centers.astype(float)
        self.margins = np.zeros((len(self.labels) // TILE, lanes.padded(len(self.centers))))
        self.margins[:, len(self.centers) :] = np.inf

    def reassign(self) -> None:
        (k, dimensions), dtype = self.centers.shape, self.centers.dtype
        moves = np.zeros(self.margins.shape[1])
        moves[:k] = np.linalg.norm(self.centers - self.last_centers, axis=1)
        self.last_centers = self.centers.astype(float)
        shrink = 1 - rounding(self.centers)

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

        self._in_blocks(search_block)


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
