"""Ways to choose the first centres. Each returns k of them, with repeats if points coincide."""

import math

import numpy as np

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import TILE, Points, from_rows
from imgkmeans.core.sampling import WeightedSampler, coreset, sample
from imgkmeans.core.search.distances import copy_tile, grouped, tile_distances
from imgkmeans.core.search.nearest import block_size, inertia, nearest
from imgkmeans.core.seeding.breathing import drop_least_useful
from imgkmeans.core.seeding.splitting import split
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_LEAST_SAMPLE, _SAMPLE_PER_CENTER = 8192, 32  # larger samples seed a little better, more slowly
_MOST_SPLIT = 1 << 22  # coordinates; splitting uses one thread, and may sum in float32
_SPARE = 0.25  # extra centres, as a share of k; more gain nothing
_TRIAL_STEPS, _RELAXATION = 4, 1.5  # enough to tell which of two starts will end lower
_MOST_DRAWN = 1024  # centres; beyond, k-means++ is slow (k squared) and splitting is better
_MOST_BY_GAPS = 16  # centres; with more, plain splitting cuts at every gap anyway
_SUBSAMPLES, _SUBSAMPLE_SHARE, _SUBSAMPLE_STEPS = 10, 0.1, 30  # Bradley and Fayyad's


def sample_size(k: int) -> int:
    """How many points are enough to seed from."""
    return max(_LEAST_SAMPLE, _SAMPLE_PER_CENTER * k)


def best_of_trials(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Splitting suits continuous data and k-means++ separate clumps: try both on a sample.

    Each places too many centres and then drops the least useful, which is worth several restarts.
    For a small k a third start cuts at the widest gaps, which noisy coordinates hide from both.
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
    """A start that is different each time, for the restarts after `best_of_trials`."""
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
    return min(starts, key=lambda centers: inertia(points, centers))


def plus_plus(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): take the best of a few draws each time."""
    chosen = [WeightedSampler(points.weights).draw(1, random)[0]]
    distances = np.zeros_like(points.weights)
    distances[: points.size] = np.inf

    def try_block(block: slice) -> np.ndarray:
        scratch = lanes.aligned((sum(centers.shape), TILE), centers.dtype)
        totals = np.zeros((len(candidates), WIDTH))
        _add_trial_errors(points, block.start, centers, distances[block], scratch, totals)
        return totals.sum(1)

    while len(chosen) < k:
        _shorten(distances[: points.size], points, chosen[-1])
        candidates = WeightedSampler(distances * points.weights).draw(2 + int(math.log(k)), random)
        centers = grouped(points.rows(candidates), distances.dtype)
        errors = sum(map_blocks(try_block, len(distances), block_size(points, 1)))
        chosen.append(candidates[np.argmin(errors)])
    return points.rows(np.array(chosen))


def maximin(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Farthest-first traversal (Gonzalez, 1985), from a random point."""
    return points.rows(
        farthest_first(points, k, WeightedSampler(points.weights).draw(1, random)[0])
    )


def farthest_first(points: Points, count: int, first: np.integer) -> np.ndarray:
    """The positions of some points, of which each is the farthest from all those before it."""
    chosen, distances = [first], np.full(points.size, np.inf, points.columns.dtype)
    while len(chosen) < count:
        _shorten(distances, points, chosen[-1])
        distances[chosen[-1]] = -1
        chosen.append(distances.argmax())
    return np.array(chosen)


def _shorten(distances: np.ndarray, points: Points, newest: np.integer) -> None:
    """Update the squared distances from the chosen points, after one more was chosen."""
    np.minimum(distances, nearest(points, points.columns[None, :, newest])[1], out=distances)


@kernel
def _add_trial_errors(
    points: Points,
    start: int,
    centers: np.ndarray,
    distances: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    table, tile = scratch[: len(centers)], scratch[len(centers) :]
    for first in range(0, len(distances), TILE):
        copy_tile(points.columns, start + first, tile)
        tile_distances(tile, centers, table, 0)
        for trial in range(len(totals)):
            errors = lanes.splat(distances.dtype.type(0))
            for at in range(0, TILE, WIDTH):
                distance = lanes.load(table, trial * TILE + at)
                distance = lanes.minimum(distance, lanes.load(distances, first + at))
                errors += distance * lanes.load(points.weights, start + first + at)
            so_far = lanes.load(totals, trial * WIDTH)
            lanes.store(totals, trial * WIDTH, so_far + lanes.convert(errors, np.float64))
