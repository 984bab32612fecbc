"""Lloyd's algorithm (1982): give each point to its nearest centre, move each centre to its mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps, iterate
from imgkmeans.core.points import TILE, Index, Points
from imgkmeans.core.search.nearest import block_size, nearest, searcher
from imgkmeans.errors import OptionError
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# A cluster that has lost all but this much of its weight is summed afresh, before the rounding
# errors of what left can show in what stayed.
_DRAINED = 1e-6
_LONGEST_BLOCK = 1 << 33  # point-centre coordinates between chances for Ctrl-C
_MOST_BOUNDS = 1 << 30
ROUNDINGS = 16  # the margin for rounding, in steps of the floats, besides one per coordinate


class Accumulator(NamedTuple):
    """Where one block of points adds up the effect of those that change cluster."""

    found: np.ndarray  # room for a tile's new labels
    labels: np.ndarray  # of all the points; -1 before the first step
    origins: np.ndarray  # that each cluster's sums are offsets from
    changes: np.ndarray  # to the sums


class Lloyd(Steps):
    """Lloyd steps that update the sums only for points that change cluster.

    Sums are float64 offsets from where each centre started, so neither the number of points nor
    their distance from the origin costs accuracy. The first `pinned` centres stay where they are.
    A `relaxation` between 1 and 2 overshoots each mean, which converges in fewer steps.
    """

    def __init__(
        self, points: Points, centers: np.ndarray, pinned: int = 0, relaxation: float = 1.0
    ) -> None:
        self.points, self.pinned, self.relaxation = points, pinned, relaxation
        self.centers = np.array(centers, points.columns.dtype, order="C")
        self._reset()

    def step(self) -> float:
        self.reassign()
        if (moved := self._move(unless_drained=True)) >= 0:
            return moved
        self._reset()
        self.reassign()
        return self._refill() + self._move()

    def run(
        self, steps: int, tolerance: float = 0.0, progress: Progress | None = None
    ) -> np.ndarray:
        """The centres after at most some steps. The last ends on the means, not past them."""
        converged = iterate(self, steps - 1, tolerance, progress).converged
        if not converged or (tolerance and self.relaxation != 1):
            self.relaxation = 1.0
            self.step()
        return self.centers

    def _reset(self) -> None:
        k, dimensions = self.centers.shape
        self.labels = np.full(len(self.points.weights), -1, np.int32)
        self.origins = self.centers.astype(np.float64)
        self.sums = np.zeros((k, dimensions + 1))  # the last column is the weight
        self.max_weights = np.zeros(k)  # the most that each has weighed

    def reassign(self) -> None:
        """Bring the labels and the sums up to date with the centres."""
        points, dimensions = self.points, self.points.dimensions
        find, search = searcher(points, self.centers)

        def reassign_block(block: slice, totals: Accumulator) -> None:
            distances = np.empty(TILE, self.centers.dtype)
            _reassign(
                points, block.start, block.stop, dimensions, find, search.copy(), distances, totals
            )

        self._in_blocks(reassign_block)

    def _in_blocks(self, work: Callable[[slice, Accumulator], None], block: int = 0) -> None:
        """Give each block of points its own accumulator, and add up their changes in order."""

        def changes_in(block: slice) -> np.ndarray:
            found, changes = np.empty(TILE, np.int32), np.zeros(self.sums.shape)
            work(block, Accumulator(found, self.labels, self.origins, changes))
            return changes

        for changes in map_blocks(changes_in, len(self.labels), block or self._block_size()):
            self.sums += changes

    def _block_size(self) -> int:
        k = len(self.centers)
        # A block must be long enough to be worth its own copy of the sums.
        shortest = min(16 * k, _LONGEST_BLOCK // self.centers.size)
        return max(block_size(self.points, k), lanes.padded(shortest, TILE))

    def _move(self, unless_drained: bool = False) -> float:
        state = self.sums, self.max_weights, self.origins
        return _move(*state, self.pinned, self.relaxation, unless_drained, self.centers)

    def _refill(self) -> float:
        """Refill the empty clusters; return an infinite move if there was one."""
        empty = self.pinned + np.flatnonzero(self.sums[self.pinned :, -1] == 0)
        if len(empty) == 0:
            return 0.0
        return np.inf if refill_empty(self.centers, empty, self.points, self._errors()) else 0.0

    def _errors(self) -> np.ndarray:
        return nearest(self.points, self.centers)[1]


def refill_empty(centers: np.ndarray, empty: np.ndarray, points: Points, costs: np.ndarray) -> bool:
    """Move the centres of empty clusters onto the costliest points; return whether any moved.

    Points of equal cost count as one, so that no two centres land on copies of a point.
    """
    if len(empty) == 0:
        return False
    distinct, positions = np.unique(costs * (points.weights[: points.size] > 0), return_index=True)
    outliers = positions[distinct > 0][::-1][: len(empty)]
    centers[empty[: len(outliers)]] = points.rows(outliers)
    return len(outliers) > 0


def without_empty_clusters(points: Points, centers: np.ndarray) -> np.ndarray:
    """The centres, after as many Lloyd steps as it takes for each to have points: often none."""
    steps = Lloyd(points, centers)
    for _ in range(len(centers)):
        centers = steps.centers.copy()
        if steps.step() < np.inf:
            break
    return centers


def rounding(centers: np.ndarray) -> np.floating:
    """The share by which a distance from such centres may be off."""
    return np.finfo(centers.dtype).eps * (ROUNDINGS + centers.shape[1])


def check_room(count: int) -> None:
    """Refuse to keep more bounds than memory is likely to hold."""
    if count > _MOST_BOUNDS:
        raise OptionError(
            f"This algorithm would keep {count:,} bounds for so many points and clusters; "
            "use 'auto', which gives the same result."
        )


@inline
def move_point(
    row: np.ndarray,
    weights: np.ndarray,
    point: Index,
    dimensions: int,
    label: Index,
    totals: Accumulator,
) -> None:
    """Move a point, whose coordinates are the row, from its cluster to another."""
    weight = np.float64(weights[point])
    if totals.labels[point] >= 0:
        _add(row, -weight, dimensions, np.uint32(totals.labels[point]), totals)
    _add(row, weight, dimensions, label, totals)
    totals.labels[point] = label


@inline
def move_tile(points: Points, start: int, dimensions: int, totals: Accumulator) -> None:
    """Move those of a tile's points whose labels differ from the ones found."""
    moved = 0
    for at in range(0, TILE, WIDTH):
        found, labels = lanes.load(totals.found, at), lanes.load(totals.labels, start + at)
        moved |= lanes.bits(found != labels) << at
    while moved:
        lane = lanes.lowest_bit(moved)
        moved &= moved - 1
        point, label = np.uint64(start + lane), np.uint32(totals.found[lane])
        move_point(points.columns[:, point], points.weights, point, dimensions, label, totals)


