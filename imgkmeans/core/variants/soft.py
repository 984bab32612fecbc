"""Soft clustering, in which a point belongs to every cluster in part: fuzzy c-means and EM."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.fitting import converge
from imgkmeans.core.lloyd import without_empty_clusters
from imgkmeans.core.points import Points
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.search.distances import two_least
from imgkmeans.core.variants.powers import check_exponent, exp, raised
from imgkmeans.forks import cached_property
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

# Added to every variance, as a share of the usual variance in a cluster, so that one that collapses
# onto a point or a plane stays a Gaussian. Less follows thin clusters more closely.
_FLOOR = 1e-6

NEGLIGIBLE = 1e-20  # a smaller share counts as none, before it slows arithmetic as a subnormal
_RUN = 256  # points whose offsets from a centre are computed once, and kept in the cache


@dataclass(frozen=True, eq=False)
class FuzzyRule(Rule):
    """Labels go by the nearest centre, and memberships by a power of the inverse distance."""

    fuzziness: float

    name = "fuzzy"
    euclidean = soft = True

    def __post_init__(self) -> None:
        check_exponent("fuzziness", self.fuzziness)

    def block_memberships(self, points: Points, block: slice, exponent: float = 1.0) -> np.ndarray:
        shares = self.block_costs(points, block)
        _to_shares(shares, _inverse_power, 1 / (self.fuzziness - 1), float(exponent))
        return shares

    def objective(self, points: Points) -> float:
        def errors(block: slice) -> np.ndarray:
            pulls = self.block_memberships(points, block, self.fuzziness)
            return (pulls * self.block_costs(points, block)).sum(0)

        return points.total(np.concatenate(self.each_block(points, errors))[: points.size])


class Fuzzy(Steps):
    """Fuzzy c-means (Dunn, 1973; Bezdek, 1981): means weighted by a power of the memberships."""

    def __init__(self, points: Points, centers: np.ndarray, fuzziness: float = 2.0) -> None:
        self.points, self.fuzziness = points, check_exponent("fuzziness", fuzziness)
        self.centers = without_empty_clusters(points, centers)  # equal centres would never part

    def step(self) -> float:
        rule = self.rule()
        pulls = partial(rule.block_memberships, self.points, exponent=self.fuzziness)
        return self.move_to(self.centers + shared_moments(self.points, rule, pulls)[1])

    def rule(self) -> FuzzyRule:
        return FuzzyRule(self.centers, self.fuzziness)


@inline
def _inverse_power(cost: Lanes, least: Lanes, falloff: float) -> Lanes:
    return raised(lanes.where(cost > least, least / cost, 1), falloff)


class _Gaussians(NamedTuple):
    centers: np.ndarray
    whiteners: np.ndarray  # lower triangles that turn offsets into standard normal ones
    penalties: np.ndarray  # each cluster's cost at its own centre


@dataclass(frozen=True, eq=False)
class MixtureRule(Rule):
    """A point goes to its likeliest cluster. Costs are -2 log likelihood, less a constant."""

    covariances: np.ndarray
    proportions: np.ndarray

    name = "mixture"
    euclidean, soft = False, True

    def __post_init__(self) -> None:
        if self.covariances.ndim != 3 or self.proportions.ndim != 1 or self.proportions.min() <= 0:
            raise ValueError("each cluster needs a covariance matrix and a positive proportion")
        _ = self.roots  # only positive definite matrices have one

    @cached_property
    def roots(self) -> np.ndarray:
        """The covariances' Cholesky factors."""
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _gaussians(self) -> _Gaussians:
        widths = np.sqrt(2 * np.pi) * np.diagonal(self.roots, axis1=1, axis2=2)
        penalties = 2 * (np.log(widths).sum(1) - np.log(self.proportions))
        return _Gaussians(self.centers, np.linalg.inv(self.roots), penalties)

    def compiled(self, dtype: np.dtype) -> tuple[Cost, _Gaussians]:
        centers, whiteners, penalties = self._gaussians
        arrays = centers, whiteners, penalties - penalties.min()
        return _gaussian_cost, _Gaussians(*(np.ascontiguousarray(array, dtype) for array in arrays))

    def block_memberships(self, points: Points, block: slice) -> np.ndarray:
        shares = self.block_costs(points, block)
        _to_shares(shares, _likelihood, 0.5, 1.0)
        return shares

    def objective(self, points: Points) -> float:
        """Minus the log likelihood."""

        def log_losses(block: slice) -> np.ndarray:
            costs = self.block_costs(points, block)
            least = costs.min(0).astype(float)
            _to_shares(costs, _likelihood, 0.5, 1.0)
            return (least + self._gaussians.penalties.min()) / 2 + np.log(costs.max(0))

        return points.total(np.concatenate(self.each_block(points, log_losses))[: points.size])


