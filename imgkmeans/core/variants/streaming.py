"""Variants for more points than fit in memory, which hold only samples of them."""

import numpy as np

from imgkmeans.core.dataset import Data
from imgkmeans.core.driver import Steps
from imgkmeans.core.fitting import converge, fastest_lloyd
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.sampling import WeightedSampler, coreset
from imgkmeans.core.seeding.methods import sample_size
from imgkmeans.errors import check_integer

_BATCH, _BATCH_PER_CENTER = 4096, 16  # points; larger batches take fewer but slower steps

_SAMPLE, _SAMPLE_PER_CENTER = 16384, 256  # a coreset twice as large has half the excess error


class MiniBatch(Steps):
    """Mini-batch k-means (Sculley, 2010): a centre is the running mean of its points in batches."""

    def __init__(
        self,
        data: Data,
        centers: np.ndarray,
        random: np.random.Generator,
        batch_size: int | None = None,
    ) -> None:
        self.data, self.random = data, random
        self.batch_size = max(_BATCH, _BATCH_PER_CENTER * len(centers))
        if batch_size is not None:
            self.batch_size = check_integer("batch_size", batch_size, 1)
        self.sampler = None
        if data.weights is not None and np.ptp(data.weights[: data.size]) > 0:
            self.sampler = WeightedSampler(data.weights)
        self.counts = np.zeros((len(centers), 1))
        trial = self._assign_batch(centers)
        self.centers = trial.centers
        if not trial.sums[:, -1].all():  # a centre that gets no points would never move
            self.centers = converge(coreset(data, sample_size(len(centers)), random), centers)

    def step(self) -> float:
        sums = self._assign_batch(self.centers).sums
        self.counts += sums[:, -1:]
        return self.move_to(self.centers + sums[:, :-1] / np.maximum(self.counts, 1))

    def _assign_batch(self, centers: np.ndarray) -> Lloyd:
        if self.sampler is None:
            drawn = self.random.integers(self.data.size, size=self.batch_size)
        else:
            drawn = self.sampler.draw(self.batch_size, self.random)
        batch = self.data.take(np.sort(drawn))
        batch.weights[: batch.size] = 1
        lloyd = Lloyd(batch, centers)
        lloyd.reassign()
        return lloyd


def coreset_steps(
    data: Data, centers: np.ndarray, random: np.random.Generator, sample_size: int | None = None
) -> Lloyd:
    """Lloyd steps on a lightweight coreset (Bachem, Lucic and Krause, 2018), from two passes."""
    k = len(centers)
    least = max(2 * k, 64)  # the size is only expected, and must not fall below k
    size = max(_SAMPLE, _SAMPLE_PER_CENTER * k) if sample_size is None else sample_size
    return fastest_lloyd(coreset(data, check_integer("sample_size", size, least), random), centers)
