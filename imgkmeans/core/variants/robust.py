"""K-medians and k-medoids, which resist outliers by summing distances rather than their squares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps, iterate
from imgkmeans.core.lloyd import refill_empty
from imgkmeans.core.method import Metric
from imgkmeans.core.points import TILE, Points, from_rows
from imgkmeans.core.registry import MetricName
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.core.sampling import coreset, sample
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.methods import best_of_trials, sample_size
from imgkmeans.errors import InputError, OptionError, check_choice, check_integer
from imgkmeans.runtime import inline, kernel, lanes, map_tasks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_EUCLIDEAN, _MANHATTAN = ("euclidean", "sqeuclidean"), ("manhattan", "cityblock")

# The two extreme points are taken for salt-and-pepper noise if they pass three tests.
_SPIKE = 8  # each weighs at least this many times the next point
_MOST_IMPULSES = 0.16  # each is at most this share of all the weight
_UNEVEN = 4  # one weighs at most this many times the other
_CENTRAL = 0.85  # of the weight: the points nearest the middle, which a second start is made from
_TRIAL_STEPS = 5

# A larger sample gives better medoids, but a pass takes time in the square of its size.
_MEDOID_SAMPLE, _SAMPLE_FOR_FUNCTIONS, _SAMPLE_PER_MEDOID = 4096, 256, 4
_MOST_MEDOIDS = 4096  # their distances from the sample then fill half a gigabyte
_LEAST_GAIN = 1e-9  # of the total distance; less may be rounding, and could cycle


@dataclass(frozen=True, eq=False)
class MetricRule(Rule):
    """A point goes to the nearest centre by a metric. Euclidean costs are still squares."""

    metric: Metric

    name = "metric"

    def __post_init__(self) -> None:
        if not callable(self.metric):
            check_choice("metric", self.metric, MetricName)

    @property
    def euclidean(self) -> bool:  # type: ignore[override]
        return self.metric in _EUCLIDEAN

    def compiled(self, dtype: np.dtype) -> tuple[Cost, np.ndarray]:
        assert self.metric in _EUCLIDEAN + _MANHATTAN, "SciPy's metrics do not run in kernels"
        squared, centers = super().compiled(dtype)
        return squared if self.euclidean else _manhattan, centers

    def block_costs(self, points: Points, block: slice) -> np.ndarray:
        if self.metric in _EUCLIDEAN + _MANHATTAN:
            return super().block_costs(points, block)
        from scipy.spatial.distance import cdist

        costs = cdist(self.centers, points.columns[:, block].T, self.metric)
        if not np.isfinite(costs).all():
            raise InputError(
                "The metric gives no finite distance for some points, as cosine does for the "
                "origin; drop those points or use another metric."
            )
        return costs.astype(points.columns.dtype)

    def distances(self, points: Points) -> np.ndarray:
        return self.lengths(self.costs(points))

    def objective(self, points: Points) -> float:
        return points.total(self.lengths(self.assign(points)[1]))

    def lengths(self, costs: np.ndarray) -> np.ndarray:
        """Turn costs into distances, in place."""
        return np.sqrt(costs, out=costs) if self.metric == "euclidean" else costs


@inline
def _manhattan(
    columns: np.ndarray, start: int, dimensions: int, centers: np.ndarray, label: int
) -> Lanes:
    total = lanes.splat(columns.dtype.type(0))
    for axis in range(dimensions):
        values = lanes.load(columns, axis * columns.shape[1] + start)
        total += lanes.absolute(values - centers[axis, label])
    return total


class Medians(Steps):
    """K-medians (Bradley, Mangasarian and Street, 1997): Manhattan distance, and medians for means.

    Each coordinate is sorted once, so that a step finds all its medians in one pass.
    """

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        points = _without_impulses(points, len(centers))
        self.points, self.centers = points, centers.astype(points.columns.dtype)
        self.orders = map_tasks(np.argsort, points.rows().T)

    def step(self) -> float:
        points = self.points
        labels, distances = self.rule().assign(points)
        masses = points.masses(labels, len(self.centers))
        medians = self.centers.T.copy()

        def find(axis: int) -> None:
            values, order = points.columns[axis], self.orders[axis]
            _find_medians(values, order, points.weights, labels, masses / 2, medians[axis])

        map_tasks(find, range(len(medians)))
        refill_empty(medians.T, np.flatnonzero(masses == 0), points, distances)
        return self.move_to(medians.T)

    def rule(self) -> MetricRule:
        return MetricRule(self.centers, "manhattan")


def medians_start(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """A start that spends no centre on outliers unless that pays."""
    points = coreset(_without_impulses(points, k), sample_size(k), random)
    middle = Medians(points, points.rows(slice(1)))
    middle.step()
    inward = np.argsort(middle.rule().assign(points)[1], kind="stable")
    passed = points.weights[inward].cumsum(dtype=float)
    central = points.take(inward[: np.searchsorted(passed, _CENTRAL * passed[-1]) + 1])
    trials = [Medians(points, best_of_trials(each, k, random)) for each in (points, central)]
    for trial in trials:
        iterate(trial, _TRIAL_STEPS)
    return min(trials, key=lambda trial: trial.rule().objective(points)).centers


def _without_impulses(points: Points, k: int) -> Points:
    """Leave out salt and pepper: two similar spikes of weight, at the two extreme points.

    A spike lies wholly on one side of its cluster, so it would drag even a median, step by step.
    """
    kept, shares = np.ones(points.size, bool), []
    for extreme in np.min, np.max:
        others = np.arange(points.size)
        spike = _copies_of(extreme, points, others)
        kept[spike], others = False, np.delete(others, spike)
        if len(others) <= k:
            return points
        own, next_one = (
            points.weights[at].sum() for at in (spike, _copies_of(extreme, points, others))
        )
        if own < _SPIKE * next_one:
            return points
        shares.append(own / points.weights.sum())
    alike = max(shares) <= min(_MOST_IMPULSES, _UNEVEN * min(shares))
    return points.take(np.flatnonzero(kept)) if alike else points


def _copies_of(extreme: Callable, points: Points, among: np.ndarray) -> np.ndarray:
    """The positions of the first or last point in dictionary order."""
    for column in points.columns:
        values = column[among]
        among = among[values == extreme(values)]
    return among


@kernel
def _find_medians(
    values: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    remaining: np.ndarray,
    medians: np.ndarray,
) -> None:
    """Walk up the values until half of each cluster's weight is passed."""
    for point in order:
        label = np.uint32(labels[point])
        before = remaining[label]
        remaining[label] = after = before - weights[point]
        if (before >= 0) & (after <= 0):  # one test, which is almost always false
            # Where the half falls exactly between two points, the median is midway.
            medians[label] = values[point] if before > 0 else (medians[label] + values[point]) / 2


