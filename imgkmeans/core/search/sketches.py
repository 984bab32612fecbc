"""Short stand-ins for wide points, whose distances are lower bounds of the points' own.

A sketch is the code of a point's coordinates along the first principal axes, and then the length
of what they leave out. The bound holds for any axes that lengthen nothing, so they may be rough.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.search.codes import RUN, Codes, dot_product, encode, products
from imgkmeans.runtime import kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_SAMPLE = 1024  # points that the axes are found from: more are slower, and rule out little more
_POWER_STEPS = 2
_NEGLIGIBLE = 1e-20  # of a row's squared length; if less is left, it is only rounding
_BLOCK = 8 * RUN

_WIDTHS = 32, 64, 96, 128  # the numbers of coordinates that a sketch may have
_TRIAL_POINTS = 128  # on which widths are compared
_LEAST_PROJECTED = 1 << 20  # points times centres; with fewer, finding the axes does not pay
_FEWEST_PROJECTED = 48  # centres; with fewer, projecting a point costs more than searching them
# A width's cost is estimated in multiplications for each point and centre. Projecting the points is
# spread over the times that a fit recomputes each bound, which is roughly `_PASSES`. A centre that
# the sketches cannot rule out costs about `_MEASURING` products of whole codes.
_PASSES, _MEASURING = 4, 3


class Projection(NamedTuple):
    """The principal axes, as codes."""

    panels: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, origin: np.ndarray, width: int) -> "Projection":
        """Find principal axes by subspace iteration (Halko, Martinsson and Tropp, 2011)."""
        offsets = some_rows(rows, _SAMPLE) - origin
        sample = (offsets / (np.abs(offsets).max() or 1)).astype(np.float32)
        by_point, by_coordinate = Codes.of(sample), Codes.of(sample.T)
        axes = _orthonormal(sample[:: len(sample) // width][:width])
        for _ in range(_POWER_STEPS):
            scores = axes.dot(by_point).astype(np.float32)
            axes = _orthonormal(Codes.of(scores).dot(by_coordinate))
        stretch = np.abs(axes.dot(axes)).sum(1).max()  # at least the greatest eigenvalue
        return cls(axes.panels(), axes.scales / np.sqrt(np.maximum(stretch, 1)))

    def first(self, width: int) -> "Projection":
        """The projection to sketches of a smaller width, in whole pairs of lanes."""
        return Projection(self.panels[: width // WIDTH], self.scales[:width])

    def sketch(self, codes: Codes) -> Codes:
        """The sketches of some codes."""
        size, width, dtype = len(codes.pairs), len(self.scales), codes.scales.dtype
        sketches, tiny = Codes.blank(size, width, dtype), np.finfo(dtype).tiny
        run = np.arange(RUN, dtype=np.uint64)

        def sketch_block(block: slice) -> None:
            scratch = lanes.aligned((len(self.panels), RUN, WIDTH), np.int32), np.empty(width)
            _sketch(codes.part(block), self, tiny, run, *scratch, sketches.part(block))

        map_blocks(sketch_block, size, _BLOCK)
        return sketches


def best_projection(rows: np.ndarray, centers: np.ndarray, origin: np.ndarray) -> Projection | None:
    """The projection that makes a trial search cheapest, or None if whole codes are cheaper."""
    k, dimensions = centers.shape
    widths = [width for width in _WIDTHS if 2 * width <= dimensions]
    if not widths or k < _FEWEST_PROJECTED or len(rows) * k < _LEAST_PROJECTED:
        return None
    widest = Projection.fit(rows, origin, widths[-1])
    trial = [Codes.of(each, origin) for each in (some_rows(rows, _TRIAL_POINTS), centers)]
    least = _squared_distances(*trial).min(1, keepdims=True)
    costs = {dimensions: float(dimensions)}
    for width in widths:
        left = np.mean(_squared_distances(*map(widest.first(width).sketch, trial)) <= least)
        costs[width] = width * (1 + dimensions / (_PASSES * k)) + _MEASURING * dimensions * left
    best = min(costs, key=costs.__getitem__)
    return None if best == dimensions else widest.first(best)


def some_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """At most so many rows, evenly spaced."""
    return rows[:: -(-len(rows) // count)].copy()


def _squared_distances(codes: Codes, others: Codes) -> np.ndarray:
    return codes.squares[:, None] + others.squares - 2 * codes.dot(others)


def _orthonormal(rows: np.ndarray) -> Codes:
    axes = rows.astype(float)
    _gram_schmidt(axes)
    return Codes.of(axes.astype(np.float32))


@kernel
def _gram_schmidt(rows: np.ndarray) -> None:
    """Make rows of whole lanes orthonormal. One that adds nothing to those before becomes zero."""
    for count, row in enumerate(rows):
        before = dot_product(row, row)
        for axis in rows[:count]:
            share = dot_product(row, axis)
            for at in range(0, len(row), WIDTH):
                lanes.store(row, at, lanes.load(row, at) - lanes.load(axis, at) * share)
        left = dot_product(row, row)
        scale = 1 / np.sqrt(left) if left > before * _NEGLIGIBLE else 0.0
        for at in range(len(row)):
            row[at] *= scale


@kernel
def _sketch(
    codes: Codes,
    projection: Projection,
    tiny: np.floating,
    run: np.ndarray,
    sums: np.ndarray,
    sketch: np.ndarray,
    sketches: Codes,
) -> None:
    for first in range(0, len(codes.pairs), RUN):
        count = min(RUN, len(codes.pairs) - first)
        for group, panel in enumerate(projection.panels):
            products(codes.pairs[first:], run[:count], panel, sums[group])
        for place in range(count):
            for group in range(len(sums)):
                scores = lanes.convert(lanes.load(sums[group, place], 0), np.float64)
                scores *= lanes.load(projection.scales, group * WIDTH) * codes.scales[first + place]
                lanes.store(sketch, group * WIDTH, scores)
            sketch[-1] = 0  # the last axis gives way to the length of the rest
            sketch[-1] = np.sqrt(max(codes.squares[first + place] - dot_product(sketch, sketch), 0))
            encode(sketch, tiny, sketches, first + place)
