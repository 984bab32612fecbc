"""Yinyang k-means (Ding et al., 2015): a bound for each point and group of nearby centres.

A group is sixteen centres. Where its bound fails, their `sketches` renew it, and only the centres
that those cannot rule out are measured in full. So sketches decide the time, and never a label.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.dataset import Data, Dataset
from imgkmeans.core.lloyd import Accumulator, Lloyd, move_point
from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import Index, Points
from imgkmeans.core.sketches import (
    BATCH,
    Projection,
    in_whole_lanes,
    panels,
    products,
    some_rows,
    squared_distance,
    squared_length,
)
from imgkmeans.core.variants.hamerly import check_room, rounding
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_RUN = 192  # points searched together: more fill their batches better, fewer stay in the cache
_ROUNDINGS = 4  # of squared lengths: in a sketch, in what it leaves out, and in a product
_SPLIT_STEPS = 3  # of the power method, for the direction in which to halve some centres

_FAR = 4  # the mean's squared length over the variance, from which points are centred first

_WIDTHS = 16, 32, 48, 64, 96, 128  # of sketches
_TRIAL_POINTS = 128  # on which widths are compared
_LEAST_PROJECTED = 1 << 20  # points times centres, to repay finding the axes
_FEWEST_PROJECTED = 32  # centres; fewer are quicker to multiply in full than the axes are
_PASSES = 4  # times that a run renews each bound, roughly
_MEASURING = 3  # the cost over a run of a pair that the first step leaves open, in whole products


class _Centers(NamedTuple):
    """The centres in one step. A slot is a place in a group, counted through all the groups."""

    rows: np.ndarray
    labels: np.ndarray  # by slot
    slots: np.ndarray  # by label
    panels: np.ndarray  # their sketches, times -2
    lengths: np.ndarray  # of the sketches, squared and shrunk; infinite for a spare slot
    moves: np.ndarray  # by label
    group_moves: np.ndarray  # the longest in each, padded to whole lanes


class _Bounds(NamedTuple):
    """A point is within `uppers` of its own centre, and beyond `lowers` from a group's others."""

    rows: np.ndarray
    weights: np.ndarray
    sketches: np.ndarray
    lengths: np.ndarray  # of the sketches, squared and shrunk
    uppers: np.ndarray
    lowers: np.ndarray
    stretch: np.floating  # of distances, a little over 1
    shrink: np.floating  # of squared lengths, a little under 1
    decay: np.floating  # of a bound in each step, for the rounding of its update


class _Scratch(NamedTuple):
    """For one run of points."""

    unproven: np.ndarray
    guesses: np.ndarray  # their labels so far
    queues: np.ndarray  # for each group, the points whose bounds fail
    counts: np.ndarray
    squares: np.ndarray  # lower bounds, as (groups, run, 16)
    groups: np.ndarray  # that one point's renewed bounds leave open
    candidates: np.ndarray  # the slots in those
    measured: np.ndarray


