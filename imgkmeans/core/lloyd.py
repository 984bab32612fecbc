"""Lloyd's algorithm (1982): give each point to its nearest centre, move each centre to its mean."""

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.nearest import Search, block_size, nearest, search_tile
from imgkmeans.core.points import TILE, Points
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# A cluster that has lost all but this much of its weight is summed afresh, before the rounding
# errors of what left can show in what stayed.
_DRAINED = 1e-6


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
        if not _any_drained(self.sums, self.peaks, self.pinned):
            return self._move()
        self._forget()
        self.reassign()
        return self._refill() + self._move()

    def _forget(self) -> None:
        k, dimensions = self.centers.shape
        self.labels = np.full(len(self.points.weights), -1, np.int32)
        self.origins = self.centers.astype(np.float64)
        self.sums = np.zeros((k, dimensions + 1))  # the last column is the weight
        self.peaks = np.zeros(k)

    def reassign(self) -> None:
        """Bring the labels and the sums up to date with the centres."""
        points, dimensions = self.points, self.points.dimensions
        search = Search.among(self.centers, self.centers.dtype)

        def reassign_block(block: slice) -> np.ndarray:
            changes = np.zeros(self.sums.shape)
            found = np.empty(TILE, np.int32), np.empty(TILE, self.centers.dtype)
            books = self.labels, self.origins, changes
            _reassign(points, block.start, block.stop, dimensions, search.copy(), *found, *books)
            return changes

        k = len(self.centers)
        block = max(block_size(points, k), lanes.padded(16 * k, TILE))  # outweighs its own sums
        for changes in map_blocks(reassign_block, len(self.labels), block):
            self.sums += changes

    def _move(self) -> float:
        return _move(self.sums, self.origins, self.pinned, self.relaxation, self.centers)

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


def farthest(distances: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points at the greatest distances above 0, never two copies of one."""
    distinct, firsts = np.unique(distances, return_index=True)
    return firsts[distinct > 0][::-1][:count]


@inline
def transfer(
    points: Points,
    point: int,
    dimensions: int,
    label: int,
    sign: float,
    origins: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a point to a cluster's sums, or with a sign of -1 take it out."""
    weight = sign * points.weights[point]
    for axis in range(dimensions):
        sums[label, axis] += weight * (points.columns[axis, point] - origins[label, axis])
    sums[label, dimensions] += weight


@kernel
def _reassign(
    points: Points,
    start: int,
    stop: int,
    dimensions: int,
    search: Search,
    found: np.ndarray,
    distances: np.ndarray,
    labels: np.ndarray,
    origins: np.ndarray,
    changes: np.ndarray,
) -> None:
    for tile in range(start, stop, TILE):
        search_tile(points.columns, tile, dimensions, search, found, distances)
        moved = 0
        for at in range(0, TILE, WIDTH):
            moved |= lanes.bits(lanes.load(found, at) != lanes.load(labels, tile + at)) << at
        while moved:
            lane = lanes.lowest_bit(moved)
            moved &= moved - 1
            point = np.uint64(tile + lane)
            if labels[point] >= 0:
                transfer(
                    points, point, dimensions, np.uint32(labels[point]), -1.0, origins, changes
                )
            transfer(points, point, dimensions, np.uint32(found[lane]), 1.0, origins, changes)
            labels[point] = found[lane]


@kernel
def _any_drained(sums: np.ndarray, peaks: np.ndarray, pinned: int) -> bool:
    for label in range(pinned, len(sums)):
        peaks[label] = max(peaks[label], sums[label, -1])
        if sums[label, -1] <= _DRAINED * peaks[label]:
            return True
    return False


@kernel
def _move(
    sums: np.ndarray, origins: np.ndarray, pinned: int, relaxation: float, centers: np.ndarray
) -> float:
    moved = 0.0
    for label in range(pinned, len(centers)):
        if sums[label, -1] > 0:
            for axis in range(centers.shape[1]):
                before = np.float64(centers[label, axis])
                mean = origins[label, axis] + sums[label, axis] / sums[label, -1]
                centers[label, axis] = mean + (relaxation - 1) * (mean - before)
                moved += (centers[label, axis] - before) ** 2
    return moved
