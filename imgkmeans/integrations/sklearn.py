"""`imgkmeans.kmeans` as a scikit-learn estimator. Install it with ``imgkmeans[sklearn]``."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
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
from imgkmeans.core.method import Metric
from imgkmeans.core.registry import ALGORITHMS, AlgorithmName, InitName
from imgkmeans.errors import InputError, check_integer

_FLOATS = np.float64, np.float32
_MOST_DENSIFIED = 50_000_000  # values of a sparse matrix: 400 MB


def _is_soft(estimator: "KMeans") -> bool:
    return estimator.algorithm in ALGORITHMS and ALGORITHMS[estimator.algorithm].soft


def _weights(weights: ArrayLike | None, points: NDArray) -> ArrayLike | None:
    return np.full(len(points), weights) if isinstance(weights, Real) else weights


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """K-means and its variants, with the parameters and attributes of scikit-learn's `KMeans`.

    Parameters
    ----------
    n_clusters : int
    init : str, callable or array-like of shape (n_clusters, n_features)
        As for `imgkmeans.kmeans`; scikit-learn's ``"random"`` is ``"forgy"``. A callable is called
        for each run as ``init(X, n_clusters, random_state=...)``, and returns the centres.
    n_init : int or "auto"
        The number of runs, of which the best is kept. ``"auto"`` is 1, or 10 for a callable.
    verbose : int
        Whether to print how the fit ended.
    copy_x : bool
        Has no effect, since X is never changed.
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
        init: InitName | Literal["random"] | Callable | ArrayLike = "auto",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = 0,
        copy_x: bool = True,
        algorithm: AlgorithmName = "auto",
        metric: Metric | None = None,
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
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.power = power
        self.fuzziness = fuzziness
        self.batch_size = batch_size
        self.sample_size = sample_size

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X; y is ignored."""
        options = self.get_params(deep=False)
        k, seed, verbose = map(options.pop, ("n_clusters", "random_state", "verbose"))
        del options["init"], options["n_init"], options["copy_x"]
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(1 << 30)
        points = self._dense(X, reset=True)
        options |= {"weights": _weights(sample_weight, points), "seed": seed}
        runs = (ik.kmeans(points, k, **start, **options) for start in self._starts(points))
        found = min(runs, key=lambda run: run.cost)
        if verbose:
            print(f"Inertia {found.inertia:.6g} after {found.iterations} iterations.")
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
        return -self.clustering_.cost_of(points, _weights(sample_weight, points))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def _checked(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return self._dense(X, reset=False)

    def _dense(self, X: ArrayLike, reset: bool) -> NDArray:
        points = validate_data(self, X, accept_sparse="csr", dtype=_FLOATS, reset=reset)
        if not issparse(points):
            return points
        if math.prod(points.shape) > _MOST_DENSIFIED:
            raise InputError(
                f"A sparse matrix of shape {points.shape} has over {_MOST_DENSIFIED:,} values when "
                "dense; reduce it with TruncatedSVD first."
            )
        return points.toarray()

    def _starts(self, points: NDArray) -> list[dict[str, Any]]:
        """The ``init`` and ``restarts`` of each call of `imgkmeans.kmeans`."""
        automatic = 10 if callable(self.init) else 1
        runs = check_integer("n_init", automatic if self.n_init == "auto" else self.n_init, 1)
        if callable(self.init):
            k, random = self.n_clusters, check_random_state(self.random_state)
            return [{"init": self.init(points, k, random_state=random)} for _ in range(runs)]
        if isinstance(self.init, str):
            return [{"init": "forgy" if self.init == "random" else self.init, "restarts": runs}]
        return [{"init": self.init}]
