"""Yinyang k-means (Ding et al., 2015): Elkan's algorithm with a bound for each group of centres.

A group is sixteen nearby centres. Where its bound fails, one product with their `sketches` renews
it, and only the centres that those cannot rule out become candidates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.dataset import Data
from imgkmeans.core.points import Index
from imgkmeans.core.search.codes import RUN, Codes, distance_from, in_whole_lanes, products
from imgkmeans.core.search.sketches import best_projection
from imgkmeans.core.variants.elkan import (
    Bounds,
    Centers,
    Elkan,
    Scratch,
    at_least,
    at_most,
    list_unproven,
    loosen,
    reach,
    tighten,
    tighten_all,
    try_candidates,
)
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_ROUNDINGS = 8  # the error allowed for in a squared length of a sketch, in epsilons
_SPLIT_STEPS = 3  # of the power method, for the direction in which to halve some centres


class _Groups(NamedTuple):
    """The sketches of the points and of each group in one step, and one thread's scratch space."""

    points: Codes
    panels: np.ndarray
    factors: np.ndarray  # the centres' scales, times -2
    squares: np.ndarray  # their squared lengths, shrunk; infinite for a spare slot
    shrink: np.floating  # a factor a little under 1, so that rounding only shortens a distance
    is_first: bool
    queue: np.ndarray  # the points whose bounds fail for one group
    members: np.ndarray  # for each of those, a bit for each candidate
    products: np.ndarray


class Yinyang(Elkan):
    """A trial decides whether to project the points. If not, their codes serve as sketches."""

    group_size = WIDTH

    def __init__(self, data: Data, centers: np.ndarray) -> None:
        super().__init__(data, centers)
        rows, codes = in_whole_lanes(self.centers, self.centers.dtype), self.bounds.codes
        self.order = np.pad(_in_groups(rows, self.order), (0, -len(rows) % WIDTH), "edge")
        self.projection = best_projection(self.bounds.rows, rows, self.origin)
        self.sketches = self._sketched(codes)
        if self.projection:
            self.bounds = self.bounds._replace(error=self.bounds.error + self.sketches.error)

    def _sketched(self, codes: Codes) -> Codes:
        return self.projection.sketch(codes) if self.projection else codes

    def _search_among(self, centers: Centers) -> Callable[..., None]:
        sketches, dtype = self._sketched(centers.codes), self.centers.dtype
        shrink = 1 - _ROUNDINGS * np.finfo(dtype).eps
        squares = (sketches.squares * shrink).astype(dtype)
        squares[len(self.centers) :] = np.inf
        shared = sketches.panels(), -2 * sketches.scales, squares, shrink, not self.has_searched
        search: Callable[..., None] = _search if len(squares) > WIDTH else _search_one_group

        def search_block(*arguments: Any) -> None:
            queue, members = np.empty(RUN, np.uint64), np.empty(RUN, np.int64)
            sums = lanes.aligned((RUN, WIDTH), np.int32)
            search(*arguments, _Groups(self.sketches, *shared, queue, members, sums))

        return search_block


