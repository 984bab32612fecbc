"""Variants that move one point at a time, and both means with it."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import filled
from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import Points
from imgkmeans.core.routes import settle
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

_LEAST_GAIN = 1e-9  # of a point's cost; less may be rounding, and could cycle
_ROUNDING = 1e-12  # of the points' range: how far a mean may have drifted by many moves
_LEAST_LEFT = 1e-9  # of a cluster's weight: a point that would leave less behind is its last
_CLOSE = 1.2  # points this near to moving get quick passes; more makes those fewer and longer
_QUICK_PASSES = 50
_CALL_WORK = 1 << 27  # point-centre coordinates between chances for Ctrl-C


class _Books(NamedTuple):
    rows: np.ndarray  # the points as float64 offsets from an origin among them
    weights: np.ndarray
    labels: np.ndarray
    close: np.ndarray
    means: np.ndarray  # (dimensions, padded k)
    masses: np.ndarray
    noise: float  # a cost that rounding alone can give a point that sits on its mean


class MacQueen(Steps):
    """MacQueen (1967): a point goes to the nearest mean. Each step is a pass over the points."""

    foresees = False

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.centers = filled(points, centers)
        self.origin = self.centers.mean(0, dtype=float)
        k, dimensions = centers.shape
        means = np.full((dimensions, lanes.padded(k)), np.inf)
        means[:, :k] = (self.centers - self.origin).T
        rows = np.subtract(points.rows(), self.origin, order="C")
        self.books = _Books(
            rows,
            points.weights[: points.size].astype(float),
            nearest(points, self.centers)[0],
            np.zeros(points.size, bool),
            means,
            np.ones(lanes.padded(k)),
            (_ROUNDING * np.ptp(rows)) ** 2,
        )
        self._average()

    def step(self) -> float:
        self._visit(np.arange(len(self.books.rows)))
        return self._average()

    def _visit(self, order: np.ndarray) -> int:
        run = _CALL_WORK // self.books.means.size // 4 + 1
        starts = range(0, len(order), run)
        return sum(_visit(self.books, order[at : at + run], self.foresees) for at in starts)

    def _average(self) -> float:
        """Work out the means afresh, without the rounding errors that moves leave."""
        books, k = self.books, len(self.centers)
        sums = np.zeros((k, len(books.means) + 1))
        _add_up(books, sums)
        books.masses[:k] = masses = sums[:, -1]
        np.divide(sums[:, :-1].T, masses, out=books.means[:, :k], where=masses > 0)
        return self.move_to(books.means[:, :k].T + self.origin)


class HartiganWong(MacQueen):
    """Hartigan and Wong (1979): a point goes where the total error, after the move, is least.

    That can help where Lloyd steps are stuck, so it starts there. It ends only when no move helps.
    """

    foresees = True

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        super().__init__(points, settle(points, centers))

    def step(self) -> float:
        if not self._visit(np.arange(len(self.books.rows))):
            return 0.0
        close = np.flatnonzero(self.books.close)
        for _ in range(_QUICK_PASSES):
            if not self._visit(close):
                break
        self._average()
        return np.inf


@kernel
def _visit(books: _Books, order: np.ndarray, foresees: bool) -> int:
    """Offer each point a move; count those made."""
    moves, stride = 0, len(books.masses)
    for point in order:
        row, own, weight = books.rows[point], books.labels[point], books.weights[point]
        left = books.masses[own] - weight
        if left <= _LEAST_LEFT * weight:
            continue
        staying = 0.0
        for axis in range(len(row)):
            staying += (row[axis] - books.means[axis, own]) ** 2
        staying *= books.masses[own] / left if foresees else 1.0
        least, owners = lanes.splat(np.inf), lanes.numbers()
        for at in range(0, stride, WIDTH):
            costs = lanes.splat(0.0)
            for axis in range(len(row)):
                offsets = lanes.load(books.means, axis * stride + at) - row[axis]
                costs += offsets * offsets
            if foresees:
                masses = lanes.load(books.masses, at)
                costs *= masses / (masses + weight)
            better = (costs < least) & (lanes.numbers() != own - at)
            owners = lanes.where(better, lanes.numbers() + at, owners)
            least = lanes.where(better, costs, least)
        moving = lanes.smallest(least)
        books.close[point] = moving < _CLOSE * staying
        if moving < staying * (1 - _LEAST_GAIN) - books.noise:
            books.labels[point] = lanes.smallest(lanes.where(least > moving, stride, owners))
            _join(books, own, row, -weight)
            _join(books, books.labels[point], row, weight)
            moves += 1
    return moves


@inline
def _join(books: _Books, label: int, row: np.ndarray, weight: float) -> None:
    books.masses[label] += weight
    share = weight / books.masses[label]
    for axis in range(len(row)):
        books.means[axis, label] += share * (row[axis] - books.means[axis, label])


@kernel
def _add_up(books: _Books, sums: np.ndarray) -> None:
    for point, label in enumerate(books.labels):
        for axis in range(books.rows.shape[1]):
            sums[label, axis] += books.weights[point] * books.rows[point, axis]
        sums[label, -1] += books.weights[point]
