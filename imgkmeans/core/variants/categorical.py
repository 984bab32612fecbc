"""K-modes (Huang, 1998): numbers name categories, and points are as far apart as they disagree."""

from dataclasses import dataclass

import numpy as np

from imgkmeans.core.driver import Steps
from imgkmeans.core.lloyd import refill_empty
from imgkmeans.core.points import Points
from imgkmeans.core.rule import Cost, Rule
from imgkmeans.errors import OptionError
from imgkmeans.runtime import inline, lanes, map_tasks
from imgkmeans.runtime.lanes import Lanes

_MOST_CATEGORIES = 1000  # in a coordinate; more are measurements, which seldom agree exactly
_ROUNDING = 1e-3  # of the least gap between categories; closer values differ only by rounding


@dataclass(frozen=True, eq=False)
class MismatchRule(Rule):
    """A point goes to the centre from which it differs in the fewest coordinates."""

    margins: np.ndarray  # like the centres: how far a value may be from theirs and still agree

    name = "mismatch"
    euclidean = False

    def __post_init__(self) -> None:
        if self.margins.shape != self.centers.shape:
            raise ValueError("each centre needs its margins")

    def compiled(self, dtype: np.dtype) -> tuple[Cost, np.ndarray]:
        ends = self.centers - self.margins, self.centers + self.margins
        return _mismatches, np.array(ends, dtype, order="C")

    def distances(self, points: Points) -> np.ndarray:
        return self.costs(points)


class Modes(Steps):
    """Each step gives a centre the commonest category of its points, in every coordinate."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        self.points, self.centers = points, centers.astype(points.columns.dtype)
        self.columns = _categories(points)
        gaps = [np.diff(names).min() if len(names) > 1 else 0.0 for names, _ in self.columns]
        self.margins = np.resize(gaps, centers.shape) * _ROUNDING

    def step(self) -> float:
        points, before, k = self.points, self.centers, len(self.centers)
        labels, costs = self.rule().assign(points)

        def commonest(column: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            names, codes = column
            counts = points.masses(labels * len(names) + codes, k * len(names))
            return names[counts.reshape(k, -1).argmax(1)]

        self.centers = np.stack(map_tasks(commonest, self.columns), axis=1)
        empty = np.flatnonzero(points.masses(labels, k) == 0)
        self.centers[empty] = before[empty]
        refill_empty(self.centers, empty, points, costs)
        # Any change of category is a large move, so the tolerance must not end the run.
        return 0.0 if np.array_equal(self.centers, before) else np.inf

    def rule(self) -> MismatchRule:
        return MismatchRule(self.centers, self.margins)


def start(points: Points, k: int, random: np.random.Generator) -> np.ndarray:
    """Typical points that differ from each other (Cao, Liang and Bai, 2009)."""
    columns = _categories(points)
    typicality = sum(points.masses(codes, len(names))[codes] for names, codes in columns)
    chosen, gaps = np.empty(k, np.intp), np.full(points.size, len(columns))
    for turn in range(k):
        chosen[turn] = best = (typicality * gaps).argmax()
        gaps = np.minimum(gaps, sum(codes != codes[best] for _, codes in columns))
    return points.rows(chosen)


def _categories(points: Points) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each coordinate's distinct values, and every point's position among them."""

    def encode(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        names = np.unique(column)
        if len(names) > _MOST_CATEGORIES:
            raise OptionError(
                f"algorithm 'modes' is for categories, at most {_MOST_CATEGORIES:,} to a column or "
                f"band, and one here has {len(names):,} values; use 'medians' for measurements."
            )
        return names, np.searchsorted(names, column).astype(np.uint16)

    return map_tasks(encode, points.rows().T)


@inline
def _mismatches(
    columns: np.ndarray, start: int, dimensions: int, ends: np.ndarray, label: int
) -> Lanes:
    total = lanes.splat(columns.dtype.type(0))
    for axis in range(dimensions):
        values = lanes.load(columns, axis * columns.shape[1] + start)
        agrees = (values >= ends[0, label, axis]) & (values <= ends[1, label, axis])
        total = lanes.where(agrees, total, total + 1)
    return total