def _in_groups(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels in an order in which each sixteen are close together, by halving them."""
    if len(labels) <= WIDTH:
        return labels
    offsets = rows[labels] - rows[labels].mean(0)
    scores = offsets[:, np.einsum("ij,ij->j", offsets, offsets).argmax()]
    for _ in range(_SPLIT_STEPS):
        axis = np.einsum("i,ij->j", scores / (np.abs(scores).max() or 1), offsets)
        scores = np.einsum("ij,j->i", offsets, axis)
    halves = np.split(labels[scores.argsort()], [lanes.padded(len(labels) // 2)])
    return np.concatenate([_in_groups(rows, half) for half in halves])


@kernel
def _search(
    start: int, stop: int, bounds: Bounds, centers: Centers, scratch: Scratch, groups: _Groups
) -> None:
    for run in range(start, stop):
        first, lowers = np.uint64(run * RUN), bounds.lowers[run]
        unproven = scratch.points[: loosen(first, bounds, centers, scratch)]
        if groups.is_first:
            _guess(unproven, lowers, bounds, scratch.own_lowers, groups)
        tighten_all(first, unproven, bounds, centers, scratch)
        for group in range(len(lowers) if len(unproven) else 0):
            points = groups.queue[: list_unproven(first, lowers[group], bounds, groups.queue)]
            products(groups.points.pairs, points, groups.panels[group], groups.products)
            count = _renew(first, points, group, lowers[group], bounds, scratch, groups)
            try_candidates(first, count, WIDTH, bounds, centers, scratch)


@kernel
def _search_one_group(
    start: int, stop: int, bounds: Bounds, centers: Centers, scratch: Scratch, groups: _Groups
) -> None:
    """`_search` for up to 16 centres. They are not projected, so one product gives both bounds."""
    for run in range(start, stop):
        first = np.uint64(run * RUN)
        points = scratch.points[: loosen(first, bounds, centers, scratch)]
        products(groups.points.pairs, points, groups.panels[0], groups.products)
        for at, point in enumerate(points):
            bounds.slots[point] = own = _place_of_least(_squares(at, point, 0, groups))
            product = groups.products[at, own]
            distance = distance_from(product, bounds.codes, point, centers.codes, own)
            tighten(first, point, distance, bounds, scratch)
        count = _renew(first, points, 0, bounds.lowers[run, 0], bounds, scratch, groups)
        try_candidates(first, count, WIDTH, bounds, centers, scratch)


@inline
def _guess(
    run: np.ndarray, lowers: np.ndarray, bounds: Bounds, nearest: np.ndarray, groups: _Groups
) -> None:
    """Give a run of points their first lower bounds, and start each at its nearest sketch."""
    nearest[:] = np.inf
    for group, panel in enumerate(groups.panels):
        products(groups.points.pairs, run, panel, groups.products)
        for at, point in enumerate(run):
            squares = _squares(at, point, group, groups)
            lowers[group, at] = _least_distance(squares, point, bounds)
            if lanes.smallest(squares) < nearest[at]:
                nearest[at] = lanes.smallest(squares)
                bounds.slots[point] = group * WIDTH + _place_of_least(squares)


@inline
def _renew(
    first: Index,
    points: np.ndarray,
    group: int,
    lowers: np.ndarray,
    bounds: Bounds,
    scratch: Scratch,
    groups: _Groups,
) -> int:
    """Bound the members that the products rule out, and list and count the rest as candidates."""
    slots, contested, count = lanes.numbers() + group * WIDTH, np.uint64(0), np.uint64(0)
    for at, point in enumerate(points):
        is_own = slots == bounds.slots[point]
        squares = lanes.where(is_own, np.inf, _squares(at, point, group, groups))
        limit = at_most(reach(point, bounds), point, bounds)
        is_open = squares <= limit * limit
        ruled_out = lanes.where(is_open, np.inf, squares)
        lowers[point - first] = _least_distance(ruled_out, point, bounds)
        # A branch here would often be mispredicted, and only after all the arithmetic above.
        groups.queue[contested], groups.members[contested] = point, lanes.bits(is_open)
        contested += np.uint64(lanes.bits(is_open) != 0)
    for at, members in enumerate(groups.members[:contested]):
        while members:
            scratch.points[count] = groups.queue[at]
            scratch.slots[count] = group * WIDTH + lanes.lowest_bit(members)
            members, count = members & (members - 1), count + np.uint64(1)
    return np.int64(count)  # type: ignore[return-value]


@inline
def _squares(at: int, point: Index, group: int, groups: _Groups) -> Lanes:
    """The squared distances between a point's sketch and a group's, from a row of the products."""
    dtype, start = groups.squares.dtype.type, group * WIDTH
    sums = lanes.convert(lanes.load(groups.products, at * WIDTH), dtype)
    own = dtype(groups.points.squares[point]) * groups.shrink
    squares = lanes.load(groups.squares, start) + own
    return sums * lanes.load(groups.factors, start) * groups.points.scales[point] + squares


@inline
def _least_distance(squares: Lanes, point: Index, bounds: Bounds) -> float:
    return at_least(np.sqrt(max(lanes.smallest(squares), np.float32(0))), point, bounds)


@inline
def _place_of_least(squares: Lanes) -> int:
    return lanes.lowest_bit(~lanes.bits(squares > lanes.smallest(squares)))
