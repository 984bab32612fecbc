"""What a variant of k-means implements, and the one loop that steps it until it converges."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from imgkmeans.runtime import Progress

if TYPE_CHECKING:
    from imgkmeans.core.rule import Rule


class Steps:
    """A running variant: its centres so far, and a way to improve them."""

    centers: np.ndarray
    chosen: np.ndarray | None = None  # the points that serve as centres, if any do

    def step(self) -> float:
        """Improve the centres once; return the sum of the squared distances that they moved."""
        raise NotImplementedError

    def move_to(self, centers: np.ndarray) -> float:
        """Take new centres, in the old ones' dtype; return the move as `step` does."""
        before, self.centers = self.centers, np.array(centers, self.centers.dtype, order="C")
        return np.square(self.centers - before, dtype=float).sum()

    def assignment(self) -> tuple[np.ndarray, float] | None:
        """The labels and the inertia, if the variant can give them without a full search."""
        return None

    def rule(self) -> "Rule":
        """The rule by which the present clusters take points: by default, the nearest centre."""
        from imgkmeans.core.rule import Rule

        return Rule(self.centers)


class Run(NamedTuple):
    """Where a variant ended."""

    centers: np.ndarray
    iterations: int
    converged: bool


def iterate(
    steps: Steps, max_iter: int, tolerance: float = 0.0, progress: Progress | None = None
) -> Run:
    """Step until the centres' squared moves sum to no more than the tolerance."""
    for iteration in range(1, max_iter + 1):
        if steps.step() <= tolerance:
            return Run(steps.centers, iteration, True)
        if progress:
            progress(iteration / max_iter)
    return Run(steps.centers, max_iter, False)
