"""Each point's exact nearest centre; ties go to the lowest label.

Points are searched a tile at a time. Centres that lose to one other centre everywhere in the
tile's bounding box are dropped first (the test of Kanungo et al., 2002), so the search is fastest
when neighbouring points are alike, as neighbouring pixels are. It keeps no state between steps.
Thousands of centres are searched in a `Tree` instead.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from imgkmeans.core.points import TILE, Points, unrolled
from imgkmeans.core.search.distances import (
    GROUP,
    copy_tile,
    least_costs,
    squared_distances,
    tile_distances,
)
from imgkmeans.core.search.kdtree import Tree, search_others, search_tree
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

_FEWEST_PRUNED = 21  # centres; fewer are quicker to try than to rule out
MOST_PRUNED_DIMENSIONS = 12  # in more, a box rules out almost nothing
_ROUNDING_MARGIN = 1e-5  # keeps every centre that rounding could make the winner
_BLOCK_WORK = 1 << 22  # points x centres x dimensions in the shortest block worth a call
_LONG_BLOCK = 8  # times that, at most: longer blocks need fewer calls, but keep fewer threads busy
_BOXES = 4096  # tiles that one thread measures at a time


class CenterSearch(NamedTuple):
    """Centres as padded columns, and one thread's scratch space for searching them."""

    centers: np.ndarray
    size: int
    dimensions: int  # see `unrolled`
    scratch: np.ndarray
    shortlist: np.ndarray
    tree: Tree | None

    @classmethod
    def among(cls, centers: np.ndarray, dtype: np.dtype) -> Self:
        """Prepare to search centres ``(k, dimensions)`` for points of a dtype."""
        size, dimensions = centers.shape
        search = cls.blank(size, dimensions, dtype, Tree.of(centers, dtype))
        search.centers[:, :size], search.centers[:, size:] = centers.T, centers.T[:, :1]
        return search

    @classmethod
    def blank(cls, size: int, dimensions: int, dtype: np.dtype, tree: Tree | None) -> Self:
        """A search whose centres a kernel has yet to fill in, by `set_centers`."""
        padded = lanes.padded(size)
        centers = np.empty((dimensions, padded), dtype)
        scratch = np.empty(padded + dimensions, dtype)
        listed = np.arange(padded, dtype=np.uint32)
        return cls(centers, size, unrolled(dimensions), scratch, listed, tree and tree.copy())

    def copy(self) -> Self:
        """The same search for another thread."""
        own = self.scratch.copy(), self.shortlist.copy(), self.tree and self.tree.copy()
        return type(self)(self.centers, self.size, self.dimensions, *own)


class _WideSearch(NamedTuple):
    """Centres as rows, for points with too many dimensions to prune, and one thread's scratch."""

    centers: np.ndarray
    scratch: np.ndarray

    @classmethod
    def blank(cls, size: int, dimensions: int, dtype: np.dtype) -> "_WideSearch":
        centers = np.empty((lanes.padded(size, GROUP), dimensions), dtype)
        return cls(centers, lanes.aligned((sum(centers.shape), TILE), dtype))


def searcher(centers: np.ndarray) -> tuple[Callable[..., None], Callable[[], Any]]:
    """The kernel like `search_tile` that suits some centres, and what makes its blank searches."""
    size, dimensions, dtype = *centers.shape, centers.dtype
    if dimensions > MOST_PRUNED_DIMENSIONS:
        return _search_wide_tile, partial(_WideSearch.blank, size, dimensions, dtype)
    return search_tile, partial(
        CenterSearch.blank, size, dimensions, dtype, Tree.of(centers, dtype)
    )


@inline
def set_centers(search: Any, centers: np.ndarray) -> None:
    """Copy centres into a search of either kind, and pad them with the first."""
    size, dimensions = centers.shape
    rows = search.centers.T if hasattr(search, "shortlist") else search.centers
    for label in range(len(rows)):
        for axis in range(dimensions):
            rows[label, axis] = centers[label if label < size else 0, axis]


