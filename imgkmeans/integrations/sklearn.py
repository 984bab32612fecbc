"""`imgkmeans.kmeans` as a scikit-learn estimator. Install it with ``imgkmeans[sklearn]``."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

import imgkmeans as ik
from imgkmeans.core.registry import ALGORITHMS

_FLOATS = np.float64, np.float32


def _is_soft(estimator: "KMeans") -> bool:
    return estimator.algorithm in ALGORITHMS and ALGORITHMS[estimator.algorithm].soft


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """K-means and its variants, with the parameters and attributes of scikit-learn's `KMeans`.

    Parameters
    ----------
    n_clusters : int
    init : str or array-like of shape (n_clusters, n_features)
        As for `imgkmeans.kmeans`; scikit-learn's ``"random"`` is ``"forgy"``.
    n_init : int or "auto"
        The number of runs, of which the best is kept. ``"auto"`` is 1.
    random_state : int, RandomState or None
        None draws a seed from NumPy's global generator.
    max_iter, tol, algorithm, metric, power, fuzziness, batch_size, sample_size
        As for `imgkmeans.kmeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    n_iter_ : int
    clustering_ : Clustering
        All that `imgkmeans.kmeans` returned.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = 0,
        algorithm: str = "auto",
        metric: str | Callable | None = None,
        power: float | None = None,
        fuzziness: float | None = None,
        batch_size: int | None = None,
        sample_size: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.algorithm = algorithm
        self.metric = metric
        self.power = power
        self.fuzziness = fuzziness
        self.batch_size = batch_size
        self.sample_size = sample_size

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X; y is ignored."""
        options = self.get_params()
        k, restarts, seed = map(options.pop, ("n_clusters", "n_init", "random_state"))
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(1 << 30)
        if isinstance(self.init, str) and self.init == "random":
            options["init"] = "forgy"
        points = validate_data(self, X, dtype=_FLOATS)
        restarts = 1 if restarts == "auto" else restarts
        found = ik.kmeans(points, k, weights=sample_weight, restarts=restarts, seed=seed, **options)
        self.clustering_, self.cluster_centers_, self.labels_ = found, found.centers, found.labels
        self.inertia_, self.n_iter_, self._n_features_out = found.inertia, found.iterations, k
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Each row's cluster."""
        points = self._checked(X)
        return self.clustering_.predict(points)

    @available_if(_is_soft)
    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Each row's memberships, for ``fuzzy`` and ``gmm``."""
        points = self._checked(X)
        return self.clustering_.predict_memberships(points)

    def transform(self, X: ArrayLike) -> NDArray:
        """Each row's distance from each centre."""
        points = self._checked(X)
        return self.clustering_.transform(points)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the algorithm's cost on X, which for most is the inertia."""
        points = self._checked(X)
        return -self.clustering_.cost_of(points, sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=_FLOATS, reset=False)
