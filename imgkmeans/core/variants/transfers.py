"""Variants that move one point at a time, and both means with it."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.fitting import converge
from imgkmeans.core.lloyd import without_empty_clusters
from imgkmeans.core.points import Points
from imgkmeans.core.search.nearest import nearest
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

_LEAST_GAIN = 1e-9  # of a point's cost; less may be rounding, and could cycle
_ROUNDING = 1e-12  # of the points' range: how far a mean may have drifted by many moves
_LEAST_LEFT = 1e-9  # of a cluster's weight: a point that would leave less behind is its last
_CLOSE = 1.2  # a point is close to moving if that costs under this many times its staying
_QUICK_PASSES = 50  # over the close points alone, between two passes over all
_CALL_WORK = 1 << 27  # points x centres x dimensions in a kernel call, which defers Ctrl-C


class _State(NamedTuple):
    rows: np.ndarray  # the points as float64 offsets from an origin among them
    weights: np.ndarray
    labels: np.ndarray
    close: np.ndarray  # whether each point came close to moving
    means: np.ndarray  # (dimensions, padded k)
    masses: np.ndarray
    noise: float  # a cost that rounding alone can give a point that sits on its mean


class MacQueen(Steps):
    """MacQueen (1967): a point goes to the nearest mean. Each step is a pass over the points."""

    exact_gain = False  # whether a move's gain allows for the shift of both means

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.centers = without_empty_clusters(points, centers)
        self.origin = self.centers.mean(0, dtype=float)
        k, dimensions = centers.shape
        means = np.full((dimensions, lanes.padded(k)), np.inf)
        means[:, :k] = (self.centers - self.origin).T
        rows = np.subtract(points.rows(), self.origin, order="C")
        self.state = _State(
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
        self._visit(np.arange(len(self.state.rows)))
        return self._average()

    def _visit(self, order: np.ndarray) -> int:
        run = _CALL_WORK // self.state.means.size // 4 + 1
        starts = range(0, len(order), run)
        return sum(_visit(self.state, order[at : at + run], self.exact_gain) for at in starts)

    def _average(self) -> float:
        """Work out the means afresh, without the rounding errors that moves leave."""
        state, k = self.state, len(self.centers)
        sums = np.zeros((k, len(state.means) + 1))
        _add_up(state, sums)
        state.masses[:k] = masses = sums[:, -1]
        np.divide(sums[:, :-1].T, masses, out=state.means[:, :k], where=masses > 0)
        return self.move_to(state.means[:, :k].T + self.origin)


class HartiganWong(MacQueen):
    """Hartigan and Wong (1979): a point goes where the total error, after the move, is least.

    That can help where Lloyd steps are stuck, so it starts there. It ends only when no move helps.
    """

    exact_gain = True

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        super().__init__(points, converge(points, centers))

    def step(self) -> float:
        if not self._visit(np.arange(len(self.state.rows))):
            return 0.0
        close = np.flatnonzero(self.state.close)
        for _ in range(_QUICK_PASSES):
            if not self._visit(close):
                break
        self._average()
        return np.inf


@kernel
def _visit(state: _State, order: np.ndarray, exact_gain: bool) -> int:
    """Move each of some points if that gains; count the moves."""
    moves, stride = 0, len(state.masses)
    for point in order:
        row, own, weight = state.rows[point], state.labels[point], state.weights[point]
        left = state.masses[own] - weight
        if left <= _LEAST_LEFT * weight:
            continue
        staying = 0.0
        for axis in range(len(row)):
            staying += (row[axis] - state.means[axis, own]) ** 2
        staying *= state.masses[own] / left if exact_gain else 1.0
        least, owners = lanes.splat(np.inf), lanes.numbers()
        for at in range(0, stride, WIDTH):
            costs = lanes.splat(0.0)
            for axis in range(len(row)):
                offsets = lanes.load(state.means, axis * stride + at) - row[axis]
                costs += offsets * offsets
            if exact_gain:
                masses = lanes.load(state.masses, at)
                costs *= masses / (masses + weight)
            better = (costs < least) & (lanes.numbers() != own - at)
            owners = lanes.where(better, lanes.numbers() + at, owners)
            least = lanes.where(better, costs, least)
        moving = lanes.smallest(least)
        state.close[point] = moving < _CLOSE * staying
        if moving < staying * (1 - _LEAST_GAIN) - state.noise:
            state.labels[point] = lanes.smallest(lanes.where(least > moving, stride, owners))
            _add_point(state, own, row, -weight)
            _add_point(state, state.labels[point], row, weight)
            moves += 1
    return moves


@inline
def _add_point(state: _State, label: int, row: np.ndarray, weight: float) -> None:
    state.masses[label] += weight
    share = weight / state.masses[label]
    for axis in range(len(row)):
        state.means[axis, label] += share * (row[axis] - state.means[axis, label])


@kernel
def _add_up(state: _State, sums: np.ndarray) -> None:
    for point, label in enumerate(state.labels):
        for axis in range(state.rows.shape[1]):
            sums[label, axis] += state.weights[point] * state.rows[point, axis]
        sums[label, -1] += state.weights[point]
