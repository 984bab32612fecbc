"""Squared distances from points to every centre, and the least entries of such tables."""

import numpy as np

from imgkmeans.core.points import TILE, Points
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

GROUP = 4  # centres that share each load of a point; with more, the sums leave the registers


@inline
def squared_distances(
    columns: np.ndarray, start: int, dimensions: int, centers: np.ndarray, label: int
) -> Lanes:
    """From sixteen points to one centre. It sums differences, which a far origin cannot spoil."""
    offset = lanes.load(columns, start) - centers[0, label]
    total = offset * offset
    for axis in range(1, dimensions):
        offset = lanes.load(columns, axis * columns.shape[1] + start) - centers[axis, label]
        total += offset * offset
    return total


def grouped(centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Centres ``(k, dimensions)``, padded with the last to whole groups for `tile_distances`."""
    rows = np.empty((lanes.padded(len(centers), GROUP), centers.shape[1]), dtype)
    rows[: len(centers)], rows[len(centers) :] = centers, centers[-1]
    return rows


def block_distances(points: Points, block: slice, centers: np.ndarray) -> np.ndarray:
    """Squared distances from a block of whole tiles to each centre, as ``(k, block size)``."""
    rows = grouped(centers, points.columns.dtype)
    distances = lanes.aligned((len(rows), block.stop - block.start), rows.dtype)
    tile = lanes.aligned((rows.shape[1], TILE), rows.dtype)
    _block_distances(points.columns, block.start, rows, tile, distances)
    return distances[: len(centers)]


@inline
def copy_tile(columns: np.ndarray, start: int, tile: np.ndarray) -> None:
    """Bring a tile's coordinates together: long columns would crowd each other out of the cache."""
    for axis in range(len(columns)):
        for at in range(0, TILE, WIDTH):
            values = lanes.load(columns, axis * columns.shape[1] + start + at)
            lanes.store(tile, axis * TILE + at, values)


@kernel
def tile_distances(
    tile: np.ndarray, centers: np.ndarray, distances: np.ndarray, offset: int
) -> None:
    """Write a tile's squared distances from each centre into that centre's row, at an offset.

    It is blocked like a matrix product, but sums differences, which stay exact far from the origin.
    """
    stride, zero = distances.shape[1], lanes.splat(tile.dtype.type(0))
    for at in range(0, TILE, 2 * WIDTH):
        for label in range(0, len(centers), GROUP):
            group = centers[label : label + GROUP]
            first = second = zero, zero, zero, zero
            for axis in range(centers.shape[1]):
                place = axis * TILE + at
                first = _add_squares(first, lanes.load(tile, place), group, axis)
                second = _add_squares(second, lanes.load(tile, place + WIDTH), group, axis)
            for member in range(GROUP):
                place = (label + member) * stride + offset + at
                lanes.store(distances, place, first[member])
                lanes.store(distances, place + WIDTH, second[member])


@inline
def _add_squares(sums: Lanes, values: Lanes, group: np.ndarray, axis: int) -> Lanes:
    return (
        sums[0] + _square(values - group[0, axis]),
        sums[1] + _square(values - group[1, axis]),
        sums[2] + _square(values - group[2, axis]),
        sums[3] + _square(values - group[3, axis]),
    )


@inline
def _square(values: Lanes) -> Lanes:
    return values * values


@kernel
def _block_distances(
    columns: np.ndarray,
    start: int,
    centers: np.ndarray,
    tile: np.ndarray,
    distances: np.ndarray,
) -> None:
    for at in range(0, distances.shape[1], TILE):
        copy_tile(columns, start + at, tile)
        tile_distances(tile, centers, distances, at)


@kernel
def least_costs(costs: np.ndarray, labels: np.ndarray, least: np.ndarray) -> None:
    """Find the first least entry in each column of ``costs (k, whole tiles)``."""
    for at in range(0, costs.shape[1], WIDTH):
        owners, first, _ = two_least(costs, at)
        lanes.store(labels, at, owners)
        lanes.store(least, at, first)


@inline
def two_least(costs: np.ndarray, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """For sixteen columns of costs: the row of the least, that cost, and the second least."""
    owners, first = lanes.splat(np.int32(0)), lanes.load(costs, at)
    second = lanes.splat(costs.dtype.type(np.inf))
    for label in range(1, len(costs)):
        cost = lanes.load(costs, label * costs.shape[1] + at)
        second = lanes.minimum(lanes.maximum(cost, first), second)
        owners = lanes.where(cost < first, label, owners)
        first = lanes.minimum(cost, first)
    return owners, first, second
