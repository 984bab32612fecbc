"""Bisecting k-means (Steinbach, Karypis and Kumar, 2000): halve the worst cluster by two-means."""

import heapq
from itertools import count

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.seeding.splitting import split

_CUT_SAMPLE = 2048  # points that show where a cut should start
_HALVING_STEPS = 30
_SETTLED = 1e-4  # two-means stops at a squared move of this share of the cluster's variance


class Bisecting(Steps):
    """One step makes all the cuts, each starting across its cluster's long axis."""

    def __init__(self, points: Points, k: int) -> None:
        self.points, self.k = points, k

    def step(self) -> float:
        clusters: list[tuple[float, int, np.ndarray, float, Points]] = []
        serial = count()

        def add(points: Points) -> None:
            mass, mean, variances = moments_of(points)
            variance = variances.sum()
            heapq.heappush(clusters, (-mass * variance, next(serial), mean, variance, points))

        add(self.points)
        while len(clusters) < self.k and clusters[0][0] < 0:
            _, _, mean, variance, points = heapq.heappop(clusters)
            few = points.take(np.arange(0, points.size, points.size // _CUT_SAMPLE + 1))
            halves = Lloyd(points, np.resize(split(few, 2)[0], (2, len(mean))))
            halves.run(_HALVING_STEPS, _SETTLED * variance)
            second = halves.labels[: points.size] == 1
            if second.all() or not second.any():  # its points differ by rounding alone
                heapq.heappush(clusters, (0.0, next(serial), mean, 0.0, points))
                continue
            add(points.take(np.flatnonzero(~second)))
            add(points.take(np.flatnonzero(second)))
        means = np.array([cluster[2] for cluster in clusters], self.points.columns.dtype)
        whole = Lloyd(self.points, np.resize(means, (self.k, means.shape[1])))
        self.centers = whole.run(1)  # labels go by the nearest centre, not by the cuts
        return 0.0
