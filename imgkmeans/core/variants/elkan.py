"""Elkan's algorithm (2003): the triangle inequality rules out most distances to centres.

The rest are measured between 16-bit `codes`, and only near ties are measured again in floats. So
the codes' rounding can cost time, but never changes a label.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imgkmeans.core.dataset import Data, Dataset
from imgkmeans.core.lloyd import Accumulator, Lloyd, check_room, move_point, rounding
from imgkmeans.core.points import Index, Points
from imgkmeans.core.search.codes import (
    AHEAD,
    RUN,
    Codes,
    code_distance,
    code_length,
    in_whole_lanes,
    squared_distance,
)
from imgkmeans.core.search.nearest import block_size, nearest
from imgkmeans.core.search.sketches import some_rows
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_ORIGIN_SAMPLE = 128  # points whose mean is the codes' origin
_LEAST_WORK = 1 << 24  # points x centres x dimensions in a block; large, since codes are quick


class Centers(NamedTuple):
    """The centres in one step, by slot. A slot is a centre's place in the order of the search."""

    rows: np.ndarray
    labels: np.ndarray
    codes: Codes
    moves: np.ndarray
    group_moves: np.ndarray  # the longest move in each group of centres that share a bound


class Bounds(NamedTuple):
    """A point is within `uppers` of its own centre, and beyond `lowers` from a group's others."""

    rows: np.ndarray
    codes: Codes
    slots: np.ndarray  # of the points' own centres
    uppers: np.ndarray
    lowers: np.ndarray  # (runs, groups, points in a run)
    error: np.floating  # of a code, as a share of its length
    stretch: np.floating  # a factor a little over 1, which covers the rounding of a distance
    decay: np.floating  # a factor a little under 1, which covers the rounding of a bound's update


class Scratch(NamedTuple):
    """One thread's room for the candidates of a run of `RUN` points."""

    points: np.ndarray  # a candidate is a point and a centre that its bounds do not rule out
    slots: np.ndarray
    distances: np.ndarray
    own_lowers: np.ndarray  # lower bounds of the points' distances from their own centres


