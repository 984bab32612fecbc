"""A Gaussian mixture with full covariances, fitted by EM (Dempster, Laird and Rubin, 1977)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.points import Points
from imgkmeans.core.routes import settle
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.core.sampling import spread_of
from imgkmeans.core.variants.powers import exp
from imgkmeans.core.variants.soft import (
    NEGLIGIBLE,
    least_of,
    normalize,
    shared_moments,
    store_share,
)
from imgkmeans.forks import cached_property
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

# Added to every variance, as a share of the usual variance in a cluster, so that one that collapses
# onto a point or a plane stays a Gaussian. Less follows thin clusters more closely.
_FLOOR = 1e-6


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
        return _cost, _Gaussians(*(np.ascontiguousarray(array, dtype) for array in arrays))

    def block_memberships(self, points: Points, block: slice) -> np.ndarray:
        shares = self.block_costs(points, block)
        _to_memberships(shares)
        return shares

    def objective(self, points: Points) -> float:
        """Minus the log likelihood."""

        def surprises(block: slice) -> np.ndarray:
            costs = self.block_costs(points, block)
            least = costs.min(0).astype(float)
            _to_memberships(costs)
            return (least + self._gaussians.penalties.min()) / 2 + np.log(costs.max(0))

        return points.total(np.concatenate(self.each_block(points, surprises))[: points.size])


class Mixture(Steps):
    """Starts from the clusters of k-means. A step's move counts changes of shape too."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.points, self.centers = points, settle(points, centers)
        start = Rule(self.centers)
        labels = np.resize(start.assign(points)[0], len(points.weights))
        clusters = np.arange(len(centers))[:, None]

        def members(block: slice) -> np.ndarray:
            return (labels[block] == clusters).astype(points.columns.dtype)

        self.spread = spread_of(points).variances.mean() or 1.0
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
def _cost(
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


@kernel
def _to_memberships(costs: np.ndarray) -> None:
    for at in range(0, costs.shape[1], WIDTH):
        least = least_of(costs, at)
        for place in range(at, costs.size, costs.shape[1]):
            cost = lanes.load(costs, place)
            store_share(costs, place, exp(lanes.where(cost > least, (least - cost) * 0.5, 0)))
        normalize(costs, at)
