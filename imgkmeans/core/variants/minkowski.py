"""Minkowski weighted k-means (de Amorim and Mirkin, 2012): clusters learn which coordinates count.

Coordinates are standardised first, so a weight says how much tighter a cluster is along a
coordinate than the points as a whole, whatever the units. Along noise, it is no tighter.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps, iterate
from imgkmeans.core.lloyd import refill_empty
from imgkmeans.core.points import Points, from_columns
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.core.sampling import coreset, moments_of
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.methods import best_of_trials, sample_size
from imgkmeans.core.variants.powers import check_exponent, raised
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

# Added to each dispersion, as a share of an average cluster's weight, so that a coordinate that is
# flat within a cluster does not take all of its weight.
_FLOOR = 0.01
_ROUNDING = 100  # a coordinate is constant if it varies by fewer epsilons of the widest one
_BLOCK = 1 << 15  # points in one thread's task
_HALVINGS = 26  # bisections of a coordinate's range, to find a centre when the power is not 2
_MOST_AXES, _TRIAL_STEPS = 6, 4  # starts on single coordinates, and the steps that each is given


class _Weighting(NamedTuple):
    centers: np.ndarray
    factors: np.ndarray
    power: float


@dataclass(frozen=True, eq=False)
class WeightedRule(Rule):
    """The cost is the square of a Minkowski distance whose coordinates are scaled and weighted."""

    feature_weights: np.ndarray
    scales: np.ndarray
    power: float

    name = "weighted"
    euclidean = False

    def __post_init__(self) -> None:
        check_exponent("power", self.power)
        if not self.centers.shape == self.feature_weights.shape == self.scales.shape:
            raise ValueError("each cluster needs a weight and a scale for each coordinate")

    def compiled(self, dtype: np.dtype) -> tuple[Cost, _Weighting]:
        centers = np.ascontiguousarray(self.centers, dtype)
        factors = np.ascontiguousarray(self.feature_weights * self.scales, dtype)
        cost = _squared_cost if self.power == 2 else _cost
        return cost, _Weighting(centers, factors, float(self.power))

    def distances(self, points: Points) -> np.ndarray:
        return np.sqrt(self.costs(points))

    def objective(self, points: Points) -> float:
        return points.total(self.assign(points)[1].astype(float) ** (self.power / 2))


class Minkowski(Steps):
    """Each step assigns the points, then refits the centres, then the weights."""

    def __init__(self, points: Points, centers: np.ndarray, power: float = 2.0) -> None:
        self.points, self.power = points, check_exponent("power", power)
        self.centers = centers.astype(points.columns.dtype)
        self.scales = _scales(points)
        self.feature_weights = np.full(centers.shape, 1 / points.dimensions)

    def step(self) -> float:
        labels, costs = self.rule().assign(self.points)
        centers, weights = self.centers, self.feature_weights
        empty = self.refit(labels)
        refill_empty(self.centers, empty, self.points, costs)
        # New weights can move points even where the centres stayed, so they count as a move.
        varies = self.scales > 0
        reweighted = (self.feature_weights - weights)[:, varies] / self.scales[varies]
        return np.square(self.centers - centers, dtype=float).sum() + np.square(reweighted).sum()

    def refit(self, labels: np.ndarray) -> np.ndarray:
        """Fit centres and weights to some labels; return the clusters that are empty."""
        masses = self.points.masses(labels, len(self.centers))
        labels = np.resize(labels, len(self.points.weights))
        centers = self._centers_of(labels, masses[:, None])
        self.move_to(centers)
        if self.scales.any():
            dispersions = self._dispersions(labels, centers)[1] + _FLOOR * masses.mean()
            dispersions[:, self.scales == 0] = np.inf
            weights = (dispersions.min(1, keepdims=True) / dispersions) ** (1 / (self.power - 1))
            self.feature_weights = weights / weights.sum(1, keepdims=True)
        return np.flatnonzero(masses == 0)

    def rule(self) -> WeightedRule:
        scales = np.tile(self.scales, (len(self.centers), 1))
        return WeightedRule(self.centers, self.feature_weights, scales, self.power)

    def _centers_of(self, labels: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Each cluster's Minkowski centre, where the gradient is zero; empty clusters stay."""
        centers = self.centers.astype(float)
        if self.power == 2:
            gradients, divisors = self._dispersions(labels, centers)[0], masses * self.scales
            return centers + np.divide(
                gradients, divisors, out=np.zeros_like(gradients), where=divisors > 0
            )
        lows, highs = self.points.columns.min(1).astype(float), self.points.columns.max(1)
        trial, reach = np.tile((lows + highs) / 2, (len(centers), 1)), (highs - lows) / 4
        for _ in range(_HALVINGS):
            trial += reach * np.sign(self._dispersions(labels, trial)[0])
            reach /= 2
        return np.where(masses > 0, trial, centers)

    def _dispersions(self, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
        """For each cluster and standardised coordinate: minus the gradient, and the dispersion."""

        def sum_block(block: slice) -> np.ndarray:
            sums, scratch = np.zeros((2, *centers.shape)), np.empty((2, WIDTH))
            own = block.start, labels[block], centers
            _dispersions(self.points, *own, self.scales, self.power, scratch, sums)
            return sums

        return np.sum(map_blocks(sum_block, len(labels), _BLOCK), axis=0)


def start(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """The best of seeding on all coordinates and on single ones, which noise cannot mislead."""
    points = coreset(points, sample_size(k), random)
    standard = points.rows().T * _scales(points)[:, None].astype(points.columns.dtype)
    axes = random.permutation(points.dimensions)[:_MOST_AXES]
    trials = []
    for columns in standard, *standard[axes, None]:
        view = from_columns(columns, points.weights[: points.size])
        seeds = best_of_trials(view, k, random)
        labels = nearest(view, seeds)[0]
        trial = Minkowski(points, np.resize(points.rows(slice(k)), (k, points.dimensions)))
        trial.refit(labels)
        iterate(trial, _TRIAL_STEPS)
        trials.append(trial.rule())
    return min(trials, key=lambda rule: rule.objective(points)).centers


def _scales(points: Points) -> np.ndarray:
    """One over each coordinate's standard deviation, or 0 for a constant one."""
    deviations = np.sqrt(moments_of(points).variances)
    varies = deviations > _ROUNDING * np.finfo(points.columns.dtype).eps * deviations.max()
    return np.divide(1, deviations, out=np.zeros_like(deviations), where=varies)


@inline
def _squared_cost(
    columns: np.ndarray, start: int, dimensions: int, weighting: _Weighting, label: int
) -> Lanes:
    total = lanes.splat(columns.dtype.type(0))
    for axis in range(dimensions):
        values = lanes.load(columns, axis * columns.shape[1] + start)
        offset = (values - weighting.centers[label, axis]) * weighting.factors[label, axis]
        total += offset * offset
    return total


@inline
def _cost(
    columns: np.ndarray, start: int, dimensions: int, weighting: _Weighting, label: int
) -> Lanes:
    total = lanes.splat(0.0)
    for axis in range(dimensions):
        values = lanes.load(columns, axis * columns.shape[1] + start)
        offset = (values - weighting.centers[label, axis]) * weighting.factors[label, axis]
        total += raised(lanes.absolute(offset), weighting.power)
    return lanes.convert(raised(total, 2 / weighting.power), columns.dtype.type)


@kernel
def _dispersions(
    points: Points,
    start: int,
    labels: np.ndarray,
    centers: np.ndarray,
    scales: np.ndarray,
    power: float,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    for at in range(0, len(labels), WIDTH):
        weights = lanes.convert(lanes.load(points.weights, start + at), np.float64)
        for axis in range(len(scales)):
            values = lanes.convert(lanes.load(points.columns[axis], start + at), np.float64)
            own = lanes.gather(centers, lanes.load(labels, at) * len(scales) + axis)
            offsets = (values - own) * scales[axis]
            sizes = lanes.absolute(offsets)
            gradients = weights * raised(sizes, power - 1)
            lanes.store(scratch, 0, lanes.where(offsets < 0, 0 - gradients, gradients))
            lanes.store(scratch, WIDTH, gradients * sizes)
            for lane in range(WIDTH):
                label = np.uint32(labels[at + lane])
                sums[0, label, axis] += scratch[0, lane]
                sums[1, label, axis] += scratch[1, lane]
