"""Choosing the number of clusters, on a sample so that it stays fast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgkmeans.core.choosing.criteria import judge, silhouettes
from imgkmeans.core.choosing.flat_colors import flat_colors
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points, from_rows
from imgkmeans.core.rule import Clusters, Rule
from imgkmeans.core.sampling import drop_weightless, moments_of, sample
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.splitting import split
from imgkmeans.runtime import Progress

USUAL_CANDIDATES = range(1, 17)
_SAMPLE, _SAMPLE_PER_CLUSTER = 3000, 20  # points; a silhouette's time grows with their square
_RESTARTS = 3
_BINS, _BINS_PER_CLUSTER = 512, 8  # pixels are pooled in so many bins; more rarely change a choice
_GUESSES_PER_CLUSTER = 6  # places from which to look for flat colours
_COPIES = 32  # of each flat colour: enough for every criterion to take it for a cluster
_STEPS = 20  # Lloyd steps for each candidate of an image
# A photo's scores hardly differ, so they lean toward a usual count: for grey, and for colour.
_USUAL = 2, 4
_PARSIMONY = 0.012  # the share of the score that is lost for each cluster off the usual count
_THIN = 1e-3  # of the variance; points with less than this off their long axis lie on a line


class Choice(NamedTuple):
    """The best number, and each candidate's score."""

    k: int
    scores: dict[int, float]


def auto_k(points: Points) -> int:
    """How many colours or classes suit an image's weighted points."""
    return choose_for_image(points, USUAL_CANDIDATES, "silhouette").k


def choose_for_points(
    points: Points, counts: Sequence[int], method: str, seed: int, progress: Progress | None = None
) -> Choice:
    """Choose among ascending counts by a published criterion, without allowances for images."""
    from imgkmeans.core.fitting import fit
    from imgkmeans.core.method import Method

    points = sample(points, sample_size(counts), np.random.default_rng(seed))[0]
    candidates = []
    for k in counts:
        rule = fit(points, k, Method.of(restarts=_RESTARTS), seed).rule
        candidates.append(Clusters.of(points, rule))
        if progress:
            progress(len(candidates) / (len(counts) + 1))
    return _choice(counts, *judge(points, candidates, counts, method))


def choose_for_image(
    points: Points,
    counts: Sequence[int],
    method: str,
    seed: int = 0,
    progress: Progress | None = None,
) -> Choice:
    """Choose for pixels, where blended edges are not clusters and photos have no clear gaps.

    A plain silhouette would halve nearly every photo, into light and dark. Here it is multiplied
    by the share of the variance that the clusters explain, less a little for unusual counts.
    """
    points = drop_weightless(points)[0]
    bins = _flattened(_binned(points, max(_BINS, _BINS_PER_CLUSTER * counts[-1])))
    most = max(counts[-1], USUAL_CANDIDATES[-1])
    flat = flat_colors(bins, _binned(bins, _GUESSES_PER_CLUSTER * most).rows(), most)
    if flat is not None:
        points = bins = from_rows(np.repeat(flat, _COPIES, axis=0), dtype=bins.columns.dtype)
    if method != "silhouette":
        return choose_for_points(points, counts, method, seed, progress)
    fitted = (Lloyd(bins, split(bins, k)[0]).run(_STEPS) for k in counts)
    candidates = [Clusters.of(bins, Rule(centers)) for centers in fitted]
    variance = moments_of(bins).variances.sum() or 1.0
    explained = np.maximum(1 - np.array([each.error for each in candidates]) / variance, 0)
    is_color = bins.dimensions > 1
    if flat is None:
        explained *= (1 - _PARSIMONY) ** np.abs(np.subtract(counts, _USUAL[is_color]))
    # Light and dark alone explain most of any colour photo, so there the share counts twice.
    scores = silhouettes(bins, candidates) * explained ** (1 + is_color)
    return _choice(counts, scores, scores.argmax())


def sample_size(counts: Sequence[int]) -> int:
    """How many points are looked at."""
    return max(_SAMPLE, _SAMPLE_PER_CLUSTER * counts[-1])


def _choice(counts: Sequence[int], scores: np.ndarray, best: int | np.integer) -> Choice:
    return Choice(counts[int(best)], dict(zip(counts, scores.tolist(), strict=True)))


def _binned(points: Points, count: int) -> Points:
    """The means and weights of at most `count` bins, made by splitting."""
    centers, ordered = split(points, count)
    masses = ordered.masses(nearest(ordered, centers)[0], len(centers))
    return drop_weightless(from_rows(centers, masses / masses.max()))[0]


def _flattened(points: Points) -> Points:
    """One coordinate if the points lie on a line, as greys stored in colour do."""
    offsets = points.rows() - moments_of(points).mean
    _, lengths, axes = np.linalg.svd(offsets, full_matrices=False)
    if np.square(lengths[1:]).sum() > _THIN * lengths[0] ** 2:
        return points
    return from_rows(offsets @ axes[:1].T, points.weights[: points.size], points.columns.dtype)
