"""K-means and mean shift for any array of points."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from imgkmeans.core.clustering import Clustering
from imgkmeans.core.dataset import LARGEST_FLOAT32, Data, checked, each_part, working_dtype
from imgkmeans.core.fitting import fit, laid_out, objective
from imgkmeans.core.method import Method, Metric
from imgkmeans.core.points import Points
from imgkmeans.core.registry import AlgorithmName, InitName
from imgkmeans.core.rule import Rule
from imgkmeans.errors import InputError, OptionError, check_choice, check_integer, check_number
from imgkmeans.runtime import Progress


def kmeans(
    points: ArrayLike,
    k: int,
    *,
    algorithm: AlgorithmName = "auto",
    init: InitName | ArrayLike = "auto",
    weights: ArrayLike | None = None,
    restarts: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    seed: int = 0,
    progress: Progress | None = None,
    metric: Metric | None = None,
    power: float | None = None,
    fuzziness: float | None = None,
    batch_size: int | None = None,
    sample_size: int | None = None,
) -> Clustering:
    """Group points into k clusters, by k-means or one of its variants.

    Parameters
    ----------
    points : array-like of shape (n, dimensions)
        Finite numbers. Work is in float32 if that holds them and their squares, else in float64.
    k : int
        The number of clusters, at most n. If fewer points are distinct, some clusters stay empty.
    algorithm : str
        ``"auto"`` takes plain Lloyd steps [1]_ by the fastest of ``"lloyd"``, ``"elkan"``,
        ``"tiled-elkan"``, ``"yinyang"``, ``"hamerly"`` or ``"filtering"``.
        Other searches are ``"macqueen"``,
        ``"hartigan-wong"``, ``"bisecting"``, ``"swap"``, ``"breathing"``, ``"harmonic"`` and
        ``"exact"``, which beyond one dimension takes at most 200 distinct points.
        ``"minibatch"`` and ``"coreset"`` never copy the points. ``"medians"``, ``"medoids"``,
        ``"spherical"``, ``"minkowski"`` and ``"modes"``, for categories, have other objectives.
        ``"fuzzy"`` and ``"gmm"`` are soft.
    init : str or array-like of shape (k, dimensions)
        The first centres: ``"auto"``, ``"split"``, ``"k-means++"`` [2]_, ``"forgy"``,
        ``"random-partition"``, ``"maximin"``, ``"bradley-fayyad"``, or the centres themselves.
    weights : array-like of shape (n,), optional
        How many times each point counts.
    restarts : int
        The number of runs, of which the best is kept.
    max_iter : int
        The most steps in a run.
    tol : float
        A run stops when the squared moves of the centres sum to at most this times the mean
        variance of the coordinates, as in scikit-learn.
    seed : int
        The same seed gives the same result, on any number of threads.
    progress : callable, optional
        Called with the fraction done.
    metric : str or callable, default "euclidean"
        For ``medoids``: ``"manhattan"``, a name that SciPy's ``cdist`` knows, or a function of two
        points.
    power : float, default 2
        For ``minkowski``: the exponent, above 1. Nearer 1, feature weights differ more.
    fuzziness : float, default 2
        For ``fuzzy``: the exponent, above 1. Nearer 1, memberships are crisper.
    batch_size : int, optional
        For ``minibatch``: the points in a step.
    sample_size : int, optional
        For ``coreset`` and ``medoids``: about how many points to work on.

    Returns
    -------
    Clustering
        The centres, the labels and the inertia, with methods that assign new points.

    Raises
    ------
    InputError
        If the points or weights are not finite numbers of the right shape, or k is over n.
    OptionError
        If an option is out of range, or does not go with the algorithm.

    References
    ----------
    .. [1] S. Lloyd, "Least squares quantization in PCM", IEEE Trans. Information Theory 28, 1982.
    .. [2] D. Arthur and S. Vassilvitskii, "k-means++: the advantages of careful seeding", SODA,
       2007.

    Examples
    --------
    >>> found = ik.kmeans([[0, 0], [0, 1], [9, 9], [9, 10]], 2)
    >>> sorted(found.centers.tolist())
    [[0.0, 0.5], [9.0, 9.5]]
    >>> found.inertia
    1.0

    A median is not drawn towards an outlier:

    >>> ik.kmeans([[1], [2], [3], [4], [100]], 1, algorithm="medians").centers.tolist()
    [[3.0]]
    """
    method = Method.of(
        algorithm,
        init,
        restarts,
        max_iter,
        tol,
        metric=metric,
        power=power,
        fuzziness=fuzziness,
        batch_size=batch_size,
        sample_size=sample_size,
    )
    k, seed = check_integer("k", k, 1), check_integer("seed", seed, 0)
    dataset = checked(points, weights)
    usable = dataset.size if dataset.weights is None else np.count_nonzero(dataset.weights)
    if k > usable:
        which = "points" if usable == dataset.size else "points with any weight"
        raise InputError(f"{k:,} clusters cannot be made of {usable:,} {which}; ask for fewer.")
    if isinstance(method.init, np.ndarray) and np.abs(method.init).max() > LARGEST_FLOAT32:
        dataset = dataset._replace(dtype=working_dtype("init's centres", method.init))
    data = laid_out(dataset, k, method)

    rule, iterations, converged, chosen, assignment = fit(data, k, method, seed, progress)
    if assignment is None:
        labels, inertia = _assign(data, rule)
    else:
        labels, inertia = assignment
    cost = inertia if type(rule) is Rule else objective(data, rule)
    return Clustering(
        labels,
        inertia * dataset.weight_unit,
        cost * dataset.weight_unit,
        iterations,
        converged,
        rule.memberships(data).T if rule.soft and isinstance(data, Points) else None,
        chosen,
        _rule=rule,
    )


def mean_shift(
    points: ArrayLike,
    bandwidth: float | Literal["auto"] = "auto",
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Clustering:
    """Group points around the peaks of their density, however many there are [1]_.

    Parameters
    ----------
    points, weights
        As in `kmeans`.
    bandwidth : float or "auto"
        How far a point's pull reaches, and the least distance between two peaks. ``"auto"`` takes
        the one around which the number of peaks is steadiest [2]_, and leaves out peaks with under
        0.5% of the weight.
    seed : int
        For the sample on which ``"auto"`` tries bandwidths.

    Returns
    -------
    Clustering
        Its centres are the peaks, the highest first, and each point goes to the nearest.

    Raises
    ------
    InputError
        If the points or weights are not finite numbers of the right shape.
    OptionError
        If the bandwidth is not positive, or gives over 10,000 clusters.

    References
    ----------
    .. [1] D. Comaniciu and P. Meer, "Mean shift: a robust approach toward feature space analysis",
       IEEE Trans. PAMI 24, 2002.
    .. [2] Y. Leung, J. Zhang and Z. Xu, "Clustering by scale-space filtering", IEEE Trans. PAMI 22,
       2000.

    Examples
    --------
    >>> ik.mean_shift([[1], [2], [3], [20], [21]]).labels.tolist()
    [0, 0, 0, 1, 1]
    """
    from imgkmeans.core.mean_shift import LEAST_SHARE, Density, shares_of, steadiest_bandwidth

    random = np.random.default_rng(check_integer("seed", seed, 0))
    dataset, least_share = checked(points, weights), 0.0
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, ["auto"])
        whole, least_share = dataset.whole(), LEAST_SHARE
        lightest = whole.weights[whole.weights > 0].min()
        radius = steadiest_bandwidth(whole, min(lightest, 1 / dataset.weight_unit), random)
    elif (radius := check_number("bandwidth", bandwidth, 0)) == 0:
        raise OptionError("bandwidth must be above 0, or 'auto'.")
    density = Density(dataset, radius)
    found = density.peaks()
    shares = shares_of(density.bins, found.centers)
    rule = Rule(found.centers[shares >= min(least_share, shares.max())])
    labels, inertia = _assign(dataset, rule)
    inertia *= dataset.weight_unit
    ending = int(found.steps.max()), found.converged
    return Clustering(labels, inertia, inertia, *ending, None, None, radius, _rule=rule)


def _assign(data: Data, rule: Rule) -> tuple[np.ndarray, float]:
    """The labels and the inertia."""
    labels = np.empty(data.size, np.int32)

    def assign_part(points: Points, place: slice) -> float:
        labels[place], errors = rule.assign(points)
        if not rule.euclidean:
            errors = np.square(points.rows() - rule.centers[labels[place]]).sum(1)
        return points.total(errors)

    return labels, sum(each_part(data, assign_part))