def block_size(points: Points, k: int) -> int:
    """How many points make a worthwhile task for a thread."""
    least = max(_BLOCK_WORK // (len(points.columns) * (min(k, 64) + 8)), 256)
    return lanes.padded(min(max(least, len(points.weights) // 4), _LONG_BLOCK * least), TILE)


def nearest(points: Points, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre (int32) and squared distance from it."""
    columns, length = points.columns, len(points.weights)
    centers = np.array(centers, columns.dtype, order="C")
    labels, distances = np.empty(length, np.int32), np.empty(length, columns.dtype)
    find, new_search = searcher(centers)

    def search_block(block: slice) -> None:
        found = labels[block], distances[block]
        _nearest(columns, block.start, centers, find, new_search(), *found)

    map_blocks(search_block, length, block_size(points, len(centers)))
    return labels[: points.size], distances[: points.size]


def nearest_other(
    points: Points, centers: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Like `nearest`, among all centres but each point's own."""
    columns, length = points.columns, len(points.weights)
    labels, distances = np.zeros(length, np.int32), np.empty(length, columns.dtype)
    labels[: points.size], search = own, CenterSearch.among(centers, columns.dtype)

    def search_block(block: slice) -> None:
        if search.tree:
            search_others(columns, block.start, search.tree.copy(), labels[block], distances[block])
        else:
            _try_others(columns, block.start, search, labels[block], distances[block])

    map_blocks(search_block, length, block_size(points, len(centers)))
    return labels[: points.size], distances[: points.size]


def inertia(points: Points, centers: np.ndarray) -> float:
    """The weighted sum of the squared distances from points to their nearest centres."""
    return points.total(nearest(points, centers)[1])


@kernel
def search_tile(
    columns: np.ndarray, start: int, search: CenterSearch, labels: np.ndarray, distances: np.ndarray
) -> None:
    """Fill the first `TILE` labels and squared distances for the points from `start` on."""
    if _search_tree(columns, start, search.tree, labels, distances):
        return
    candidates, dimensions = search.size, search.dimensions
    if candidates >= _FEWEST_PRUNED and dimensions <= MOST_PRUNED_DIMENSIONS:
        for axis in range(dimensions):
            low, high = tile_range(columns, start, axis)
            set_box_side(search, axis, low, high)
        candidates = shortlist(dimensions, search)
    search_listed(columns, start, dimensions, search, candidates, labels, distances)


@inline
def _search_tree(
    columns: np.ndarray, start: int, tree: Tree | None, labels: np.ndarray, distances: np.ndarray
) -> bool:
    """Search the tree, if any. Numba drops a branch on None only if it tests an argument."""
    if tree is not None:
        search_tree(columns, start, tree, labels, distances)
    return tree is not None


@inline
def search_listed(
    columns: np.ndarray,
    start: int,
    dimensions: int,
    search: CenterSearch,
    candidates: int,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Like `search_tile`, among the first few centres of the shortlist."""
    for at in range(0, TILE, WIDTH):  # more at once would not fit AVX2's registers
        best = lanes.splat(columns.dtype.type(np.inf)), lanes.splat(np.uint32(0))
        for candidate in range(candidates):
            label = search.shortlist[candidate]
            squares = squared_distances(columns, start + at, dimensions, search.centers, label)
            best = _better(best, squares, label)
        lanes.store(distances, at, best[0])
        lanes.store(labels, at, best[1])


@kernel
def _try_others(
    columns: np.ndarray, start: int, search: CenterSearch, labels: np.ndarray, distances: np.ndarray
) -> None:
    centers = search.centers
    for at in range(0, len(labels), WIDTH):
        own = lanes.load(labels, at)
        best = lanes.splat(columns.dtype.type(np.inf)), lanes.splat(np.uint32(0))
        for label in range(search.size):
            squares = squared_distances(columns, start + at, search.dimensions, centers, label)
            best = _better(best, lanes.where(own == label, np.inf, squares), label)
        lanes.store(distances, at, best[0])
        lanes.store(labels, at, best[1])


@inline
def _better(best: tuple[Lanes, Lanes], distances: Lanes, label: int) -> tuple[Lanes, Lanes]:
    """The least distances and their labels, after one more centre."""
    least, owners = best
    later = lanes.maximum(owners, label)  # labels ascend, and this is quicker than a masked copy
    return lanes.minimum(distances, least), lanes.where(distances < least, later, owners)


@inline
def tile_range(columns: np.ndarray, start: int, axis: int) -> tuple[float, float]:
    """The least and the greatest of a tile's values along an axis."""
    row = axis * columns.shape[1] + start
    lows = highs = lanes.load(columns, row)
    for at in range(WIDTH, TILE, WIDTH):
        values = lanes.load(columns, row + at)
        lows, highs = lanes.minimum(values, lows), lanes.maximum(values, highs)
    return lanes.smallest(lows), lanes.largest(highs)


def tile_boxes(points: Points) -> np.ndarray:
    """The tiles' lows and highs, ``(2, dimensions, tiles)``; the last tile fills up whole lanes."""
    columns = points.columns
    boxes = np.empty((2, len(columns), lanes.padded(columns.shape[1] // TILE)), columns.dtype)
    map_blocks(lambda at: _measure_tiles(columns, at.start, at.stop, boxes), boxes.shape[2], _BOXES)
    return boxes


@kernel
def _measure_tiles(columns: np.ndarray, first: int, last: int, boxes: np.ndarray) -> None:
    for axis in range(len(columns)):
        for tile in range(first, last):
            start = min(tile * TILE, columns.shape[1] - TILE)
            boxes[0, axis, tile], boxes[1, axis, tile] = tile_range(columns, start, axis)


@inline
def set_box_side(search: CenterSearch, axis: int, low: float, high: float) -> None:
    """Give `shortlist` a box's extent along one axis. Call it for each axis in order."""
    # The scratch space holds each centre's squared distance from the box's middle, then the sides.
    centers, scratch = search.centers, search.scratch
    stride, zero = centers.shape[1], lanes.splat(centers.dtype.type(0))
    middle = low + (high - low) * np.float32(0.5)
    scratch[stride + axis] = 2 * max(high - middle, middle - low)
    for at in range(0, search.size, WIDTH):
        offset = lanes.load(centers, axis * stride + at) - middle
        so_far = lanes.load(scratch, at) if axis else zero
        lanes.store(scratch, at, so_far + offset * offset)


@inline
def shortlist(dimensions: int, search: CenterSearch) -> int:
    """List the centres that could be nearest somewhere in the box, and count them.

    The anchor is the centre nearest to the middle. Those that lose to it in every corner are out.
    """
    centers, scratch = search.centers, search.scratch
    stride, zero = centers.shape[1], lanes.splat(centers.dtype.type(0))
    least, owners = zero + np.inf, lanes.numbers()
    for at in range(0, search.size, WIDTH):
        gap = lanes.load(scratch, at)
        owners = lanes.where(gap < least, lanes.numbers() + at, owners)
        least = lanes.minimum(gap, least)
    anchor_gap = lanes.smallest(least)
    anchor = np.uint32(lanes.smallest(lanes.where(least > anchor_gap, stride, owners)))

    allowance = zero + anchor_gap
    for axis in range(dimensions):
        allowance += np.float32(_ROUNDING_MARGIN) * scratch[stride + axis] * scratch[stride + axis]
    count = np.uint64(0)
    for at in range(0, search.size, WIDTH):
        reach = allowance
        for axis in range(dimensions):
            offset = lanes.load(centers, axis * stride + at) - centers[axis, anchor]
            reach += lanes.absolute(offset) * scratch[stride + axis]
        possible = lanes.load(scratch, at) <= reach * (1 + _ROUNDING_MARGIN)
        remaining = lanes.bits(possible & (lanes.numbers() < search.size - at))
        while remaining:
            search.shortlist[count] = at + lanes.lowest_bit(remaining)
            count += np.uint64(1)
            remaining &= remaining - 1
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _search_wide_tile(
    columns: np.ndarray, start: int, search: _WideSearch, labels: np.ndarray, distances: np.ndarray
) -> None:
    tile, table = search.scratch[: len(columns)], search.scratch[len(columns) :]
    copy_tile(columns, start, tile)
    tile_distances(tile, search.centers, table, 0)
    least_costs(table, labels, distances)


@kernel
def _nearest(
    columns: np.ndarray,
    start: int,
    centers: np.ndarray,
    find: Callable[..., None],
    search: Any,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    set_centers(search, centers)
    for at in range(0, len(labels), TILE):
        find(columns, start + at, search, labels[at:], distances[at:])
