"""K-medoids by FasterPAM (Schubert and Rousseeuw, 2021, arXiv 2008.05171), on a sample if need be.

Points try out as medoids a tile at a time, so no matrix of all distances is ever held.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import TILE, Points, from_rows
from imgkmeans.core.sampling import sample
from imgkmeans.core.variants.metrics import Metric, MetricRule
from imgkmeans.errors import OptionError, check_integer
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

# A pass takes time in the square of the sample, and ends closer to the best on a larger one.
_SAMPLE, _SAMPLE_FOR_FUNCTIONS, _SAMPLE_PER_MEDOID = 4096, 256, 4
_MOST_MEDOIDS = 4096  # their distances from the sample then fill half a gigabyte
_LEAST_GAIN = 1e-9  # of the total distance; less may be rounding, and could cycle


class _Books(NamedTuple):
    """Each point's distance from each medoid, and its two nearest medoids with their distances."""

    table: np.ndarray
    owners: np.ndarray
    gaps: np.ndarray


class Medoids(Steps):
    """Each step offers every point the place of any medoid."""

    def __init__(
        self,
        points: Points,
        centers: np.ndarray,
        random: np.random.Generator,
        metric: Metric = "euclidean",
        sample_size: int | None = None,
    ) -> None:
        k, self.metric = len(centers), metric
        if k > _MOST_MEDOIDS:
            raise OptionError(
                f"algorithm 'medoids' finds at most {_MOST_MEDOIDS:,} clusters, not {k:,}; "
                "ask for fewer, or use another algorithm."
            )
        if sample_size is None:
            usual = _SAMPLE_FOR_FUNCTIONS if callable(metric) else _SAMPLE
            sample_size = max(usual, _SAMPLE_PER_MEDOID * k)
        few, self.positions = sample(points, check_integer("sample_size", sample_size, k), random)
        self.points, self.everyone = few, MetricRule(few.rows().copy(), metric)
        self.medoids = nearest(from_rows(centers, dtype=few.columns.dtype), few.rows())[0]
        self._publish()
        table = self.rule().distances(few).T.copy()
        self.books = _Books(table, np.empty((few.size, 2), np.uint32), np.empty((few.size, 2)))
        _rank_all(self.books)

    def step(self) -> float:
        points, rule, swaps = self.points, self.everyone, 0
        changes = lanes.aligned((len(self.medoids) + 1, WIDTH), float)
        for start in range(0, points.size, TILE):
            offers = rule.lengths(rule.block_costs(points, slice(start, start + TILE)))
            swaps += _swap_in(offers, start, points.weights, self.books, changes, self.medoids)
        self._publish()
        return np.inf if swaps else 0.0

    def rule(self) -> MetricRule:
        return MetricRule(self.centers, self.metric)

    def _publish(self) -> None:
        self.centers, self.chosen = self.points.rows(self.medoids), self.positions[self.medoids]


@kernel
def _swap_in(
    offers: np.ndarray,
    start: int,
    weights: np.ndarray,
    books: _Books,
    changes: np.ndarray,
    medoids: np.ndarray,
) -> int:
    """Make the best swap among each sixteen candidates, from ``offers (points, TILE)``."""
    swaps = 0
    for at in range(0, min(TILE, len(offers) - start), WIDTH):
        total = _price_swaps(offers, at, weights, books, changes)
        best, leaving, entering = -_LEAST_GAIN * total, -1, 0
        for medoid in range(len(medoids)):
            for lane in range(min(WIDTH, len(offers) - start - at)):
                if changes[medoid, lane] + changes[-1, lane] < best:
                    best = changes[medoid, lane] + changes[-1, lane]
                    leaving, entering = medoid, at + lane
        if leaving >= 0:
            swaps += 1
            medoids[leaving] = start + entering
            for point in range(len(offers)):
                books.table[point, leaving] = offers[point, entering]
                was_near = books.owners[point, 0] == leaving or books.owners[point, 1] == leaving
                if was_near or offers[point, entering] < books.gaps[point, 1]:
                    _rank(books, point)
    return swaps


@inline
def _price_swaps(
    offers: np.ndarray, at: int, weights: np.ndarray, books: _Books, changes: np.ndarray
) -> float:
    """What each medoid's leaving adds, and in the last row what a candidate's entering adds."""
    changes[:] = 0
    total, entering = 0.0, lanes.splat(0.0)
    for point in range(len(offers)):
        offer = lanes.convert(lanes.load(offers, point * TILE + at), np.float64)
        first, second, weight = books.gaps[point, 0], books.gaps[point, 1], weights[point]
        total += weight * first
        with_own = lanes.minimum(offer, first)
        entering += (with_own - first) * weight
        place = books.owners[point, 0] * WIDTH
        leaving = (lanes.minimum(offer, second) - with_own) * weight
        lanes.store(changes, place, lanes.load(changes, place) + leaving)
    lanes.store(changes, changes.size - WIDTH, entering)
    return total


@kernel
def _rank_all(books: _Books) -> None:
    for point in range(len(books.table)):
        _rank(books, point)


@kernel
def _rank(books: _Books, point: int) -> None:
    first = second = np.inf
    owner = runner_up = 0
    for medoid, gap in enumerate(books.table[point]):
        if gap < first:
            first, second, owner, runner_up = gap, first, medoid, owner
        elif gap < second:
            second, runner_up = gap, medoid
    books.gaps[point, 0], books.gaps[point, 1] = first, second
    books.owners[point, 0], books.owners[point, 1] = owner, runner_up
