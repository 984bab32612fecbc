"""Breathing k-means (Fritzke, arXiv 2006.15666).

A breath adds centres where the error is, then drops as many of the least useful.
"""

from __future__ import annotations  # naming np.random.Generator would import it, for 9 ms

import heapq

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points, from_rows
from imgkmeans.core.search.kdtree import MOST_LISTED
from imgkmeans.core.search.nearest import nearest, nearest_other

_LEAST_DEPTH = 5  # centres added in a first breath; more search longer and end a little lower
_CENTERS_PER_DEPTH = 16  # the depth grows with k, or else the number of breaths would
_SETTLING_STEPS = 40  # Lloyd steps, at most, after centres are added or dropped
_SETTLED = 1e-4  # of the mean squared error: moves and gains smaller than this are not pursued
_ROUNDS = 8  # of a thorough search
_LEAST_FACTOR = 0.3  # later rounds scale each error by a random factor from this to 1
_NUDGE = 0.01  # a new centre's distance from its parent, in root mean squared errors


class Breathing(Steps):
    """Each step is one breath of `depth` centres. The depth falls whenever one gains nothing.

    At a depth of 0 the search begins another of its `rounds`, with randomized choices.
    """

    def __init__(
        self,
        points: Points,
        centers: np.ndarray,
        random: np.random.Generator,
        pinned: int = 0,
        rounds: int = 1,
    ) -> None:
        self.points, self.random, self.pinned = points, random, pinned
        self.weights = points.weights[: points.size].astype(np.float64)
        self.error = cluster_errors(self.points, centers).sum()
        self.centers = self.latest = self._settle(centers)
        self.error = cluster_errors(self.points, self.centers).sum()
        free = len(centers) - pinned
        depth = max(_LEAST_DEPTH, free // _CENTERS_PER_DEPTH)
        self.depth = self.deepest = min(depth, free, points.size - len(centers))
        self.rounds, self.randomized = rounds, False

    def step(self) -> float:
        if self.depth <= 0 and self.rounds > 1:
            self.depth, self.rounds, self.randomized = self.deepest, self.rounds - 1, True
        if self.depth <= 0 or self.error == 0:
            return 0.0
        crowded = self._settle(self._add_centers(self.latest))
        self.latest = self._settle(drop_least_useful(self.points, crowded, self.depth, self.pinned))
        error = cluster_errors(self.points, self.latest).sum()
        if error > self.error * (1 - _SETTLED):
            self.depth -= 1 + self.depth // (2 * _LEAST_DEPTH)
        if error < self.error:
            self.centers, self.error = self.latest, error
        return np.inf

    def _settle(self, centers: np.ndarray) -> np.ndarray:
        tolerance = _SETTLED * self.error / self.weights.sum() * len(centers)
        return Lloyd(self.points, centers, self.pinned).run(_SETTLING_STEPS, tolerance)

    def _add_centers(self, centers: np.ndarray) -> np.ndarray:
        errors = cluster_errors(self.points, centers)
        if self.randomized:  # or a later round would retrace the first
            errors *= self.random.uniform(_LEAST_FACTOR, 1, len(errors))
        parents = centers[np.argsort(-errors, kind="stable")[: self.depth]]
        reach = _NUDGE * np.sqrt(self.error / self.weights.sum())
        return np.vstack([centers, parents + self.random.uniform(-reach, reach, parents.shape)])


def thorough(points: Points, centers: np.ndarray, random: np.random.Generator) -> Breathing:
    """Breathing with enough rounds to almost always beat ten restarts of k-means."""
    return Breathing(points, centers, random, rounds=_ROUNDS)


def cluster_errors(points: Points, centers: np.ndarray) -> np.ndarray:
    """Each cluster's weighted sum of squared distances."""
    labels, distances = nearest(points, centers)
    weights = points.weights[: points.size].astype(np.float64)
    return np.bincount(labels, distances * weights, len(centers))


def drop_least_useful(
    points: Points, centers: np.ndarray, count: int, pinned: int = 0
) -> np.ndarray:
    """Drop the centres whose removal would raise the error least.

    Two close centres each look useless, so the neighbour of a dropped centre is spared if possible.
    """
    labels, distances = nearest(points, centers)
    losses = nearest_other(points, centers, labels)[1] - distances
    utilities = np.bincount(labels, losses * points.weights[: points.size], len(centers))
    as_points = from_rows(centers, dtype=points.columns.dtype)
    neighbors = nearest_other(as_points, centers, np.arange(len(centers)))[0].tolist()
    utilities[:pinned] = np.inf
    spared, kept = utilities[pinned:].max() + 1, np.ones(len(centers), bool)
    queue = sorted(zip(utilities.tolist(), range(len(centers)), strict=True))
    for _ in range(count):
        utility, dropped = heapq.heappop(queue)
        while utility < utilities[dropped]:  # spared since it was queued
            utility, dropped = heapq.heappushpop(queue, (utilities[dropped], dropped))
        kept[dropped], neighbor = False, neighbors[dropped]
        if not kept[neighbor] and len(centers) <= MOST_LISTED:  # among more, this is too slow
            neighbor = np.where(kept, np.square(centers - centers[dropped]).sum(1), np.inf).argmin()
        utilities[neighbor] += spared
    return centers[kept]