class Yinyang(Lloyd):
    """It reads points as rows, so a `Dataset` of floats in whole lanes is not copied."""

    def __init__(self, data: Data, centers: np.ndarray) -> None:
        self.data = data
        given, dtype = (
            (data.array, data.dtype)
            if isinstance(data, Dataset)
            else (data.rows(), data.columns.dtype)
        )
        check_room(data.size * lanes.padded(len(centers)) // WIDTH)
        self.rows = in_whole_lanes(given, dtype)
        weights = np.ones(data.size, dtype) if data.weights is None else data.weights[: data.size]
        # These columns are a view for `Lloyd` to take sizes and rows from, which no kernel reads.
        super().__init__(Points(self.rows.T[: data.dimensions], weights, data.size), centers)

        rows, self.rounding = self.last_centers, rounding(self.centers)
        sample = some_rows(self.rows, _TRIAL_POINTS)
        self.origin = sample.mean(0, float).astype(dtype)
        self.is_far = np.square(self.origin).sum() > _FAR * sample.var(0).sum()
        self.projection = _best_projection(self.rows, rows, self.origin, self.rounding)
        self.members = _in_groups(self._sketched(rows), np.arange(len(rows))).astype(np.uint32)
        sketches = self._sketched(self.rows)
        groups = lanes.padded(len(rows)) // WIDTH
        self.bounds = _Bounds(
            self.rows,
            weights,
            sketches,
            np.empty(data.size, dtype),
            np.empty(data.size, dtype),
            lanes.aligned((data.size, lanes.padded(groups)), dtype),
            1 + self.rounding,
            1 - _ROUNDINGS * self.rounding,
            1 - 2 * np.finfo(dtype).eps,
        )

    def reassign(self) -> None:
        self._search(measure_all=False)

    def assignment(self) -> tuple[np.ndarray, float]:
        self._search(measure_all=True)
        labels, bounds = self.labels.copy(), self.bounds
        # `nearest` sums in another order, and its word on a near-tie is the one that `predict` has.
        reach = bounds.uppers * bounds.stretch
        tied = np.unique(np.flatnonzero(bounds.lowers <= reach[:, None]) // bounds.lowers.shape[1])
        if len(tied):
            labels[tied] = nearest(self.data.take(tied), self.centers)[0]
        return labels, self.points.total(self._errors())

    def _reset(self) -> None:
        super()._reset()
        self.last_centers = in_whole_lanes(self.centers.copy(), self.centers.dtype)

    def _errors(self) -> np.ndarray:
        """Exact after a search that measured every point, as the first after a reset does."""
        return np.square(self.bounds.uppers)

    def _sketched(self, rows: np.ndarray) -> np.ndarray:
        if self.projection:
            return self.projection.sketch(rows, self.rounding)
        return rows - self.origin if self.is_far else rows

    def _advance(self) -> _Centers:
        """Lay out the centres, with their moves since the last call."""
        (k, dimensions), dtype = self.centers.shape, self.centers.dtype
        rows = lanes.aligned(self.last_centers.shape, dtype)
        rows[:, :dimensions], rows[:, dimensions:] = self.centers, 0
        moves = np.sqrt(_squared_lengths(rows - self.last_centers)) * self.bounds.stretch
        self.last_centers = rows
        labels = np.pad(self.members, (0, -k % WIDTH), "edge")
        sketches = self._sketched(rows)[labels]
        lengths = _squared_lengths(sketches) * self.bounds.shrink
        lengths[k:] = np.inf
        group_moves = np.zeros(self.bounds.lowers.shape[1], dtype)
        group_moves[: len(labels) // WIDTH] = moves[labels].reshape(-1, WIDTH).max(1)
        slots = np.argsort(self.members).astype(np.uint32)
        return _Centers(rows, labels, slots, panels(-2 * sketches), lengths, moves, group_moves)

    def _search(self, measure_all: bool) -> None:
        centers, dtype = self._advance(), self.centers.dtype
        groups = len(centers.panels)

        def search_block(block: slice, totals: Accumulator) -> None:
            scratch = _Scratch(
                np.empty(_RUN, np.uint64),
                np.empty(_RUN, np.uint32),
                np.empty((groups, _RUN + BATCH), np.uint64),
                np.zeros(groups, np.uint32),
                lanes.aligned((groups, _RUN, WIDTH), dtype),
                np.empty(groups, np.uint32),
                np.empty(groups * WIDTH, np.uint32),
                np.empty(groups * WIDTH, dtype),
            )
            _search(block.start, block.stop, measure_all, self.bounds, centers, scratch, totals)

        # Blocks are few when centres are many, and equal ones end together.
        blocks = -(-self.data.size // max(self._block_size(), 8 * _RUN))
        self._in_blocks(search_block, -(-self.data.size // blocks))


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _best_projection(
    rows: np.ndarray, centers: np.ndarray, origin: np.ndarray, rounding: np.floating
) -> Projection | None:
    """The one that makes a search of a few points cheapest; None if whole rows are cheaper."""
    k, dimensions = centers.shape
    widths = [width for width in _WIDTHS if 2 * width <= dimensions]
    if not widths or k < _FEWEST_PROJECTED or len(rows) * k < _LEAST_PROJECTED:
        return None
    widest, sample = Projection.fit(rows, origin, widths[-1]), some_rows(rows, _TRIAL_POINTS)
    least = _squared_distances(sample - origin, centers - origin).min(1, keepdims=True)
    costs = {dimensions: float(dimensions)}
    for width in widths:
        sketches = (widest.first(width).sketch(each, rounding) for each in (sample, centers))
        left = np.mean(_squared_distances(*sketches) <= least)
        costs[width] = width * (1 + dimensions / (_PASSES * k)) + _MEASURING * dimensions * left
    best = min(costs, key=costs.__getitem__)
    return None if best == dimensions else widest.first(best)


def _squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return _squared_lengths(rows)[:, None] + _squared_lengths(others) - 2 * rows @ others.T


def _in_groups(sketches: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels in an order in which each sixteen are close together, by halving them."""
    if len(labels) <= WIDTH:
        return labels
    offsets = sketches[labels] - sketches[labels].mean(0)
    scores = offsets[:, offsets.var(0).argmax()]
    for _ in range(_SPLIT_STEPS):
        scores = offsets @ (scores / (np.abs(scores).max() or 1) @ offsets)
    halves = np.split(labels[scores.argsort()], [lanes.padded(len(labels) // 2)])
    return np.concatenate([_in_groups(sketches, half) for half in halves])


@kernel
def _search(
    start: int,
    stop: int,
    measure_all: bool,
    bounds: _Bounds,
    centers: _Centers,
    scratch: _Scratch,
    totals: Accumulator,
) -> None:
    # With one group, a distance costs nearly as much as the products that it might spare.
    dimensions, eager = totals.origins.shape[1], measure_all or len(centers.panels) > 1
    for run in range(start, stop, _RUN):
        first, count = np.uint64(run), 0
        for number in range(run, min(run + _RUN, stop)):
            point, own = np.uint64(number), totals.labels[number]
            if own < 0:
                _start(point, bounds, len(centers.panels))
            else:
                lower = _loosen(point, np.uint32(own), bounds, centers)
                if measure_all or (eager and lower <= _reach(point, bounds)):
                    _measure(point, np.uint32(own), bounds, centers)
                if lower > _reach(point, bounds):
                    continue
            _enqueue(point, bounds, scratch)
            scratch.unproven[count], count = point, count + 1
        for group in range(len(centers.panels)):
            _renew_bounds(group, first, bounds, centers, scratch)
        for at, point in enumerate(scratch.unproven[:count]):
            scratch.guesses[at] = own = totals.labels[point]
            if own < 0:
                scratch.guesses[at] = _likeliest(point, point - first, bounds, centers, scratch)
            if own < 0 or not eager:
                _measure(point, scratch.guesses[at], bounds, centers)
        for at, point in enumerate(scratch.unproven[:count]):
            label = _nearest(point, point - first, scratch.guesses[at], bounds, centers, scratch)
            if label != totals.labels[point]:
                move_point(bounds.rows[point], bounds.weights, point, dimensions, label, totals)


@inline
def _start(point: Index, bounds: _Bounds, groups: int) -> None:
    """Give a point bounds that fail for every group."""
    sketch, lowers = bounds.sketches[point], bounds.lowers[point]
    bounds.lengths[point] = squared_length(sketch) * bounds.shrink
    lowers[:] = np.inf
    lowers[:groups] = bounds.uppers[point] = 0


@inline
def _loosen(point: Index, own: Index, bounds: _Bounds, centers: _Centers) -> float:
    """Widen a point's bounds by the centres' moves, and return the least lower one."""
    lowers = bounds.lowers[point]
    least = lanes.splat(lowers.dtype.type(np.inf))
    for at in range(0, len(lowers), WIDTH):
        lower = lanes.load(lowers, at) * bounds.decay - lanes.load(centers.group_moves, at)
        lanes.store(lowers, at, lower)
        least = lanes.minimum(lower, least)
    bounds.uppers[point] = (bounds.uppers[point] + centers.moves[own]) / bounds.decay
    return lanes.smallest(least)


@inline
def _measure(point: Index, label: Index, bounds: _Bounds, centers: _Centers) -> None:
    bounds.uppers[point] = np.sqrt(squared_distance(bounds.rows[point], centers.rows[label]))


@inline
def _reach(point: Index, bounds: _Bounds) -> float:
    """How far a centre can be from a point, and still round to less than its own."""
    return bounds.uppers[point] * bounds.stretch


@inline
def _enqueue(point: Index, bounds: _Bounds, scratch: _Scratch) -> None:
    """Queue a point for each group that its bounds do not rule out."""
    count = _list_at_most(bounds.lowers[point], _reach(point, bounds), 0, scratch.groups, 0)
    for group in scratch.groups[:count]:
        scratch.queues[group, scratch.counts[group]] = point
        scratch.counts[group] += 1


@inline
def _renew_bounds(
    group: int, first: Index, bounds: _Bounds, centers: _Centers, scratch: _Scratch
) -> None:
    """Empty a group's queue, bounding each point's distances by those between sketches."""
    queue, count = scratch.queues[group], np.int64(scratch.counts[group])
    queue[count : count + BATCH] = queue[max(count - 1, 0)]
    scratch.counts[group] = 0
    lengths = lanes.load(centers.lengths, group * WIDTH)
    # A batch's points lie far apart in the queue, which makes steady streams for prefetching.
    stride = -(-count // BATCH)
    for at in range(stride):
        batch = queue[at:]
        sums = products(bounds.sketches, batch, stride, centers.panels[group])
        for member in range(BATCH):
            point = batch[np.uint64(member * stride)]
            squares = sums[member] + lengths + bounds.lengths[point]
            lanes.store(scratch.squares[group, point - first], 0, squares)
            bounds.lowers[point, group] = _least_root(squares)


@inline
def _likeliest(
    point: Index, place: Index, bounds: _Bounds, centers: _Centers, scratch: _Scratch
) -> Index:
    """The centre with the least bound, after all of a point's bounds were renewed."""
    group = _place_of_least(bounds.lowers[point])
    return centers.labels[group * WIDTH + _place_of_least(scratch.squares[group, place])]


@inline
def _nearest(
    point: Index, place: Index, own: Index, bounds: _Bounds, centers: _Centers, scratch: _Scratch
) -> Index:
    """Measure the distances that a point's renewed bounds leave open, and make them its bounds."""
    lowers, squares, reach = bounds.lowers[point], scratch.squares, _reach(point, bounds)
    home, count = centers.slots[own], 0
    groups = scratch.groups[: _list_at_most(lowers, reach, 0, scratch.groups, 0)]
    _set_square(squares, place, home, np.inf)
    for group in groups:
        members = squares[group, place]
        count = _list_at_most(members, reach * reach, group * WIDTH, scratch.candidates, count)
    # This loop decides nothing, so that the processor can overlap its distances.
    for at, slot in enumerate(scratch.candidates[:count]):
        center = centers.rows[centers.labels[slot]]
        scratch.measured[at] = squared_distance(bounds.rows[point], center)
    best, before = own, bounds.uppers[point]
    for at, slot in enumerate(scratch.candidates[:count]):
        _set_square(squares, place, slot, scratch.measured[at])
        distance, label = np.sqrt(scratch.measured[at]), centers.labels[slot]
        if (distance, label) < (bounds.uppers[point], best):
            bounds.uppers[point], best = distance, label
    if best != own:
        _set_square(squares, place, centers.slots[best], np.inf)
        _set_square(squares, place, home, before * before)
        lowers[home // WIDTH] = min(lowers[home // WIDTH], before)
    for group in groups:
        lowers[group] = _least_root(lanes.load(squares[group, place], 0))
    return best


@inline
def _set_square(squares: np.ndarray, place: Index, slot: Index, square: float) -> None:
    """All sixteen are stored, because loading them after storing one would stall."""
    members = squares[slot // WIDTH, place]
    is_slot = lanes.numbers() == slot % WIDTH
    lanes.store(members, 0, lanes.where(is_slot, square, lanes.load(members, 0)))


@inline
def _least_root(squares: Lanes) -> float:
    return np.sqrt(lanes.smallest(lanes.maximum(squares, 0)))


@inline
def _place_of_least(values: np.ndarray) -> int:
    least, places = lanes.load(values, 0), lanes.numbers()
    for at in range(WIDTH, len(values), WIDTH):
        places = lanes.where(lanes.load(values, at) < least, lanes.numbers() + at, places)
        least = lanes.minimum(lanes.load(values, at), least)
    return lanes.smallest(lanes.where(least > lanes.smallest(least), len(values), places))


@inline
def _list_at_most(
    values: np.ndarray, limit: float, offset: int, listed: np.ndarray, count: int
) -> int:
    """Add to a list the positions, plus an offset, of the values within a limit; count it."""
    for at in range(0, len(values), WIDTH):
        within = lanes.bits(lanes.load(values, at) <= limit)
        while within:
            listed[np.uint64(count)] = offset + at + lanes.lowest_bit(within)
            within, count = within & (within - 1), count + 1
    return count
