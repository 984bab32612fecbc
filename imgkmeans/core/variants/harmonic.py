"""K-harmonic means (Zhang, Hsu and Dayal, 1999; Zhang, 2001), which recovers from poor starts.

It makes small the harmonic mean of each point's distances to all the centres, to the power 3.5. A
point far from every centre pulls hardest, and on all of them, so spare centres leave a crowd.
"""

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import without_empty_clusters
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.search.distances import two_least
from imgkmeans.core.variants.soft import NEGLIGIBLE, shared_moments, store_share
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

_POWER = 3.5  # the best in Hamerly and Elkan, 2002; `_root` builds it from square roots
_FAR = NEGLIGIBLE**0.25  # the least ratio of squared distances whose powers are not subnormal


class Harmonic(Steps):
    """Each step moves a centre toward the mean of all the points, weighted by their pull on it."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.points, self.centers = points, without_empty_clusters(points, centers)
        self.scale = 1 / (float(moments_of(points).variances.sum()) or 1.0)
        # A full step overshoots by this factor, and in one dimension would oscillate for ever.
        self.overshoot = 1 + (_POWER - 2) / int(points.dimensions) ** 2

    def step(self) -> float:
        rule = self.rule()

        def pulls(block: slice) -> np.ndarray:
            costs = rule.block_costs(self.points, block)
            _pulls(costs, self.scale)
            return costs

        shifts = shared_moments(self.points, rule, pulls)[1]
        return self.move_to(self.centers + shifts / self.overshoot)


@kernel
def _pulls(costs: np.ndarray, scale: float) -> None:
    """Turn squared distances d² into d^-(p+2) / (Σ d^-p)², by way of ratios that stay in range."""
    for at in range(0, costs.shape[1], WIDTH):
        least, total = two_least(costs, at)[1], lanes.splat(costs.dtype.type(0))
        for place in range(at, costs.size, costs.shape[1]):
            cost = lanes.load(costs, place)
            nearness = lanes.maximum(lanes.where(cost > least, least / cost, 1), _FAR)
            share = nearness * _root(nearness)
            total += share
            lanes.store(costs, place, share * nearness)
        weight = _root(least * scale) / (total * total)
        for place in range(at, costs.size, costs.shape[1]):
            store_share(costs, place, lanes.load(costs, place) * weight)


@inline
def _root(squares: Lanes) -> Lanes:
    """Squares to the power (p - 2) / 2, which is three quarters."""
    root = lanes.sqrt(squares)
    return root * lanes.sqrt(root)
