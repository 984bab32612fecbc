"""Ways to choose the first centres. Each returns k of them, with repeats if points coincide."""

import math

import numpy as np

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import TILE, Points, from_rows
from imgkmeans.core.sampling import WeightedSampler, coreset, sample
from imgkmeans.core.search.nearest import (
    block_size,
    copy_tile,
    grouped,
    inertia,
    squared_distances,
    tile_distances,
)
from imgkmeans.core.seeding.breathing import drop_least_useful
from imgkmeans.core.seeding.splitting import split
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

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


def best_of_trials(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Splitting suits continuous data and k-means++ separate clumps: try both on a sample.

    Each places too many centres and then drops the least useful, which is worth several restarts.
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
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): the best of a few draws by error."""
    seeds, trials = _Seeds(points, random), 2 + int(np.log(k))
    while len(seeds.chosen) < k:
        candidates = WeightedSampler(seeds.errors).draw(trials, random)
        seeds.add(candidates[seeds.errors_with(candidates).argmin()])
    return points.rows(np.array(seeds.chosen))


def maximin(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Farthest-first traversal (Gonzalez, 1985), from a random point."""
    seeds = _Seeds(points, random)
    while len(seeds.chosen) < k:
        seeds.add(seeds.distances[: points.size].argmax())
    return points.rows(np.array(seeds.chosen))


class _Seeds:
    """The points chosen so far, and each point's squared distance from them, plain and weighted."""

    def __init__(self, points: Points, random: np.random.Generator) -> None:
        self.points, self.block = points, block_size(points, 1)
        self.distances, self.errors = (
            np.full_like(points.weights, np.inf),
            np.empty_like(points.weights),
        )
        self.chosen: list[int] = []
        self.add(WeightedSampler(points.weights).draw(1, random)[0])

    def add(self, point: np.integer) -> None:
        self.chosen.append(int(point))
        center = self.points.columns[:, point, None].copy()
        map_blocks(
            lambda at: _update_distances(
                self.points, at.start, center, self.distances[at], self.errors[at]
            ),
            len(self.distances),
            self.block,
        )

    def errors_with(self, candidates: np.ndarray) -> np.ndarray:
        """The total error that would be left by adding each of some points."""
        centers = grouped(self.points.rows(candidates), self.distances.dtype)

        def try_block(block: slice) -> np.ndarray:
            scratch = lanes.aligned((sum(centers.shape), TILE), centers.dtype)
            totals = np.zeros((len(candidates), WIDTH))
            _add_trial_errors(
                self.points, block.start, centers, self.distances[block], scratch, totals
            )
            return totals

        return np.sum(map_blocks(try_block, len(self.distances), self.block), axis=(0, 2))


@kernel
def _update_distances(
    points: Points, start: int, center: np.ndarray, distances: np.ndarray, errors: np.ndarray
) -> None:
    for at in range(0, len(distances), WIDTH):
        distance = squared_distances(points.columns, start + at, len(center), center, 0)
        distance = lanes.minimum(distance, lanes.load(distances, at))
        lanes.store(distances, at, distance)
        lanes.store(errors, at, distance * lanes.load(points.weights, start + at))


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
