"""What a variant of k-means implements, and the one loop that steps it until it converges."""

from typing import TYPE_CHECKING

import numpy as np

from imgkmeans.runtime import Progress

if TYPE_CHECKING:
    from imgkmeans.core.rule import Rule


class Steps:
    """A running variant: its centres so far, and a way to improve them."""

    centers: np.ndarray  # keep a copy of the start, in the dtype of `points.columns`
    chosen: np.ndarray | None = None  # the points that serve as centres, if any do

    def step(self) -> float:
        """Improve the centres once; return the sum of the squared distances that they moved.

        A variant that decides for itself when to stop returns infinity to go on, and 0 to stop.
        """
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


def iterate(
    steps: Steps, max_iter: int, tolerance: float = 0.0, progress: Progress | None = None
) -> tuple[int, bool]:
    """Step until the squared move is within tolerance; return the steps, and whether it was."""
    for iteration in range(1, max_iter + 1):
        if steps.step() <= tolerance:
            return iteration, True
        if progress:
            progress(iteration / max_iter)
    return max_iter, False


def part_of(progress: Progress | None, part: int, parts: int) -> Progress | None:
    """The callback for one of a job's equal parts, which are counted from 0."""
    return None if progress is None else lambda done: progress((part + done) / parts)
