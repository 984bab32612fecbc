"""The result of `imgkmeans.kmeans` and `imgkmeans.mean_shift`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imgkmeans.core.dataset import Dataset, checked, each_part
from imgkmeans.core.fitting import objective
from imgkmeans.core.rule import Rule
from imgkmeans.errors import InputError, OptionError


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """Clusters of points, and the means to assign new points to them.

    Attributes
    ----------
    labels : int32 ndarray of shape (n,)
        Each point's cluster, from 0, by a last assignment to `centers`.
    inertia : float
        The weighted sum of the squared Euclidean distances from points to their centres.
    cost : float
        What the algorithm makes small, and restarts compare. Unless it has another objective or
        is soft, this is the inertia.
    iterations : int
        The steps that the best run took.
    converged : bool
        Whether it came to rest within ``max_iter`` steps.
    memberships : ndarray of shape (n, k) or None
        For ``fuzzy`` and ``gmm``, how far each point belongs to each cluster. Rows sum to 1.
    medoids : ndarray of shape (k,) or None
        For ``medoids``, the positions of the points that are the centres.
    bandwidth : float or None
        For `mean_shift`, the bandwidth that was given or found.
    """

    labels: NDArray[np.int32]
    inertia: float
    cost: float
    iterations: int
    converged: bool
    memberships: NDArray | None
    medoids: NDArray | None
    bandwidth: float | None = None
    _rule: Rule = field(kw_only=True)

    @property
    def centers(self) -> NDArray:
        """The centres, of shape (k, dimensions), in the points' units."""
        return self._rule.centers

    @property
    def feature_weights(self) -> NDArray | None:
        """For ``minkowski``, each cluster's weights, of shape (k, dimensions). Rows sum to 1."""
        return getattr(self._rule, "feature_weights", None)

    @property
    def covariances(self) -> NDArray | None:
        """For ``gmm``, each cluster's covariance, of shape (k, dimensions, dimensions)."""
        return getattr(self._rule, "covariances", None)

    @property
    def proportions(self) -> NDArray | None:
        """For ``gmm``, each cluster's share of the mixture, of shape (k,)."""
        return getattr(self._rule, "proportions", None)

    def predict(self, points: ArrayLike) -> NDArray[np.int32]:
        """Label points of shape (n, dimensions) by the algorithm's own rule."""
        parts = each_part(self._dataset(points), lambda part, place: self._rule.assign(part)[0])
        return np.concatenate(parts)

    def predict_memberships(self, points: ArrayLike) -> NDArray:
        """The `memberships` of points of shape (n, dimensions), for ``fuzzy`` and ``gmm``."""
        if not self._rule.soft:
            raise OptionError(
                "Only soft clusters have memberships; use algorithm 'fuzzy' or 'gmm'."
            )
        return self._rule.memberships(self._dataset(points).whole()).T

    def transform(self, points: ArrayLike) -> NDArray:
        """The distances from points to the centres, of shape (n, k).

        They are Euclidean, unless the algorithm has its own: Manhattan for ``medians``, the metric
        for ``medoids``, radians for ``spherical``, the weighted distance for ``minkowski``, and
        the number of coordinates that differ for ``modes``.
        """
        return self._rule.distances(self._dataset(points).whole()).T

    def cost_of(self, points: ArrayLike, weights: ArrayLike | None = None) -> float:
        """The `cost` of other points in these clusters."""
        dataset = self._dataset(points, weights)
        return objective(dataset, self._rule) * dataset.weight_unit

    def __repr__(self) -> str:
        k, dimensions = self.centers.shape
        return (
            f"<Clustering of {len(self.labels):,} points in {dimensions} dimensions: "
            f"{k} clusters, inertia {self.inertia:.6g}>"
        )

    def _dataset(self, points: ArrayLike, weights: ArrayLike | None = None) -> Dataset:
        dataset = checked(points, weights)
        if dataset.dimensions != self.centers.shape[1]:
            raise InputError(
                f"points must have {self.centers.shape[1]} columns, like those that were "
                f"clustered, not {dataset.dimensions}."
            )
        return dataset._replace(dtype=np.promote_types(dataset.dtype, self.centers.dtype))
