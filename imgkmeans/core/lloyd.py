"""Lloyd's algorithm (1982): give each point to its nearest centre, move each centre to its mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps, iterate
from imgkmeans.core.points import TILE, Index, Points
from imgkmeans.core.search.kdtree import MOST_LISTED
from imgkmeans.core.search.nearest import block_size, nearest, searcher, set_centers
from imgkmeans.errors import OptionError
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# A cluster is drained when it is down to this share of the most that it has weighed. All sums are
# then made afresh, since the rounding errors left by the departed points would distort its mean.
_DRAINED = 1e-6
# The most points x centres x dimensions in one kernel call, since Ctrl-C waits for it to end.
_LONGEST_BLOCK = 1 << 33
_MOST_BOUNDS = 1 << 30  # no algorithm may keep more distance bounds than this, or 4 to 8 GB
_ROUNDINGS = 16  # the error allowed for in a distance, in epsilons, plus one for each coordinate


class Accumulator(NamedTuple):
    """Where one block of points adds up the effect of those that change cluster."""

    found: np.ndarray  # room for a tile's new labels
    labels: np.ndarray  # of all the points; -1 before the first step
    origins: np.ndarray  # the point from which each cluster's sums are measured
    changes: np.ndarray  # what the block adds to the sums


class _Motion(NamedTuple):
    """The centres, and what decides where they move."""

    centers: np.ndarray
    max_weights: np.ndarray
    pinned: int
    relaxation: float


class Lloyd(Steps):
    """Lloyd steps that update the sums only for points that change cluster.

    Sums are float64 offsets from where each centre started, so neither the number of points nor
    their distance from the origin costs accuracy. The first `pinned` centres stay where they are.
    A `relaxation` between 1 and 2 overshoots each mean, which converges in fewer steps.
    """

    iterations = 0  # the steps taken so far

    def __init__(
        self, points: Points, centers: np.ndarray, pinned: int = 0, relaxation: float = 1.0
    ) -> None:
        self.points, self.pinned, self.relaxation = points, pinned, float(relaxation)
        self.centers = np.array(centers, points.columns.dtype, order="C")
        self._reset()

    def step(self) -> float:
        self.iterations += 1
        self.reassign()
        if (moved := _move(self.sums, self.origins, self._motion(), True)) >= 0:
            return moved
        self._reset()
        self.reassign()
        return self._refill() + _move(self.sums, self.origins, self._motion(), False)

    def run(
        self, steps: int, tolerance: float = 0.0, progress: Progress | None = None
    ) -> np.ndarray:
        """The centres after at most `steps` steps. The last step is never relaxed."""
        if self._runs_in_kernel(steps):
            totals = Accumulator(np.empty(TILE, np.int32), self.labels, self.origins, self.sums)
            taken = self._reassigner(steps, float(tolerance))(slice(0, len(self.labels)), totals)
            self.iterations += abs(taken)
            if taken > 0:
                return self.centers
            steps -= abs(taken)
        _, converged = iterate(self, steps - 1, tolerance, progress)
        if not converged or (tolerance and self.relaxation != 1):
            self.relaxation = 1.0
            self.step()
        return self.centers

    def _runs_in_kernel(self, steps: int) -> bool:
        """Whether one call can take all steps. Subclasses, threads and trees need Python."""
        size = len(self.labels)
        is_short = size <= self._block_size() and size * self.centers.size * steps <= _LONGEST_BLOCK
        return is_short and type(self) is Lloyd and len(self.centers) <= MOST_LISTED

    def _reset(self) -> None:
        k, dimensions = self.centers.shape
        self.labels = np.empty(len(self.points.weights), np.int32)
        self.labels.fill(-1)
        self.origins = self.last_centers = self.centers.astype(np.float64)
        self.sums = np.zeros((k, dimensions + 1))  # the last column is the weight
        self.max_weights = np.zeros(k)  # the most that each has weighed

    def reassign(self) -> None:
        """Bring the labels and the sums up to date with the centres."""
        self._in_blocks(self._reassigner(), len(self.labels), self._block_size())

    def _reassigner(self, steps: int = 0, tolerance: float = 0.0) -> Callable[..., int]:
        """A call of `_reassign` for any block and its accumulator."""
        points, motion = self.points, self._motion()
        find, new_search = searcher(self.centers)

        def reassign_block(block: slice, totals: Accumulator) -> int:
            search = points.dimensions, find, new_search(), np.empty(TILE, self.centers.dtype)
            return _reassign(
                points, block.start, block.stop, *search, totals, motion, steps, tolerance
            )

        return reassign_block

    def _in_blocks(
        self, work: Callable[[slice, Accumulator], object], size: int, block: int
    ) -> None:
        """Give each block of work its own accumulator, and add up their changes in order."""

        def changes_in(block: slice) -> np.ndarray:
            found, changes = np.empty(TILE, np.int32), np.zeros(self.sums.shape)
            work(block, Accumulator(found, self.labels, self.origins, changes))
            return changes

        for changes in map_blocks(changes_in, size, block):
            self.sums += changes

    def _block_size(self) -> int:
        k = len(self.centers)
        # A block must be long enough to be worth its own copy of the sums.
        shortest = min(16 * k, _LONGEST_BLOCK // self.centers.size)
        return max(block_size(self.points, k), lanes.padded(shortest, TILE))

    def _moves(self) -> np.ndarray:
        """How far each centre has moved since the last call, with zeros up to whole lanes."""
        moves = np.zeros(lanes.padded(len(self.centers)))
        moves[: len(self.centers)] = np.linalg.norm(self.centers - self.last_centers, axis=1)
        self.last_centers = self.centers.astype(np.float64)
        return moves

    def _motion(self) -> _Motion:
        return _Motion(self.centers, self.max_weights, self.pinned, self.relaxation)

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
    """The relative error that rounding may cause in a distance from these centres."""
    return np.finfo(centers.dtype).eps * (_ROUNDINGS + centers.shape[1])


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
    motion: _Motion,
    steps: int,
    tolerance: float,
) -> int:
    """Reassign a block of points. If that is all of them, also take up to `steps` of `Lloyd.run`.

    Returns the number of steps taken, negated if a drained cluster stopped the run early.
    """
    centers, max_weights, pinned, relaxation = motion
    taken = 0
    while True:
        set_centers(search, centers)
        for tile in range(start, stop, TILE):
            find(points.columns, tile, search, totals.found, distances)
            move_tile(points, tile, dimensions, totals)
        motion = _Motion(centers, max_weights, pinned, relaxation if taken < steps - 1 else 1.0)
        moved = _move(totals.changes, totals.origins, motion, True) if steps > 0 else -1.0
        if moved < 0:
            return -taken
        taken += 1
        if moved <= tolerance:  # a relaxed run needs one more step, to end on the means
            steps = min(steps, taken + (tolerance > 0 and relaxation != 1))
        if taken == steps:
            return taken


@kernel
def _move(sums: np.ndarray, origins: np.ndarray, motion: _Motion, unless_drained: bool) -> float:
    """Move the centres and return how far, squared; or return -1 for a drained cluster."""
    centers, max_weights, pinned, relaxation = motion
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
