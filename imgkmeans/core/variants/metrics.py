"""Assigning points by a distance other than the squared Euclidean one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from imgkmeans.core.points import Points
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.errors import InputError, check_choice
from imgkmeans.runtime import inline, lanes
from imgkmeans.runtime.lanes import Lanes

Metric = str | Callable[[np.ndarray, np.ndarray], float]

_EUCLIDEAN, _MANHATTAN = ("euclidean", "sqeuclidean"), ("manhattan", "cityblock")
# Those of SciPy's that depend on the two points alone.
_FROM_SCIPY = (
    *("braycurtis", "canberra", "chebyshev", "correlation", "cosine"),
    *("dice", "hamming", "jaccard", "jensenshannon"),
)


@dataclass(frozen=True, eq=False)
class MetricRule(Rule):
    """A point goes to the nearest centre by a metric. Euclidean costs are still squares."""

    metric: Metric

    name = "metric"

    def __post_init__(self) -> None:
        if not callable(self.metric):
            check_choice("metric", self.metric, _EUCLIDEAN + _MANHATTAN + _FROM_SCIPY)

    @property
    def euclidean(self) -> bool:  # type: ignore[override]
        return self.metric in _EUCLIDEAN

    def compiled(self, dtype: np.dtype) -> tuple[Cost, np.ndarray]:
        assert self.metric in _EUCLIDEAN + _MANHATTAN, "SciPy's metrics do not run in kernels"
        squared, centers = super().compiled(dtype)
        return squared if self.euclidean else _manhattan, centers

    def block_costs(self, points: Points, block: slice) -> np.ndarray:
        if self.metric in _EUCLIDEAN + _MANHATTAN:
            return super().block_costs(points, block)
        from scipy.spatial.distance import cdist

        costs = cdist(self.centers, points.columns[:, block].T, self.metric)
        if not np.isfinite(costs).all():
            raise InputError(
                "The metric gives no finite distance for some points, as cosine does for the "
                "origin; drop those points or use another metric."
            )
        return costs.astype(points.columns.dtype)

    def distances(self, points: Points) -> np.ndarray:
        return self.lengths(self.costs(points))

    def objective(self, points: Points) -> float:
        return points.total(self.lengths(self.assign(points)[1]))

    def lengths(self, costs: np.ndarray) -> np.ndarray:
        """Turn costs into distances, in place."""
        return np.sqrt(costs, out=costs) if self.metric == "euclidean" else costs


@inline
def _manhattan(
    columns: np.ndarray, start: int, dimensions: int, centers: np.ndarray, label: int
) -> Lanes:
    total = lanes.splat(columns.dtype.type(0))
    for axis in range(dimensions):
        offset = lanes.load(columns, axis * columns.shape[1] + start) - centers[axis, label]
        total += lanes.maximum(offset, 0 - offset)
    return total
