"""The peaks of weighted points' density, by mean shift (Fukunaga and Hostetler, 1975; Cheng, 1995).

A point adds ``(1 - (distance / bandwidth)²)²`` to the density around it. Unlike a flat window, this
has no steps for a climb to stall on once the points are pooled into bins.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from imgkmeans.core.dataset import Data, each_part
from imgkmeans.core.points import TILE, Points, from_columns, from_rows
from imgkmeans.core.sampling import drop_weightless, moments_of, sample
from imgkmeans.core.search.kdtree import kd_sorted
from imgkmeans.core.search.nearest import MOST_PRUNED_DIMENSIONS, nearest, tile_boxes
from imgkmeans.errors import OptionError
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_MOST_PEAKS = 10_000
LEAST_SHARE = 0.005  # of the weight: an automatic bandwidth takes lighter peaks for noise

# Lengths in bandwidths. Smaller bins place peaks better and miss fewer, but take longer.
_BIN_DIAGONAL, _SEED_DIAGONAL = 0.5, 1.7
_AT_REST = 1e-3  # a step this short ends a climb

_MOST_STEPS = 500
_FIRST_SEEDS = 64  # in the first batch, which then doubles; seeds near a known peak are skipped
_BLOCK_WORK = 1 << 17  # coordinates times seeds, in one thread's task

# Bandwidths to try, in root mean square distances from the mean. Two equal clusters are 2 apart.
_LADDER = 1.7 * 2 ** (-np.arange(32) / 4)
_LADDER_POINTS = 1000
_MOST_NOISE = 0.1  # with more of the weight than this in light peaks, a bandwidth is too small


class Peaks(NamedTuple):
    """Where climbs ended."""

    centers: np.ndarray
    heights: np.ndarray
    steps: np.ndarray

    @property
    def converged(self) -> bool:
        """Whether every climb came to rest."""
        return bool(self.steps.max() < _MOST_STEPS)


class Density:
    """The points' density at one bandwidth.

    Attributes
    ----------
    bins : Points
        The points, pooled into bins that are small beside the bandwidth.
    seeds : Points
        The same in bins about a bandwidth across, from which climbs start.
    """

    def __init__(self, data: Data, bandwidth: float) -> None:
        self.bandwidth, dimensions = bandwidth, data.dimensions
        side = bandwidth / np.sqrt(max(dimensions, 3))
        bins = pooled(data, _BIN_DIAGONAL * side)
        self.bins = kd_sorted(bins) if dimensions <= MOST_PRUNED_DIMENSIONS else bins
        self.seeds = pooled(bins, _SEED_DIAGONAL * side)
        limits = np.finfo(bins.columns.dtype)
        self._reach = limits.dtype.type(np.clip(bandwidth * bandwidth, limits.tiny, limits.max))
        self._boxes = tile_boxes(self.bins)

    def climb(self, starts: np.ndarray, most_steps: int = _MOST_STEPS) -> Peaks:
        """Shift each start to the mean of the points around it, again and again until it rests."""
        bins = self.bins
        tops = np.array(starts, bins.columns.dtype, order="C")
        heights, steps = np.empty(len(tops)), np.empty(len(tops), np.int64)
        landscape = bins, bins.dimensions, self._boxes, self._reach

        def climb_block(at: slice) -> None:
            sums = lanes.aligned((bins.dimensions, WIDTH), tops.dtype)
            _climb(*landscape, most_steps, sums, tops[at], heights[at], steps[at])

        map_blocks(climb_block, len(tops), 1 + _BLOCK_WORK // bins.columns.size)
        return Peaks(tops, heights, steps)

    def peaks(self) -> Peaks:
        """Every peak that has no higher one within a bandwidth, the highest first."""
        seeds = self.seeds.rows(np.argsort(-self.seeds.weights[: self.seeds.size], kind="stable"))
        found, count = self.climb(seeds[:0]), _FIRST_SEEDS
        while len(seeds):
            both = zip(found, self.climb(seeds[:count]), strict=True)
            found = _highest_apart(Peaks(*map(np.concatenate, both)), self.bandwidth)
            seeds, count = seeds[count:], min(2 * count, _MOST_PEAKS // 2)
            if len(seeds):
                seeds = seeds[nearest(from_rows(seeds), found.centers)[1] > self._reach]
        return found


def shares_of(points: Points, centers: np.ndarray) -> np.ndarray:
    """The share of the weight that is nearest to each centre."""
    masses = points.masses(nearest(points, centers)[0], len(centers))
    return masses / masses.sum()


def steadiest_bandwidth(points: Points, one_point: float, random: np.random.Generator) -> float:
    """The middle of the longest run of bandwidths that give the same number of peaks.

    This is the lifetime of Leung, Zhang and Xu, "Clustering by scale-space filtering", 2000. A
    peak must weigh more than `one_point`, or every small set would end as its single points.
    """
    mass = points.weights.sum(dtype=float)
    points = sample(drop_weightless(points)[0], _LADDER_POINTS, random)[0]
    bandwidths, counts = _LADDER * _spread(points), []
    for bandwidth in bandwidths:
        shares = shares_of(points, Density(points, bandwidth).peaks().centers)
        light = shares < max(LEAST_SHARE, 1.5 * one_point / mass)
        if shares[light].sum() > _MOST_NOISE:
            break
        counts.append(np.count_nonzero(~light))
    runs = [list(run) for _, run in groupby(range(len(counts)), counts.__getitem__)]
    # Any points are one cluster from far enough away, so that run counts half.
    longest = max(runs, key=lambda run: len(run) / (1 + (counts[run[0]] == 1)), default=[0])
    return float(bandwidths[longest[(len(longest) - 1) // 2]])


def _spread(points: Points) -> float:
    """The root mean square distance from the mean, without outliers too light to be clusters."""
    distances = nearest(points, np.median(points.rows(), axis=0)[None])[1]
    weights = points.weights[: points.size]
    limit = np.quantile(distances, 1 - LEAST_SHARE, weights=weights, method="inverted_cdf")
    inner = points.take(np.flatnonzero(distances <= limit))
    return np.sqrt(moments_of(inner).variances.sum()) or 1.0


def pooled(data: Data, side: float) -> Points:
    """The weight and the mean of the points in each bin of a grid."""
    parts = each_part(data, lambda points, place: _pooled_part(points, side))
    columns, weights = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    points = from_columns(columns, weights)
    return points if len(parts) == 1 else from_columns(*_pooled_part(points, side))


def _pooled_part(points: Points, side: float) -> tuple[np.ndarray, np.ndarray]:
    columns, weights = points.rows().T, points.weights[: points.size].astype(float)
    keys = np.zeros(points.size, np.uint64)
    for column in columns:  # a hash of the bits of the bin's place, which no range overflows
        keys ^= (np.floor(column / np.float64(side)) + 0.0).view(np.uint64)
        keys ^= keys >> 32
        keys *= 0x9E3779B97F4A7C15
    bins = np.unique(keys, return_inverse=True)[1]
    masses = np.bincount(bins, weights)
    filled = np.flatnonzero(masses)
    sums = np.array([np.bincount(bins, column * weights)[filled] for column in columns])
    return (sums / masses[filled]).astype(columns.dtype), masses[filled]


def _highest_apart(peaks: Peaks, bandwidth: float) -> Peaks:
    order = np.argsort(-peaks.heights, kind="stable")
    kept = order[: _keep_apart(peaks.centers, bandwidth * bandwidth, order)]
    if len(kept) > _MOST_PEAKS:
        raise OptionError(
            f"A bandwidth of {bandwidth:g} gives over {_MOST_PEAKS:,} clusters; give a larger one."
        )
    return Peaks(*(values[kept] for values in peaks))


@kernel
def _keep_apart(centers: np.ndarray, reach: float, order: np.ndarray) -> int:
    """Keep each centre that no earlier kept one reaches: list them in `order`, and count them."""
    count = 0
    for candidate in order:
        for kept in order[:count]:
            distance = 0.0
            for axis in range(centers.shape[1]):
                distance += (centers[candidate, axis] - centers[kept, axis]) ** 2
                if distance > reach:
                    break
            if distance <= reach:
                break
        else:
            order[count] = candidate
            count += 1
    return count


@kernel
def _climb(
    points: Points,
    dimensions: int,
    boxes: np.ndarray,
    reach: float,
    most_steps: int,
    sums: np.ndarray,
    tops: np.ndarray,
    heights: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Mean shift from each of `tops`. `reach` is the bandwidth squared."""
    for seed in range(len(tops)):
        top = tops[seed]
        for step in range(most_steps):
            mass, heights[seed] = _pull(points, dimensions, boxes, reach, top, sums)
            steps[seed], moved = step + 1, 0.0
            for axis in range(dimensions if mass > 0 else 0):
                before = top[axis]
                top[axis] += lanes.total(lanes.load(sums, axis * WIDTH)) / mass
                moved += (top[axis] - before) ** 2
            if moved <= _AT_REST**2 * reach:
                break


