"""Elkan's algorithm (2003): a bound for each point and centre, so that few distances are needed.

It leaves out the distances between centres, which cost more than they spare (Newling and Fleuret,
2016, arXiv 1602.02514).
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.distances import copy_tile, grouped, tile_distances
from imgkmeans.core.lloyd import Ledger, enter
from imgkmeans.core.points import TILE, Index, Points
from imgkmeans.core.variants.bounds import (
    Bounded,
    Bounds,
    check_room,
    doubtful,
    set_bounds,
    two_least,
)
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class _Rows(NamedTuple):
    """Points, centres and bounds, each in a row padded to whole lanes."""

    points: np.ndarray
    centers: np.ndarray
    lowers: np.ndarray  # plus each centre's travel; infinite for the point's own


class Elkan(Bounded):
    """The first step finds all distances a tile at a time, and later ones single distances."""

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

        def start_block(block: slice, ledger: Ledger) -> None:
            centers = grouped(self.centers, self.centers.dtype)
            scratch = lanes.aligned(
                (rows.points.shape[1] + rows.lowers.shape[1], TILE), centers.dtype
            )
            _start(points, block.start, block.stop, centers, rows, bounds, scratch, ledger)

        def check_block(block: slice, ledger: Ledger) -> None:
            rivals = np.empty(len(self.centers), np.uint32)
            _check(points, block.start, block.stop, rows, bounds, rivals, ledger)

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
    ledger: Ledger,
) -> None:
    k, width = rows.centers.shape
    tile, distances = scratch[:width], scratch[width:]
    tile[:] = 0
    for first in range(start, stop, TILE):
        copy_tile(points.columns, first, tile)
        tile_distances(tile, centers, distances, 0)
        for at in range(0, TILE, WIDTH):
            owners, least, second = two_least(distances, k, at)
            lanes.store(ledger.found, at, owners)
            lanes.store(bounds.uppers, first + at, least)
            lanes.store(bounds.lowers, first + at, second)
        distances[k:] = np.inf
        for at in range(0, distances.size, WIDTH):
            lanes.store(distances, at, lanes.sqrt(lanes.load(distances, at)))
        _to_rows(distances, rows.lowers[first:])
        _to_rows(tile, rows.points[first:])
        for at in range(TILE):
            point, label = np.uint64(first + at), np.uint32(ledger.found[at])
            rows.lowers[point, label] = np.inf
            enter(rows.points[point], points.weights, point, centers.shape[1], label, ledger)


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
    rivals: np.ndarray,
    ledger: Ledger,
) -> None:
    for first in range(start, stop, WIDTH):
        doubts = doubtful(bounds, ledger.labels, first)
        while doubts:
            point = np.uint64(first + lanes.lowest_bit(doubts))
            doubts &= doubts - 1
            own = np.uint32(ledger.labels[point])
            label = _search(point, own, rows, bounds, rivals)
            if label != own:
                enter(rows.points[point], points.weights, point, len(points.columns), label, ledger)


@inline
def _search(point: Index, own: Index, rows: _Rows, bounds: Bounds, rivals: np.ndarray) -> int:
    """Find a point's nearest centre among those that its bounds allow, and renew the bounds."""
    row, lowers, travels = rows.points[point], rows.lowers[point], bounds.travels
    upper, lower = bounds.uppers[point] + travels[own], _least_bound(lowers, travels)
    if lower <= upper * bounds.stretch + bounds.slack:
        upper = _distance(row, rows.centers[own])
        reach, count = upper * bounds.stretch + bounds.slack, np.uint64(0)
        for at in range(0, len(lowers), WIDTH):
            possible = lanes.bits(lanes.load(lowers, at) - lanes.load(travels, at) <= reach)
            while possible:
                rivals[count] = at + lanes.lowest_bit(possible)
                possible, count = possible & (possible - 1), count + np.uint64(1)
        lowers[own] = upper + travels[own]
        for rival in rivals[:count]:
            distance = _distance(row, rows.centers[rival])
            lowers[rival] = distance + travels[rival]
            if distance < upper or (distance == upper and rival < own):
                upper, own = distance, rival
        lowers[own] = np.inf
        lower = _least_bound(lowers, travels)
    set_bounds(bounds, point, own, upper, lower)
    return own


@inline
def _least_bound(lowers: np.ndarray, travels: np.ndarray) -> float:
    least = lanes.load(lowers, 0) - lanes.load(travels, 0)
    for at in range(WIDTH, len(lowers), WIDTH):
        least = lanes.minimum(lanes.load(lowers, at) - lanes.load(travels, at), least)
    return lanes.smallest(least)


@inline
def _distance(row: np.ndarray, center: np.ndarray) -> float:
    total = lanes.splat(row.dtype.type(0))
    for at in range(0, len(row), WIDTH):
        offsets = lanes.load(row, at) - lanes.load(center, at)
        total += offsets * offsets
    return np.sqrt(lanes.total(total))
