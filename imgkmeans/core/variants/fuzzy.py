"""Fuzzy c-means (Dunn, 1973; Bezdek, 1981): every point pulls on every centre, less from afar."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import filled
from imgkmeans.core.points import Points
from imgkmeans.core.rule import Rule
from imgkmeans.core.variants.powers import check_exponent, raised
from imgkmeans.core.variants.soft import least_of, normalize, shared_moments, store_share
from imgkmeans.runtime import kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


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
        _to_memberships(shares, 1 / (self.fuzziness - 1), float(exponent))
        return shares

    def objective(self, points: Points) -> float:
        def errors(block: slice) -> np.ndarray:
            pulls = self.block_memberships(points, block, self.fuzziness)
            return (pulls * self.block_costs(points, block)).sum(0)

        return points.total(np.concatenate(self.each_block(points, errors))[: points.size])


class Fuzzy(Steps):
    """Each step moves the centres to the means weighted by a power of the memberships."""

    def __init__(self, points: Points, centers: np.ndarray, fuzziness: float = 2.0) -> None:
        self.points, self.fuzziness = points, check_exponent("fuzziness", fuzziness)
        self.centers = filled(points, centers)  # centres that coincide would never part

    def step(self) -> float:
        rule = self.rule()
        pulls = partial(rule.block_memberships, self.points, exponent=self.fuzziness)
        return self.move_to(self.centers + shared_moments(self.points, rule, pulls)[1])

    def rule(self) -> FuzzyRule:
        return FuzzyRule(self.centers, self.fuzziness)


@kernel
def _to_memberships(costs: np.ndarray, falloff: float, exponent: float) -> None:
    """Turn squared distances into memberships to a power."""
    for at in range(0, costs.shape[1], WIDTH):
        least = least_of(costs, at)
        for place in range(at, costs.size, costs.shape[1]):
            cost = lanes.load(costs, place)
            store_share(costs, place, raised(lanes.where(cost > least, least / cost, 1), falloff))
        normalize(costs, at)
        for place in range(at, costs.size, costs.shape[1]):
            store_share(costs, place, raised(lanes.load(costs, place), exponent))