class Mixture(Steps):
    """A Gaussian mixture with full covariances, fitted by EM (Dempster, Laird and Rubin, 1977).

    It starts from the clusters of k-means. A step's move counts changes of shape too.
    """

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.points, self.centers = points, converge(points, centers)
        start = Rule(self.centers)
        labels = np.resize(start.assign(points)[0], len(points.weights))
        clusters = np.arange(len(centers))[:, None]

        def members(block: slice) -> np.ndarray:
            return (labels[block] == clusters).astype(points.columns.dtype)

        self.spread = moments_of(points).variances.mean() or 1.0
        self.floor: np.ndarray | None = None
        self._refit(start, members)

    def step(self) -> float:
        before = self.mixture
        moved = self._refit(before, partial(before.block_memberships, self.points))
        return moved + np.square(self.mixture.roots - before.roots).sum()

    def rule(self) -> MixtureRule:
        return self.mixture

    def _refit(self, rule: Rule, shares: Callable[[slice], np.ndarray]) -> float:
        masses, shifts, covariances = shared_moments(self.points, rule, shares, second=True)
        proportions = np.maximum(masses / masses.sum(), NEGLIGIBLE)
        variances = np.einsum("kii->ki", covariances)  # a view
        if self.floor is None:
            self.floor = _FLOOR * (proportions @ variances + _FLOOR * self.spread)
        variances += self.floor + _FLOOR**2 * variances.sum(1, keepdims=True)
        moved = self.move_to(self.centers + shifts)
        self.mixture = MixtureRule(self.centers, covariances, proportions)
        return moved


@inline
def _gaussian_cost(
    columns: np.ndarray, start: int, dimensions: int, gaussians: _Gaussians, label: int
) -> Lanes:
    center, whitener = gaussians.centers[label], gaussians.whiteners[label]
    total = lanes.splat(gaussians.penalties[label])
    for row in range(dimensions):
        whitened = (lanes.load(columns, start) - center[0]) * whitener[row, 0]
        for axis in range(1, row + 1):
            offset = lanes.load(columns, axis * columns.shape[1] + start) - center[axis]
            whitened += offset * whitener[row, axis]
        total += whitened * whitened
    return total


@inline
def _likelihood(cost: Lanes, least: Lanes, falloff: float) -> Lanes:
    return exp(lanes.where(cost > least, (least - cost) * falloff, 0))


@kernel
def _to_shares(costs: np.ndarray, affinity: Callable, falloff: float, exponent: float) -> None:
    """Turn each point's costs into shares that sum to 1, and raise those to a power.

    `affinity` weighs a cluster against the cheapest one, which keeps the numbers in range.
    """
    for at in range(0, costs.shape[1], WIDTH):
        least, total = two_least(costs, at)[1], lanes.splat(costs.dtype.type(0))
        for place in range(at, costs.size, costs.shape[1]):
            store_share(costs, place, affinity(lanes.load(costs, place), least, falloff))
            total += lanes.load(costs, place)
        scale = 1 / total
        for place in range(at, costs.size, costs.shape[1]):
            store_share(costs, place, raised(lanes.load(costs, place) * scale, exponent))


def shared_moments(
    points: Points, rule: Rule, shares: Callable[[slice], np.ndarray], second: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's mass, its mean's offset from the rule's centre, and its covariance.

    `shares` gives a block's part in each cluster, ``(k, block size)``. Covariances are empty unless
    `second` is set.
    """
    k, dimensions = rule.centers.shape
    centers = rule.centers.astype(float)

    step = rule.block_size

    def add_run(run: slice) -> np.ndarray:
        sums = np.zeros((k, 1 + dimensions * second, 1 + dimensions))
        scratch = lanes.aligned((dimensions + 2, _RUN), float)
        for start in range(run.start, run.stop, step):
            block = slice(start, min(start + step, run.stop))
            _add_moments(points, start, shares(block), centers, scratch, sums)
        return sums

    run_size = lanes.padded(4 * k * (1 + dimensions * second), step)
    sums = np.sum(map_blocks(add_run, len(points.weights), run_size), axis=0)
    masses = sums[:, 0, 0].copy()
    sums /= np.where(masses > 0, masses, 1)[:, None, None]
    shifts, upper = sums[:, 0, 1:], sums[:, 1:, 1:]
    if second:
        upper = upper + np.triu(upper, 1).mT - shifts[:, :, None] * shifts[:, None]
    return masses, shifts, upper


@inline
def store_share(shares: np.ndarray, place: int, values: Lanes) -> None:
    """Write sixteen shares, with zeros for the negligible ones."""
    lanes.store(shares, place, lanes.where(values > NEGLIGIBLE, values, 0))


@kernel
def _add_moments(
    points: Points,
    start: int,
    shares: np.ndarray,
    centers: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each point's weighted outer product of (1, offsets) to the upper triangle of `sums`."""
    factors, weighted = scratch[:-1], scratch[-1]
    factors[0, :] = 1
    for first in range(0, shares.shape[1], _RUN):
        count = min(_RUN, shares.shape[1] - first)
        weights = points.weights[start + first :]
        for label in range(len(centers)):
            for axis in range(centers.shape[1]):
                values, offsets = points.columns[axis, start + first :], factors[axis + 1]
                for at in range(0, count, WIDTH):
                    value = lanes.convert(lanes.load(values, at), np.float64)
                    lanes.store(offsets, at, value - centers[label, axis])
            for row in range(sums.shape[1]):
                for at in range(0, count, WIDTH):
                    share = lanes.load(shares[label], first + at) * lanes.load(weights, at)
                    share64 = lanes.convert(share, np.float64)
                    lanes.store(weighted, at, share64 * lanes.load(factors, row * _RUN + at))
                for column in range(row, len(factors)):
                    total = lanes.splat(0.0)
                    for at in range(0, count, WIDTH):
                        total += lanes.load(weighted, at) * lanes.load(factors, column * _RUN + at)
                    sums[label, row, column] += lanes.total(total)