class _Neighbors(NamedTuple):
    """Each point's distance from each medoid, and its two nearest medoids with their distances."""

    table: np.ndarray
    owners: np.ndarray
    distances: np.ndarray


class Medoids(Steps):
    """FasterPAM (Schubert and Rousseeuw, 2021, arXiv 2008.05171), on a sample if need be.

    A step tries swapping every point with every medoid. Candidates come a tile at a time, so no
    matrix of all distances is ever held.
    """

    def __init__(
        self,
        points: Points,
        centers: np.ndarray,
        random: np.random.Generator,
        metric: Metric = "euclidean",
        sample_size: int | None = None,
    ) -> None:
        k, self.metric = len(centers), metric
        if k > _MOST_MEDOIDS:
            raise OptionError(
                f"algorithm 'medoids' finds at most {_MOST_MEDOIDS:,} clusters, not {k:,}; "
                "ask for fewer, or use another algorithm."
            )
        if sample_size is None:
            usual = _SAMPLE_FOR_FUNCTIONS if callable(metric) else _MEDOID_SAMPLE
            sample_size = max(usual, _SAMPLE_PER_MEDOID * k)
        few, self.positions = sample(points, check_integer("sample_size", sample_size, k), random)
        self.points, self.all_points = few, MetricRule(few.rows().copy(), metric)
        self.medoids = nearest(from_rows(centers, dtype=few.columns.dtype), few.rows())[0]
        self._set_centers()
        table = self.rule().distances(few).T.copy()
        self.neighbors = _Neighbors(
            table, np.empty((few.size, 2), np.uint32), np.empty((few.size, 2))
        )
        _rank(self.neighbors, 0, few.size)

    def step(self) -> float:
        points, rule, swaps = self.points, self.all_points, 0
        changes = lanes.aligned((len(self.medoids) + 1, WIDTH), float)
        for start in range(0, points.size, TILE):
            candidates = rule.lengths(rule.block_costs(points, slice(start, start + TILE)))
            swaps += _swap_in(
                candidates, start, points.weights, self.neighbors, changes, self.medoids
            )
        self._set_centers()
        return np.inf if swaps else 0.0

    def rule(self) -> MetricRule:
        return MetricRule(self.centers, self.metric)

    def _set_centers(self) -> None:
        self.centers, self.chosen = self.points.rows(self.medoids), self.positions[self.medoids]


