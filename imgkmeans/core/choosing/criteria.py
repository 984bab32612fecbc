"""The published criteria for the number of clusters."""

from collections.abc import Sequence

import numpy as np

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.rule import Clusters
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.search.distances import block_distances
from imgkmeans.core.seeding.splitting import split
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_LEAST_ERROR = 1e-10  # of the variance; any smaller error counts as this, to keep logarithms finite
_NORMAL = 1.8692  # Anderson-Darling's critical value at a significance of 0.0001
_FEWEST_TESTED = 8  # points: fewer say nothing about normality
_HALVING_STEPS = 20  # of two-means, which finds the line along which a cluster is tested


def judge(
    points: Points, candidates: list[Clusters], counts: Sequence[int], method: str
) -> tuple[np.ndarray, int | np.integer]:
    """Each candidate's score by one of the registry's criteria, and the position of the best."""
    least_error = _LEAST_ERROR * moments_of(points).variances.sum() or 1.0
    if method == "elbow":
        # The elbow is where the curve, on a logarithmic scale, sags farthest below its chord.
        errors = np.array([each.error for each in candidates])
        curve = np.log(np.maximum(errors, least_error))
        chord = np.interp(counts, [counts[0], counts[-1]], curve[[0, -1]])
        return errors, (chord - curve).argmax()
    if method == "gmeans":
        scores = np.array([non_normality(points, each) for each in candidates])
        return scores, np.argmax(scores < _NORMAL) if scores.min() < _NORMAL else -1
    if method == "silhouette":
        scores = silhouettes(points, candidates)
    else:
        penalty = 1.0 if method == "xmeans-aic" else np.log(points.size) / 2
        spanned = _spanned_dimensions(points, least_error)
        scores = np.array(
            [information_criterion(each, spanned, penalty, least_error) for each in candidates]
        )
    return scores, scores.argmax()


def _spanned_dimensions(points: Points, least_variance: float) -> int:
    """The points' rank. If constant or repeated columns counted, every split would seem to pay."""
    offsets = points.rows() - moments_of(points).mean
    return max(int(np.linalg.matrix_rank(offsets, np.sqrt(least_variance * points.size))), 1)


def silhouettes(points: Points, candidates: list[Clusters]) -> np.ndarray:
    """Each candidate's mean silhouette (Rousseeuw, 1987): near 1 for tight, distant clusters.

    The lightest point counts as one observation, and the others as several.
    """
    labels = np.array([np.resize(each.labels, len(points.weights)) for each in candidates])
    masses = np.zeros((len(candidates), max(len(each.masses) for each in candidates)))
    for row, candidate in zip(masses, candidates, strict=True):
        row[: len(candidate.masses)] = candidate.masses
    rows, unit = points.rows(), float(points.weights[: points.size].min())

    def score_tile(tile: slice) -> np.ndarray:
        distances = np.sqrt(block_distances(points, tile, rows))
        sums, totals = np.empty((masses.shape[1], TILE)), np.zeros(len(candidates))
        _add_silhouettes(distances, tile.start, points.weights, unit, labels, masses, sums, totals)
        return totals

    return np.sum(map_blocks(score_tile, len(points.weights), TILE), axis=0) / masses[0].sum()


def information_criterion(
    candidate: Clusters, dimensions: int, penalty: float, least_error: float
) -> float:
    """The log likelihood under equal round Gaussians, less a penalty for each parameter.

    This is the criterion of x-means (Pelleg and Moore, 2000).
    """
    size = len(candidate.labels)
    shares = candidate.masses[candidate.masses > 0] / candidate.masses.sum()
    freedom = size - len(shares)
    if freedom == 0:
        return -np.inf
    variance = max(candidate.error, least_error) * size / freedom / dimensions
    spread = size * np.log(2 * np.pi * variance) + freedom
    likelihood = size * (shares * np.log(shares)).sum() - dimensions / 2 * spread
    return likelihood - penalty * len(candidate.masses) * (dimensions + 1)


def non_normality(points: Points, candidate: Clusters) -> float:
    """The greatest Anderson-Darling statistic of a cluster, along the line between its halves.

    This is the test of g-means (Hamerly and Elkan, 2003).
    """
    members = (np.flatnonzero(candidate.labels == label) for label in range(len(candidate.masses)))
    tested = [points.take(chosen) for chosen in members if len(chosen) >= _FEWEST_TESTED]
    return max(map(_anderson_darling, tested), default=0.0)


def _anderson_darling(points: Points) -> float:
    from scipy.special import log_ndtr

    halves = Lloyd(points, split(points, 2)[0]).run(_HALVING_STEPS).astype(float)
    values = ((points.rows() - halves[0]) * (halves[-1] - halves[0])).sum(1)
    if values.min() == values.max():
        return 0.0
    order = np.argsort(values, kind="stable")
    shares = points.weights[order] / points.weights.sum(dtype=float)
    values = values[order] - (values[order] * shares).sum()
    values /= np.abs(values).max()
    size = points.size
    values /= np.sqrt((values**2 * shares).sum() * size / (size - 1))
    below = shares.cumsum() - shares / 2
    terms = below * log_ndtr(values) + (1 - below) * log_ndtr(-values)
    return -size * (1 + 2 * (shares * terms).sum()) * (1 + 4 / size - 25 / size**2)


@kernel
def _add_silhouettes(
    distances: np.ndarray,
    start: int,
    weights: np.ndarray,
    unit: float,
    labels: np.ndarray,
    masses: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add a tile's silhouettes under each candidate, given ``distances (points, TILE)``."""
    for candidate in range(len(labels)):
        sums[:] = 0
        for other in range(len(distances)):
            row = sums[labels[candidate, other]]
            for at in range(0, TILE, WIDTH):
                gaps = lanes.convert(lanes.load(distances[other], at), np.float64)
                lanes.store(row, at, lanes.load(row, at) + gaps * weights[other])
        for point in range(TILE):
            own, outside = labels[candidate, start + point], np.inf
            for label, mass in enumerate(masses[candidate]):
                if label != own and mass > 0:
                    outside = min(outside, sums[label, point] / mass)
            if masses[candidate, own] > unit and 0 < outside < np.inf:
                inside = sums[own, point] / (masses[candidate, own] - unit)
                totals[candidate] += (
                    weights[start + point] * (outside - inside) / max(outside, inside)
                )