class Elkan(Lloyd):
    """A bound for each point and centre. The first step finds all distances, and later ones few.

    It leaves out the distances between centres, which cost more than they spare (Newling and
    Fleuret, 2016, arXiv 1602.02514). It reads points as rows, so a `Dataset` of floats in whole
    lanes is not copied.
    """

    group_size = 1  # centres that share a bound

    def __init__(self, data: Data, centers: np.ndarray) -> None:
        if isinstance(data, Dataset):
            given, dtype = data.array, data.dtype
        else:
            given, dtype = data.rows(), data.columns.dtype
        groups, runs = -(-len(centers) // self.group_size), -(-data.size // RUN)
        check_room(data.size * groups)
        self.data, rows = data, in_whole_lanes(given, dtype)
        weights = np.ones(data.size, dtype) if data.weights is None else data.weights[: data.size]
        # `Lloyd` needs points only for their sizes and for refilling, so a transposed view will do.
        super().__init__(Points(rows.T[: data.dimensions], weights, data.size), centers)

        self.order = np.arange(len(centers), dtype=np.int32)  # the label in each slot
        self.last_rows = rows[:0]  # the centres in the last search
        self.origin = some_rows(rows, _ORIGIN_SAMPLE).mean(0, float).astype(dtype)
        codes = Codes.of(rows, self.origin)
        # At first every point's bounds fail. Those of the last run's padding never do.
        uppers, lowers = np.zeros(runs * RUN, dtype), lanes.aligned((runs, groups, RUN), dtype)
        uppers[: data.size], lowers[:], lowers[-1, :, data.size % RUN or RUN :] = np.inf, 0, np.inf
        shares = dtype.type(codes.error), 1 + rounding(self.centers), 1 - 2 * np.finfo(dtype).eps
        self.bounds = Bounds(rows, codes, np.zeros(runs * RUN, np.uint32), uppers, lowers, *shares)

    @property
    def has_searched(self) -> bool:
        return len(self.last_rows) > 0

    def reassign(self) -> None:
        labels, rows, weights = self._nearest(), self.bounds.rows, self.points.weights
        moved, block = np.flatnonzero(labels != self.labels), self._block_size()
        self._in_blocks(
            lambda at, totals: _move_rows(rows, weights, moved[at], labels, totals),
            len(moved),
            block,
        )

    def assignment(self) -> tuple[np.ndarray, float]:
        labels, bounds = self._nearest(), self.bounds
        # Near ties go to `nearest`, which sums in another order, so that `predict` agrees.
        tied = np.flatnonzero(bounds.lowers.min(1).ravel() <= bounds.uppers * bounds.stretch)
        if len(tied):
            labels[tied] = nearest(self.data.take(tied), self.centers)[0]
        return labels, self.points.total(self._errors())

    def _errors(self) -> np.ndarray:
        """Each point's squared distance from its centre, as of the last search."""
        rows, slots, centers = self.bounds.rows, self.bounds.slots, self.last_rows
        errors, block = np.empty(len(rows), rows.dtype), block_size(self.points, 1)
        map_blocks(lambda at: _measure(rows[at], centers, slots[at], errors[at]), len(rows), block)
        return errors

    def _nearest(self) -> np.ndarray:
        """Bring the bounds up to date with the centres, and return the labels."""
        bounds, dtype = self.bounds, self.centers.dtype
        rows = in_whole_lanes(self.centers[self.order], dtype)
        shifts = rows - (self.last_rows if self.has_searched else rows)
        moves = np.sqrt(np.einsum("ij,ij->i", shifts, shifts)) * bounds.stretch
        group_moves = moves.reshape(-1, self.group_size).max(1)
        centers = Centers(rows, self.order, Codes.of(rows, self.origin), moves, group_moves)
        search, room = self._search_among(centers), RUN * self.group_size

        def search_block(runs: slice) -> None:
            points, slots = np.empty((2, room), np.uint64)
            scratch = Scratch(points, slots, np.empty(room), np.empty(RUN, dtype))
            search(runs.start, runs.stop, bounds, centers, scratch)

        block = max(block_size(self.points, len(rows)), _LEAST_WORK // rows.size)
        map_blocks(search_block, len(bounds.lowers), block // RUN)
        self.last_rows = rows
        return self.order.take(bounds.slots[: self.data.size])

    def _search_among(self, centers: Centers) -> Callable[..., None]:
        """The function that searches a range of runs in this step."""
        return _search


@kernel
def _search(start: int, stop: int, bounds: Bounds, centers: Centers, scratch: Scratch) -> None:
    for run in range(start, stop):
        first, lowers = np.uint64(run * RUN), bounds.lowers[run]
        unproven = scratch.points[: loosen(first, bounds, centers, scratch)]
        tighten_all(first, unproven, bounds, centers, scratch)
        for slot in range(len(lowers) if len(unproven) else 0):
            count = list_unproven(first, lowers[slot], bounds, scratch.points)
            for at in range(count):
                scratch.slots[at], lowers[slot, scratch.points[at] - first] = slot, np.inf
            try_candidates(first, count, 1, bounds, centers, scratch)


@inline
def loosen(first: Index, bounds: Bounds, centers: Centers, scratch: Scratch) -> int:
    """Widen a run's bounds by the centres' moves; list and count the points where any fails."""
    uppers, lowers = bounds.uppers[first:], bounds.lowers[first // np.uint64(RUN)]
    for at in range(0, RUN, WIDTH):
        moves = lanes.gather(centers.moves, lanes.load(bounds.slots[first:], at))
        lanes.store(uppers, at, (lanes.load(uppers, at) + moves) / bounds.decay)
        least = lanes.splat(lowers.dtype.type(np.inf))
        for group, move in enumerate(centers.group_moves):
            lower = lanes.load(lowers, group * RUN + at) * bounds.decay - move
            lanes.store(lowers, group * RUN + at, lower)
            least = lanes.minimum(lower, least)
        lanes.store(scratch.own_lowers, at, least)  # free until the bounds are tightened
    return list_unproven(first, scratch.own_lowers, bounds, scratch.points)


@inline
def list_unproven(first: Index, lowers: np.ndarray, bounds: Bounds, listed: np.ndarray) -> int:
    """List and count the points of a run whose lower bounds are within their `reach`."""
    uppers, count = bounds.uppers[first:], 0
    for start in range(0, RUN, 64):
        failed = 0
        for at in range(0, 64, WIDTH):
            limits = lanes.load(uppers, start + at) * bounds.stretch
            failed |= lanes.bits(lanes.load(lowers, start + at) <= limits) << at
        while failed:
            listed[np.uint64(count)] = first + np.uint64(start + lanes.lowest_bit(failed))
            failed, count = failed & (failed - 1), count + 1
    return count


@inline
def tighten_all(
    first: Index, points: np.ndarray, bounds: Bounds, centers: Centers, scratch: Scratch
) -> None:
    """`tighten` the bounds of some points, by measuring between codes."""
    for at, point in enumerate(points):
        following = bounds.codes.pairs[points[min(at + AHEAD, len(points) - 1)]]
        for pair in range(0, len(following), WIDTH):
            lanes.prefetch(following, pair)
        distance = code_distance(bounds.codes, point, centers.codes, bounds.slots[point])
        tighten(first, point, distance, bounds, scratch)


@inline
def tighten(first: Index, point: Index, distance: float, bounds: Bounds, scratch: Scratch) -> None:
    """Bound a point's distance from its own centre by that between their codes."""
    scratch.own_lowers[point - first] = at_least(distance, point, bounds)
    bounds.uppers[point] = at_most(distance, point, bounds)


@inline
def try_candidates(
    first: Index, count: int, group_size: int, bounds: Bounds, centers: Centers, scratch: Scratch
) -> None:
    """Give each point the nearest of its centre and its candidates, and bound the others."""
    points, slots, distances = scratch.points, scratch.slots, scratch.distances
    lowers = bounds.lowers[first // np.uint64(RUN)]
    # This loop decides nothing, so that the processor can overlap its distances.
    for at in range(count):
        distances[at] = code_distance(bounds.codes, points[at], centers.codes, slots[at])
    for at, point in enumerate(points[:count]):
        slot, lower = slots[at], at_least(distances[at], point, bounds)
        if slot == bounds.slots[point]:
            continue
        if lower <= reach(point, bounds):
            upper = at_most(distances[at], point, bounds)
            slot, lower = _keep_nearer(first, point, slot, lower, upper, bounds, centers, scratch)
        group = slot // np.uint64(group_size)
        lowers[group, point - first] = min(lowers[group, point - first], lower)


@inline
def _keep_nearer(
    first: Index,
    point: Index,
    slot: Index,
    lower: float,
    upper: float,
    bounds: Bounds,
    centers: Centers,
    scratch: Scratch,
) -> tuple[Index, float]:
    """Choose between a point's centre and a candidate; return the other, and its lower bound."""
    own, own_lower = np.uint64(bounds.slots[point]), scratch.own_lowers[point - first]
    if own_lower <= upper * bounds.stretch:
        if own_lower < bounds.uppers[point]:
            own_lower = np.sqrt(squared_distance(bounds.rows[point], centers.rows[own]))
            scratch.own_lowers[point - first] = bounds.uppers[point] = own_lower
        lower = upper = np.sqrt(squared_distance(bounds.rows[point], centers.rows[slot]))
    if (own_lower, centers.labels[own]) < (upper, centers.labels[slot]):
        return slot, lower
    bounds.slots[point], bounds.uppers[point] = slot, upper
    scratch.own_lowers[point - first] = lower
    return own, own_lower


@inline
def reach(point: Index, bounds: Bounds) -> float:
    """The distance beyond which no centre can beat a point's own, even by rounding."""
    return bounds.uppers[point] * bounds.stretch


@inline
def at_least(distance: float, point: Index, bounds: Bounds) -> float:
    """A lower bound of a point's distance from a centre, given that between their codes.

    Each code errs by a share of its length, and their lengths differ by at most the distance.
    """
    share = bounds.error + bounds.error
    return distance * (np.float32(1) - share) - code_length(bounds.codes, point) * share


@inline
def at_most(distance: float, point: Index, bounds: Bounds) -> float:
    """An upper bound of a point's distance from a centre, given that between their codes."""
    share = bounds.error + bounds.error
    return distance * (np.float32(1) + share) + code_length(bounds.codes, point) * share


@kernel
def _move_rows(
    rows: np.ndarray,
    weights: np.ndarray,
    moved: np.ndarray,
    labels: np.ndarray,
    totals: Accumulator,
) -> None:
    for at, point in enumerate(moved):
        for axis in range(0, rows.shape[1], WIDTH):
            lanes.prefetch(rows[moved[min(at + AHEAD, len(moved) - 1)]], axis)
        move_point(rows[point], weights, point, totals.origins.shape[1], labels[point], totals)


@kernel
def _measure(rows: np.ndarray, centers: np.ndarray, own: np.ndarray, out: np.ndarray) -> None:
    for point in range(len(rows)):
        out[point] = squared_distance(rows[point], centers[own[point]])
