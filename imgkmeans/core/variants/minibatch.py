"""Mini-batch k-means (Sculley, 2010): each centre is the running mean of the points it has won."""

import numpy as np

from imgkmeans.core.dataset import Data
from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.routes import settle
from imgkmeans.core.sampling import Lottery, coreset
from imgkmeans.core.seeding import sample_size
from imgkmeans.errors import check_integer

_BATCH, _BATCH_PER_CENTER = 4096, 16  # larger batches take fewer, dearer steps


class MiniBatch(Steps):
    """Each step reads one batch, drawn by weight."""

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
        self.lottery = None
        if data.weights is not None and np.ptp(data.weights[: data.size]) > 0:
            self.lottery = Lottery(data.weights)
        self.wins = np.zeros((len(centers), 1))
        trial = self._assign_batch(centers)
        self.centers = trial.centers
        if not trial.sums[:, -1].all():  # a centre that never wins would never move
            self.centers = settle(coreset(data, sample_size(len(centers)), random), centers)

    def step(self) -> float:
        sums = self._assign_batch(self.centers).sums
        self.wins += sums[:, -1:]
        return self.move_to(self.centers + sums[:, :-1] / np.maximum(self.wins, 1))

    def _assign_batch(self, centers: np.ndarray) -> Lloyd:
        if self.lottery is None:
            drawn = self.random.integers(self.data.size, size=self.batch_size)
        else:
            drawn = self.lottery.draw(self.batch_size, self.random)
        batch = self.data.take(np.sort(drawn))
        batch.weights[: batch.size] = 1
        lloyd = Lloyd(batch, centers)
        lloyd.reassign()
        return lloyd
