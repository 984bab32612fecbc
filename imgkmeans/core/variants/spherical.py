"""Spherical k-means (Dhillon and Modha, 2001): points are alike if their directions are.

Shading scales a pixel and keeps its direction, so it makes no difference here.
"""

from dataclasses import dataclass

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.fitting import fastest_lloyd
from imgkmeans.core.points import Points, from_columns, from_rows
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.core.sampling import moments_of
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.methods import best_of_trials
from imgkmeans.errors import OptionError
from imgkmeans.runtime import inline, lanes
from imgkmeans.runtime.lanes import Lanes


@dataclass(frozen=True, eq=False)
class AngleRule(Rule):
    """A point goes to the centre at the least angle, and the origin to the first centre.

    The cost is the squared distance between unit vectors, ``2 - 2 cos``.
    """

    name = "angle"
    euclidean = False

    def compiled(self, dtype: np.dtype) -> tuple[Cost, np.ndarray]:
        return _cost, np.ascontiguousarray(_unit(self.centers), dtype)

    def distances(self, points: Points) -> np.ndarray:
        return 2 * np.arcsin(np.minimum(np.sqrt(self.costs(points)) / 2, 1))


class Spherical(Steps):
    """Lloyd steps among unit vectors. In the end, a centre is as long as its points on average."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        if points.dimensions == 1:
            raise OptionError(
                "algorithm 'spherical' compares directions, and one dimension, such as a grey "
                "level, has none; use colour or several bands, or another algorithm."
            )
        self.directions, self.lengths = _directions(points)
        self.lloyd = fastest_lloyd(self.directions, _unit(centers))
        self.centers = self.lloyd.centers.copy()
        # The driver's tolerance follows the points' variance, so moves must be in their units.
        before, after = (moments_of(each).variances.sum() for each in (points, self.directions))
        self.scale = before / after if after else 1.0

    def step(self) -> float:
        self.lloyd.step()
        self.lloyd.centers[:] = _unit(self.lloyd.centers)
        return self.scale * self.move_to(self.lloyd.centers)

    def rule(self) -> AngleRule:
        labels = nearest(self.directions, self.centers)[0]
        weights, k = self.directions.weights[: len(labels)], len(self.centers)
        masses, sums = (np.bincount(labels, each, k) for each in (weights, weights * self.lengths))
        # An empty cluster borrows its nearest neighbour's length, as rounding may give it points.
        donors, filled = np.arange(k), np.flatnonzero(masses)
        if len(filled) < k:
            donors = filled[nearest(from_rows(self.centers), self.centers[filled])[0]]
            donors[filled] = filled
        lengths = sums[donors] / masses[donors]
        return AngleRule((self.centers * lengths[:, None]).astype(self.centers.dtype))


def start(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Seed among the directions."""
    return best_of_trials(_directions(points)[0], k, random)


def _directions(points: Points) -> tuple[Points, np.ndarray]:
    """The unit vectors and the lengths of the points that are not the origin, if there are any."""
    columns = points.rows().T
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    if not lengths.any():
        return points, lengths
    kept = slice(points.size) if lengths.all() else np.flatnonzero(lengths)
    return from_columns(columns[:, kept] / lengths[kept], points.weights[kept]), lengths[kept]


def _unit(centers: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(centers.astype(float), axis=1, keepdims=True)
    return centers / np.where(lengths > 0, lengths, 1)


@inline
def _cost(columns: np.ndarray, start: int, dimensions: int, units: np.ndarray, label: int) -> Lanes:
    square = total = lanes.splat(columns.dtype.type(0))
    for axis in range(dimensions):
        values = lanes.load(columns, axis * columns.shape[1] + start)
        square += values * values
    scale = 1 / lanes.sqrt(square)
    for axis in range(dimensions):
        offset = lanes.load(columns, axis * columns.shape[1] + start) * scale - units[label, axis]
        total += offset * offset
    return lanes.where(square > 0, total, 0)