@inline
def _pull(
    points: Points,
    dimensions: int,
    boxes: np.ndarray,
    reach: float,
    top: np.ndarray,
    sums: np.ndarray,
) -> tuple[float, float]:
    """Sum the weighted offsets of the points around a place; return their mass and its density."""
    length, sums[:] = len(points.weights), 0
    zero = mass = height = lanes.splat(top.dtype.type(0))
    for first in range(0, length // TILE, WIDTH):
        gaps = zero
        for axis in range(dimensions):
            below = lanes.load(boxes[0, axis], first) - top[axis]
            above = top[axis] - lanes.load(boxes[1, axis], first)
            gap = lanes.maximum(lanes.maximum(below, above), zero)
            gaps += gap * gap
        near = lanes.bits((gaps < reach) & (lanes.numbers() < length // TILE - first))
        while near:
            start = (first + lanes.lowest_bit(near)) * TILE
            near &= near - 1
            for at in range(start, start + TILE, WIDTH):
                distances = zero
                for axis in range(dimensions):
                    offsets = lanes.load(points.columns, axis * length + at) - top[axis]
                    distances += offsets * offsets
                closeness = lanes.maximum(1 - distances * (1 / reach), zero)
                pulls = closeness * lanes.load(points.weights, at)
                mass += pulls
                height += pulls * closeness
                for axis in range(dimensions):
                    offsets = lanes.load(points.columns, axis * length + at) - top[axis]
                    total = lanes.load(sums, axis * WIDTH) + pulls * offsets
                    lanes.store(sums, axis * WIDTH, total)
    return lanes.total(mass), lanes.total(height)
