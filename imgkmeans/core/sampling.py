"""Summaries of many points: their moments, coresets and weighted samples."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.dataset import Data, each_part
from imgkmeans.core.points import TILE, Points, from_columns
from imgkmeans.core.search.nearest import nearest
from imgkmeans.runtime import kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class Moments(NamedTuple):
    """The points' total weight, their mean, and the variance of each coordinate."""

    mass: float
    mean: np.ndarray
    variances: np.ndarray


def moments_of(data: Data) -> Moments:
    """The moments in float64. Sums are of offsets from one point, so a far origin is harmless."""
    first = 0 if data.weights is None else np.argmax(data.weights)
    origin = data.take(np.array([first])).rows()[0].astype(float)

    def measure(points: Points, place: slice) -> np.ndarray:
        sums = np.empty((3, len(origin)))
        _sum_moments(points, origin, sums)
        return sums

    masses, firsts, seconds = np.sum(each_part(data, measure), axis=0)
    shift = firsts / masses
    return Moments(masses[0], origin + shift, np.maximum(seconds / masses - shift**2, 0))


def coreset(data: Data, size: int, random: np.random.Generator) -> Points:
    """About `size` weighted points on which any centres cost about what they do on all.

    Half are drawn by weight and half by squared distance from the mean, so that small, distant
    groups are kept (Bachem, Lucic and Krause, 2018, arXiv 1702.08248).
    """
    if data.size <= size:
        return drop_weightless(data.part(slice(0, data.size)))[0]
    mass, mean, variances = moments_of(data)
    variance, key = variances.sum(), random.integers(1 << 62)

    def draw_from(points: Points, place: slice) -> tuple[np.ndarray, np.ndarray]:
        weights = points.weights[: points.size]
        remoteness = nearest(points, mean[None])[1] / variance if variance else 1.0
        chances = np.minimum((1 + remoteness) * weights * (size / 2 / mass), 1)
        uniform = np.random.default_rng([key, place.start]).random(points.size)
        kept = np.flatnonzero(uniform < chances)
        return points.columns[:, kept], (weights[kept] / chances[kept]).astype(weights.dtype)

    columns, weights = zip(*each_part(data, draw_from), strict=True)
    return from_columns(np.hstack(columns), np.concatenate(weights))


def drop_weightless(points: Points) -> tuple[Points, np.ndarray | None]:
    """The points that weigh anything, and their positions unless that is all of them."""
    if points.weights[: points.size].all():
        return points, None
    kept = np.flatnonzero(points.weights)
    return points.take(kept), kept


class WeightedSampler:
    """Draws positions, with replacement, in proportion to their masses."""

    def __init__(self, masses: np.ndarray) -> None:
        self.masses = masses
        self.running = np.empty(-(-len(masses) // TILE))  # the total mass up to each tile's end
        _accumulate(masses, self.running)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draw `count` positions, which are all 0 if nothing has mass."""
        drawn = np.empty(count, np.int64)
        _find(self.masses, self.running, random.random(count), drawn)
        return drawn


def sample(points: Points, size: int, random: np.random.Generator) -> tuple[Points, np.ndarray]:
    """At most `size` distinct points, drawn by weight and weighted anew, and their positions."""
    if points.size <= size:
        return points, np.arange(points.size)
    # Priority sampling (Duffield, Lund and Thorup, 2007): heavy points keep their own weights.
    weights = points.weights[: points.size]
    priorities = weights / (1 - random.random(points.size))
    ranked = np.argpartition(-priorities, size)
    kept = np.sort(ranked[:size])
    columns = points.columns.take(kept, axis=1)
    return from_columns(columns, np.maximum(weights[kept], priorities[ranked[size]])), kept


@kernel
def _sum_moments(points: Points, origin: np.ndarray, sums: np.ndarray) -> None:
    length = len(points.weights)
    for axis in range(len(origin)):
        masses = firsts = seconds = lanes.splat(0.0)
        for at in range(0, length, WIDTH):
            weights = lanes.convert(lanes.load(points.weights, at), np.float64)
            values = lanes.convert(lanes.load(points.columns, axis * length + at), np.float64)
            offsets = values - origin[axis]
            masses += weights
            firsts += weights * offsets
            seconds += weights * offsets * offsets
        sums[0, axis], sums[1, axis] = lanes.total(masses), lanes.total(firsts)
        sums[2, axis] = lanes.total(seconds)


@kernel
def _accumulate(masses: np.ndarray, running: np.ndarray) -> None:
    total, whole = 0.0, len(masses) // TILE
    for tile in range(whole):
        sums = lanes.load(masses, tile * TILE)
        for at in range(WIDTH, TILE, WIDTH):
            sums += lanes.load(masses, tile * TILE + at)
        total += lanes.total(sums)
        running[tile] = total
    for position in range(whole * TILE, len(masses)):
        total += masses[position]
        running[whole] = total


@kernel
def _find(masses: np.ndarray, running: np.ndarray, uniform: np.ndarray, drawn: np.ndarray) -> None:
    """Turn uniform numbers into positions: bisect for the tile, then walk through it."""
    for draw in range(len(uniform)):
        goal = uniform[draw] * running[-1]
        low, high = 0, len(running) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if running[middle] <= goal else (low, middle)
        goal -= running[low - 1] if low else 0.0
        drawn[draw] = 0
        for position in range(low * TILE, min((low + 1) * TILE, len(masses))):
            if masses[position] > 0:
                drawn[draw] = position
                goal -= masses[position]
                if goal < 0:
                    break
