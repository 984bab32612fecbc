"""Ways to choose the first centres. Each returns k of them, with repeats if points coincide."""

import math

import numpy as np

from imgkmeans.core.breathing import drop_least_useful
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import Points, from_rows
from imgkmeans.core.sampling import coreset, sample
from imgkmeans.core.splitting import split
from imgkmeans.core.spreading import plus_plus

_LEAST_SAMPLE, _SAMPLE_PER_CENTER = 8192, 32  # larger samples seed a little better, more slowly
_MOST_SPLIT = 1 << 22  # coordinates: splitting sums in their own precision, on one thread
_SPARE = 0.25  # extra centres, as a share of k; more gain nothing
_TRIAL_STEPS, _RELAXATION = 4, 1.5  # enough to tell which of two starts will end lower
_MOST_DRAWN = 1024  # centres: k-means++ takes time in k squared, and splitting wins beyond
_MOST_BY_GAPS = 16  # centres; more get round to every gap anyway
_SUBSAMPLES, _SUBSAMPLE_SHARE, _SUBSAMPLE_STEPS = 10, 0.1, 30  # Bradley and Fayyad's


def sample_size(k: int) -> int:
    """How many points are enough to seed from."""
    return max(_LEAST_SAMPLE, _SAMPLE_PER_CENTER * k)


def better_of_two(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Splitting suits continuous data and k-means++ separate clumps: try both on a sample.

    Each places too many centres and then drops the idlest, which is worth several restarts.
    A few centres also try cuts at the widest gaps, which noisy coordinates hide from both.
    """
    plenty = k + math.ceil(_SPARE * k) * (k <= _MOST_DRAWN)
    centers, points = split(coreset(points, sample_size(k), random), plenty)
    if len(centers) <= k:
        return np.resize(centers, (k, points.dimensions))

    def trial(start: np.ndarray) -> np.ndarray:
        return Lloyd(points, start, relaxation=_RELAXATION).run(_TRIAL_STEPS)

    trials = []
    for start in centers, plus_plus(points, plenty, random):
        crowded = trial(start)
        thinned = drop_least_useful(points, crowded, len(crowded) - k)
        trials.append(trial(thinned))
    if k <= _MOST_BY_GAPS:
        trials.append(trial(split(points, k, by_gaps=True)[0]))
    return cheapest(points, trials)


def sampled_plus_plus(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """A start that is different each time, for the restarts after `better_of_two`."""
    return plus_plus(coreset(points, sample_size(k), random), k, random)


def split_widest(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Cut the cluster with most to gain until there are k."""
    centers, _ = split(
        coreset(points, max(_MOST_SPLIT // points.dimensions, sample_size(k)), random), k
    )
    return np.resize(centers, (k, points.dimensions))


def forgy(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Some of the points, drawn by weight (Forgy, 1965)."""
    return np.resize(sample(points, k, random)[0].rows(), (k, points.dimensions))


def random_partition(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """The means of random groups of equal size."""
    groups = random.permutation(points.size) % k
    weights = points.weights[: points.size].astype(float)
    sums = [np.bincount(groups, weights * column[: points.size], k) for column in points.columns]
    filled = min(k, points.size)
    means = np.transpose(sums)[:filled] / np.bincount(groups, weights)[:, None]
    return np.resize(means, (k, points.dimensions))


def bradley_fayyad(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Cluster small samples, then cluster their centres (Bradley and Fayyad, 1998)."""
    size = int(np.clip(_SUBSAMPLE_SHARE * points.size, 4 * k, sample_size(k)))
    solutions = []
    for _ in range(_SUBSAMPLES):
        few, _ = sample(points, size, random)
        solutions.append(Lloyd(few, forgy(few, k, random)).run(_SUBSAMPLE_STEPS))
    pooled = from_rows(np.vstack(solutions))
    return cheapest(pooled, [Lloyd(pooled, start).run(_SUBSAMPLE_STEPS) for start in solutions])


def cheapest(points: Points, starts: list[np.ndarray]) -> np.ndarray:
    """The centres that leave the least squared error."""
    return min(starts, key=lambda centers: points.total(nearest(points, centers)[1]))