@inline
def _add(
    row: np.ndarray, weight: float, dimensions: int, label: Index, totals: Accumulator
) -> None:
    sums, origin = totals.changes[label], totals.origins[label]
    for axis in range(dimensions):
        sums[axis] += weight * (row[axis] - origin[axis])
    sums[dimensions] += weight


@kernel
def _reassign(
    points: Points,
    start: int,
    stop: int,
    dimensions: int,
    find: Callable[..., None],
    search: Any,
    distances: np.ndarray,
    totals: Accumulator,
) -> None:
    for tile in range(start, stop, TILE):
        find(points.columns, tile, dimensions, search, totals.found, distances)
        move_tile(points, tile, dimensions, totals)


@kernel
def _move(
    sums: np.ndarray,
    max_weights: np.ndarray,
    origins: np.ndarray,
    pinned: int,
    relaxation: float,
    unless_drained: bool,
    centers: np.ndarray,
) -> float:
    """Move the centres and return how far, squared; or return -1 for a drained cluster."""
    for label in range(pinned, len(sums)):
        max_weights[label] = max(max_weights[label], sums[label, -1])
        if unless_drained and sums[label, -1] <= _DRAINED * max_weights[label]:
            return -1.0
    moved = 0.0
    for label in range(pinned, len(centers)):
        if sums[label, -1] > 0:
            for axis in range(centers.shape[1]):
                before = np.float64(centers[label, axis])
                mean = origins[label, axis] + sums[label, axis] / sums[label, -1]
                centers[label, axis] = mean + (relaxation - 1) * (mean - before)
                moved += (centers[label, axis] - before) ** 2
    return moved
