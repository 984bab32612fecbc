"""Random swap (Fränti and Kivijärvi, 2000): move a centre anywhere, settle, keep it if better."""

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.fitting import converge
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points
from imgkmeans.core.sampling import WeightedSampler
from imgkmeans.core.search.nearest import inertia, nearest
from imgkmeans.runtime import map_tasks

_TRIALS = 8  # swaps tried in parallel in each step
_TRIAL_STEPS = 5  # Lloyd steps after a swap; failures add more, since small gains show late
_RELAXATION = 1.7
_PATIENCE = 12  # steps without a gain before the search ends
_LEAST_GAIN = 1e-4  # of the error; a smaller gain is kept, but still counts as a failure


class RandomSwap(Steps):
    """Each step tries a few swaps, to points drawn by their error, and keeps the best."""

    def __init__(self, points: Points, centers: np.ndarray, random: np.random.Generator) -> None:
        self.points, self.random, self.failures = points, random, 0
        self._adopt(centers)

    def step(self) -> float:
        if self.error == 0 or self.failures == _PATIENCE:
            return 0.0
        leaving = self.random.integers(len(self.centers), size=_TRIALS)
        swaps = zip(leaving, self.sampler.draw(_TRIALS, self.random), strict=True)
        error, centers = min(map_tasks(self._try, swaps), key=lambda trial: trial[0])
        self.failures = 0 if error < self.error * (1 - _LEAST_GAIN) else self.failures + 1
        if error < self.error:
            self._adopt(centers)
        return np.inf

    def _adopt(self, centers: np.ndarray) -> None:
        points = self.points
        self.centers = converge(points, centers)
        errors = nearest(points, self.centers)[1]
        self.error = points.total(errors)
        self.sampler = WeightedSampler(errors * points.weights[: points.size])

    def _try(self, swap: tuple[int, int]) -> tuple[float, np.ndarray]:
        centers = self.centers.copy()
        centers[swap[0]] = self.points.columns[:, swap[1]]
        steps = _TRIAL_STEPS + 2 * self.failures
        centers = Lloyd(self.points, centers, relaxation=_RELAXATION).run(steps)
        return inertia(self.points, centers), centers