@kernel
def _swap_in(
    candidates: np.ndarray,
    start: int,
    weights: np.ndarray,
    neighbors: _Neighbors,
    changes: np.ndarray,
    medoids: np.ndarray,
) -> int:
    """Make the best swap among each sixteen candidates, from ``candidates (points, TILE)``."""
    swaps = 0
    for at in range(0, min(TILE, len(candidates) - start), WIDTH):
        total = _swap_costs(candidates, at, weights, neighbors, changes)
        best, leaving, entering = -_LEAST_GAIN * total, -1, 0
        for medoid in range(len(medoids)):
            for lane in range(min(WIDTH, len(candidates) - start - at)):
                if changes[medoid, lane] + changes[-1, lane] < best:
                    best = changes[medoid, lane] + changes[-1, lane]
                    leaving, entering = medoid, at + lane
        if leaving >= 0:
            swaps += 1
            medoids[leaving] = start + entering
            for point in range(len(candidates)):
                neighbors.table[point, leaving] = candidates[point, entering]
                owners = neighbors.owners[point]
                was_near = owners[0] == leaving or owners[1] == leaving
                if was_near or candidates[point, entering] < neighbors.distances[point, 1]:
                    _rank(neighbors, point, point + 1)
    return swaps


@inline
def _swap_costs(
    candidates: np.ndarray, at: int, weights: np.ndarray, neighbors: _Neighbors, changes: np.ndarray
) -> float:
    """The change in cost from removing each medoid, and in the last row from adding a candidate."""
    changes[:] = 0
    total, entering = 0.0, lanes.splat(0.0)
    for point in range(len(candidates)):
        candidate = lanes.convert(lanes.load(candidates, point * TILE + at), np.float64)
        first, second = neighbors.distances[point, 0], neighbors.distances[point, 1]
        weight = weights[point]
        total += weight * first
        with_own = lanes.minimum(candidate, first)
        entering += (with_own - first) * weight
        place = neighbors.owners[point, 0] * WIDTH
        leaving = (lanes.minimum(candidate, second) - with_own) * weight
        lanes.store(changes, place, lanes.load(changes, place) + leaving)
    lanes.store(changes, changes.size - WIDTH, entering)
    return total


@kernel
def _rank(neighbors: _Neighbors, start: int, stop: int) -> None:
    """Find the two nearest medoids of a range of points."""
    for point in range(start, stop):
        first = second = np.inf
        owner = runner_up = 0
        for medoid, distance in enumerate(neighbors.table[point]):
            if distance < first:
                first, second, owner, runner_up = distance, first, medoid, owner
            elif distance < second:
                second, runner_up = distance, medoid
        neighbors.distances[point, 0], neighbors.distances[point, 1] = first, second
        neighbors.owners[point, 0], neighbors.owners[point, 1] = owner, runner_up
