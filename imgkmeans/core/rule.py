"""A fitted model: the rule by which a variant assigns any points to its clusters."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from imgkmeans.core.points import TILE, Points
from imgkmeans.core.registry import ALGORITHMS
from imgkmeans.core.search.distances import block_distances, least_costs, squared_distances
from imgkmeans.core.search.nearest import nearest
from imgkmeans.errors import InputError
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

Result = TypeVar("Result")
Cost = Callable[[np.ndarray, int, int, Any, int], Lanes]

_BLOCK_COSTS = 1 << 16  # costs computed together: more need fewer calls, fewer fit the cache


@dataclass(frozen=True, eq=False)
class Rule:
    """Each point goes to its nearest centre. Other variants subclass this with their own costs.

    Every array among the fields has one entry per cluster, and any further axes are dimensions.
    """

    centers: np.ndarray

    name: ClassVar[str] = "nearest"  # in stored models; each subclass has its own
    euclidean: ClassVar[bool] = True  # False if a subclass has its own cost in `compiled`
    soft: ClassVar[bool] = False

    @property
    def block_size(self) -> int:
        """How many points, in whole tiles, have costs that fit the cache together."""
        return lanes.padded(_BLOCK_COSTS // (len(self.centers) + 4) + 1, TILE)

    def compiled(self, dtype: np.dtype) -> tuple[Cost, Any]:
        """The cost for kernels, and its parameters for points of a dtype.

        ``cost(columns, start, dimensions, parameters, label)`` gives sixteen points' costs.
        `segment` labels pixels by this cost, and not through `assign` or `block_costs`.
        """
        return squared_distances, np.ascontiguousarray(self.centers.T, dtype)

    def assign(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cheapest cluster (int32), and its cost there."""
        if self.euclidean:
            return nearest(points, self.centers)
        length = len(points.weights)
        labels, least = np.empty(length, np.int32), np.empty(length, points.columns.dtype)
        self.each_block(
            points, lambda at: least_costs(self.block_costs(points, at), labels[at], least[at])
        )
        return labels[: points.size], least[: points.size]

    def costs(self, points: Points) -> np.ndarray:
        """Each point's cost in each cluster, ``(k, n)``: never negative."""
        return self._table(points, self.block_costs)

    def distances(self, points: Points) -> np.ndarray:
        """From each point to each centre, ``(k, n)``, as the variant measures distance."""
        return np.sqrt(self._table(points, partial(block_distances, centers=self.centers)))

    def memberships(self, points: Points) -> np.ndarray:
        """How far each point belongs to each cluster, ``(k, n)``. Only `soft` rules have them."""
        return self._table(points, self.block_memberships)

    def objective(self, points: Points) -> float:
        """What the variant makes small."""
        return points.total(self.assign(points)[1])

    def block_costs(self, points: Points, block: slice) -> np.ndarray:
        """`costs` for a block of whole tiles."""
        if self.euclidean:
            return block_distances(points, block, self.centers)
        dtype = points.columns.dtype
        costs = lanes.aligned((len(self.centers), block.stop - block.start), dtype)
        _costs(points.columns, block.start, *self.compiled(dtype), costs)
        return costs

    def block_memberships(self, points: Points, block: slice) -> np.ndarray:
        """`memberships` for a block of whole tiles."""
        raise NotImplementedError

    def each_block(self, points: Points, function: Callable[[slice], Result]) -> list[Result]:
        """Call a function on each block of the points, in parallel."""
        return map_blocks(function, len(points.weights), self.block_size)

    def reordered(self, order: np.ndarray) -> Self:
        """The rule with only the clusters that `order` lists, in that order."""
        return replace(self, **{name: array[order] for name, array in self._arrays().items()})

    def to_json(self) -> dict[str, Any]:
        """The rule as plain data."""
        arrays = {name: array.tolist() for name, array in self._arrays().items()}
        return {"rule": self.name} | {f.name: getattr(self, f.name) for f in fields(self)} | arrays

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Rule":
        """Undo `to_json`."""
        try:
            values = {
                field: np.array(value, float) if isinstance(value, list) else value
                for field, value in data.items()
                if field != "rule"
            }
            rule = _rule_named(data["rule"])(**values)
            rule._check()
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The stored clusters are damaged ({error}); fit again.") from error
        return rule

    def _check(self) -> None:
        """Raise a ValueError unless the fields' shapes agree, since kernels do not check them."""
        k, dimensions = self.centers.shape
        for name, array in self._arrays().items():
            fitting = array.shape == (k, *[dimensions] * (array.ndim - 1))
            if not (fitting and array.size and np.isfinite(array).all()):
                raise ValueError(f"{name} are not finite numbers of the right shape")

    def _arrays(self) -> dict[str, np.ndarray]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def _table(self, points: Points, compute: Callable[[Points, slice], np.ndarray]) -> np.ndarray:
        table = np.empty((len(self.centers), points.size), points.columns.dtype)

        def fill(block: slice) -> None:
            table[:, block] = compute(points, block)[:, : points.size - block.start]

        self.each_block(points, fill)
        return table


class Clusters(NamedTuple):
    """Centres, and each point's cluster and its cost there."""

    centers: np.ndarray
    labels: np.ndarray
    costs: np.ndarray
    masses: np.ndarray  # the weight of each cluster
    error: float  # the mean cost

    @classmethod
    def of(cls, points: Points, rule: Rule) -> "Clusters":
        """Assign the points by a rule."""
        labels, costs = rule.assign(points)
        masses = points.masses(labels, len(rule.centers))
        return cls(rule.centers, labels, costs, masses, points.total(costs) / sum(masses.tolist()))


def _rule_named(name: str) -> type[Rule]:
    """Import variants until one has defined the rule, so that rules need no table of their own."""
    if name == Rule.name:
        return Rule
    for algorithm in ALGORITHMS.values():
        algorithm.load()
        rules = Rule.__subclasses__()
        for rule in rules:
            if rule.name == name:
                return rule
            rules += rule.__subclasses__()
    raise ValueError(f"there is no rule {name!r}")


@kernel
def _costs(columns: np.ndarray, start: int, cost: Cost, parameters: Any, costs: np.ndarray) -> None:
    for at in range(0, costs.shape[1], WIDTH):
        for label in range(len(costs)):
            values = cost(columns, start + at, len(columns), parameters, label)
            lanes.store(costs, label * costs.shape[1] + at, values)
