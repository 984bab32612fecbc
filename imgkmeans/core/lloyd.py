"""Lloyd's algorithm (1982): give each point to its nearest centre, move each centre to its mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps, iterate
from imgkmeans.core.nearest import block_size, nearest, searcher
from imgkmeans.core.points import TILE, Index, Points
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# A cluster that has lost all but this much of its weight is summed afresh, before the rounding
# errors of what left can show in what stayed.
_DRAINED = 1e-6
_LONGEST_BLOCK = 1 << 33  # point-centre coordinates between chances for Ctrl-C


class Ledger(NamedTuple):
    """Where a block of points records which of them change cluster."""

    found: np.ndarray  # room for a tile's new labels
    labels: np.ndarray  # of all the points; -1 before the first step
    origins: np.ndarray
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
        self._forget()

    def step(self) -> float:
        self.reassign()
        if (moved := self._move(unless_drained=True)) >= 0:
            return moved
        self._forget()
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

    def _forget(self) -> None:
        k, dimensions = self.centers.shape
        self.labels = np.full(len(self.points.weights), -1, np.int32)
        self.origins = self.centers.astype(np.float64)
        self.sums = np.zeros((k, dimensions + 1))  # the last column is the weight
        self.peaks = np.zeros(k)

    def reassign(self) -> None:
        """Bring the labels and the sums up to date with the centres."""
        points, dimensions = self.points, self.points.dimensions
        find, search = searcher(points, self.centers)

        def reassign_block(block: slice, ledger: Ledger) -> None:
            distances = np.empty(TILE, self.centers.dtype)
            _reassign(
                points, block.start, block.stop, dimensions, find, search.copy(), distances, ledger
            )

        self._in_blocks(reassign_block)

    def _in_blocks(self, work: Callable[[slice, Ledger], None], block: int = 0) -> None:
        """Give each block of points a ledger of its own, and add up their changes in order."""

        def changes_in(block: slice) -> np.ndarray:
            found, changes = np.empty(TILE, np.int32), np.zeros(self.sums.shape)
            work(block, Ledger(found, self.labels, self.origins, changes))
            return changes

        k = len(self.centers)
        outweighing_sums = min(16 * k, _LONGEST_BLOCK // self.centers.size)
        block = block or max(block_size(self.points, k), lanes.padded(outweighing_sums, TILE))
        for changes in map_blocks(changes_in, len(self.labels), block):
            self.sums += changes

    def _move(self, unless_drained: bool = False) -> float:
        books = self.sums, self.peaks, self.origins
        return _move(*books, self.pinned, self.relaxation, unless_drained, self.centers)

    def _refill(self) -> float:
        """Give each empty cluster one of the points that lie farthest from their centres."""
        empty = self.pinned + np.flatnonzero(self.sums[self.pinned :, -1] == 0)
        if len(empty) == 0:
            return 0.0
        points = self.points
        distances = nearest(points, self.centers)[1] * (points.weights[: points.size] > 0)
        outliers = farthest(distances, len(empty))
        self.centers[empty[: len(outliers)]] = points.rows(outliers)
        return np.inf if len(outliers) else 0.0


def filled(points: Points, centers: np.ndarray) -> np.ndarray:
    """The centres as they are if each has points, or else after the Lloyd steps that mend that."""
    steps = Lloyd(points, centers)
    for _ in range(len(centers)):
        centers = steps.centers.copy()
        if steps.step() < np.inf:
            break
    return centers


def farthest(distances: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points at the greatest distances above 0, never two copies of one."""
    distinct, firsts = np.unique(distances, return_index=True)
    return firsts[distinct > 0][::-1][:count]


@inline
def enter(
    row: np.ndarray,
    weights: np.ndarray,
    point: Index,
    dimensions: int,
    label: Index,
    ledger: Ledger,
) -> None:
    """Move a point, whose coordinates are the row, from its cluster to another."""
    weight = np.float64(weights[point])
    if ledger.labels[point] >= 0:
        _add(row, -weight, dimensions, np.uint32(ledger.labels[point]), ledger)
    _add(row, weight, dimensions, label, ledger)
    ledger.labels[point] = label


@inline
def enter_tile(points: Points, start: int, dimensions: int, ledger: Ledger) -> None:
    """Move those of a tile's points whose labels differ from the ones found."""
    moved = 0
    for at in range(0, TILE, WIDTH):
        found, labels = lanes.load(ledger.found, at), lanes.load(ledger.labels, start + at)
        moved |= lanes.bits(found != labels) << at
    while moved:
        lane = lanes.lowest_bit(moved)
        moved &= moved - 1
        point, label = np.uint64(start + lane), np.uint32(ledger.found[lane])
        enter(points.columns[:, point], points.weights, point, dimensions, label, ledger)


@inline
def _add(row: np.ndarray, weight: float, dimensions: int, label: Index, ledger: Ledger) -> None:
    sums, origin = ledger.changes[label], ledger.origins[label]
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
    ledger: Ledger,
) -> None:
    for tile in range(start, stop, TILE):
        find(points.columns, tile, dimensions, search, ledger.found, distances)
        enter_tile(points, tile, dimensions, ledger)


@kernel
def _move(
    sums: np.ndarray,
    peaks: np.ndarray,
    origins: np.ndarray,
    pinned: int,
    relaxation: float,
    unless_drained: bool,
    centers: np.ndarray,
) -> float:
    """Move the centres and return how far, squared; or return -1 for a drained cluster."""
    for label in range(pinned, len(sums)):
        peaks[label] = max(peaks[label], sums[label, -1])
        if unless_drained and sums[label, -1] <= _DRAINED * peaks[label]:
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
