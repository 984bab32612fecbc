"""Breathing k-means (Fritzke, arXiv 2006.15666).

A breath adds centres where the error is, then drops as many of the least useful.
"""

from __future__ import annotations  # naming np.random.Generator would import it, for 9 ms

import heapq

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points, from_rows
from imgkmeans.core.search.kdtree import Tree
from imgkmeans.core.search.nearest import block_size, nearest, squared_distances
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_LEAST_DEPTH = 5  # centres added in a first breath; more search longer and end a little lower
_CENTERS_PER_DEPTH = 16  # many centres need deep breaths, or the search takes as many steps
_SETTLING_STEPS = 40
_SETTLED = 1e-4  # of the mean squared error: moves and gains smaller than this are not pursued
_ROUNDS = 8  # of a thorough search
_LEAST_FACTOR = 0.3  # later rounds scale errors at random by this to 1, to vary the search
_NUDGE = 0.01  # a new centre's distance from its parent, in root mean squared errors


class Breathing(Steps):
    """Each step is one breath of `depth` centres, which falls whenever a breath gains nothing.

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
    """Enough rounds to beat ten restarts, all but always."""
    return Breathing(points, centers, random, rounds=_ROUNDS)


def cluster_errors(points: Points, centers: np.ndarray) -> np.ndarray:
    """Each cluster's weighted sum of squared distances."""
    labels, distances = nearest(points, centers)
    weights = points.weights[: points.size].astype(np.float64)
    return np.bincount(labels, distances * weights, len(centers))


def drop_least_useful(
    points: Points, centers: np.ndarray, count: int, pinned: int = 0
) -> np.ndarray:
    """Drop the centres that would be missed least, sparing the neighbour of each."""
    labels, distances = nearest(points, centers)
    tree = Tree.of(centers, points.columns.dtype)
    others = (
        tree.nearest_other(points, labels)[1] if tree else _second_nearest(points, centers, labels)
    )
    losses = (others - distances) * points.weights[: points.size]
    utilities = np.bincount(labels, losses, len(centers))
    utilities[:pinned] = np.inf
    spared = utilities[pinned:].max() + 1
    kept = np.ones(len(centers), bool)
    if tree:  # among so many, a centre's neighbour is seldom gone, so it is looked up only once
        own = from_rows(centers, dtype=points.columns.dtype), np.arange(len(centers))
        neighbors = tree.nearest_other(*own)[0]
    queue = sorted(zip(utilities.tolist(), range(len(utilities)), strict=True))
    for _ in range(count):
        utility, dropped = heapq.heappop(queue)
        while utility < utilities[dropped]:  # spared since it was queued
            utility, dropped = heapq.heappushpop(queue, (utilities[dropped], dropped))
        kept[dropped] = False
        utilities[neighbors[dropped] if tree else _nearest_kept(centers, kept, dropped)] += spared
    return centers[kept]


def _nearest_kept(centers: np.ndarray, kept: np.ndarray, label: int) -> np.intp:
    return np.where(kept, ((centers - centers[label]) ** 2).sum(1), np.inf).argmin()


def _second_nearest(points: Points, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each point's squared distance from the nearest centre other than its own."""
    length, dtype = len(points.weights), points.columns.dtype
    own, distances = np.resize(labels, length), np.empty(length, dtype)
    others = points.dimensions, np.ascontiguousarray(centers.T, dtype)

    def search_block(block: slice) -> None:
        _search_others(points.columns, block.start, *others, own[block], distances[block])

    map_blocks(search_block, length, block_size(points, len(centers)))
    return distances[: points.size]


@kernel
def _search_others(
    columns: np.ndarray,
    start: int,
    dimensions: int,
    centers: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    for at in range(0, len(labels), WIDTH):
        own, least = lanes.load(labels, at), lanes.splat(columns.dtype.type(np.inf))
        for label in range(centers.shape[1]):
            distance = squared_distances(columns, start + at, dimensions, centers, label)
            least = lanes.where(own == label, least, lanes.minimum(distance, least))
        lanes.store(distances, at, least)
