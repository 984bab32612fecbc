"""The filtering algorithm (Kanungo et al., 2002): candidates are ruled out down a k-d tree.

The tree's leaves are tiles. A tile that one centre owns, as it did before, costs nothing more.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.lloyd import Accumulator, Lloyd, move_tile
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.search.kdtree import FAN_OUT, kd_sorted
from imgkmeans.core.search.nearest import Search, search_listed, set_box_side, shortlist, tile_range
from imgkmeans.runtime import inline, kernel, map_blocks

_LEVELS = 5  # a block of work is a node of the top one: more spare calls, fewer share work better
_TOP_TILES = FAN_OUT ** (_LEVELS - 1)
_FAN_OUT_BITS = FAN_OUT.bit_length() - 1


class _Tree(NamedTuple):
    boxes: np.ndarray  # (nodes, 2, dimensions): lows and highs, level by level from the tiles up
    level_starts: np.ndarray  # each level's first node
    owners: np.ndarray  # the centre that has all of each tile, or -1


class _Candidates(NamedTuple):
    """The centres still possible at each level on the way down; the last level has them all."""

    centers: np.ndarray
    labels: np.ndarray
    counts: np.ndarray


class Filtering(Lloyd):
    """Lloyd steps over a sorted copy of the points."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        points = kd_sorted(points)
        tiles = np.empty((len(points.weights) // TILE, 2, points.dimensions), points.columns.dtype)
        map_blocks(lambda at: _measure(points.columns, at.start, tiles[at]), len(tiles), 4096)
        levels = [tiles]
        for _ in range(_LEVELS - 1):
            children, starts = levels[-1], np.arange(0, len(levels[-1]), FAN_OUT)
            lows = np.minimum.reduceat(children[:, 0], starts)
            levels.append(np.stack([lows, np.maximum.reduceat(children[:, 1], starts)], axis=1))
        level_starts = np.cumsum([0, *map(len, levels)])
        self.tree = _Tree(np.concatenate(levels), level_starts, np.empty(len(tiles), np.int32))
        super().__init__(points, centers)

    def _reset(self) -> None:
        super()._reset()
        self.tree.owners[:] = -1

    def reassign(self) -> None:
        points, search = self.points, Search.among(self.centers, self.centers.dtype)

        def filter_block(block: slice, totals: Accumulator) -> None:
            candidates = _Candidates(
                np.repeat(search.centers[None], _LEVELS + 1, axis=0),
                np.repeat(search.shortlist[None], _LEVELS + 1, axis=0),
                np.full(_LEVELS + 1, search.size),
            )
            tiles = block.start // TILE, block.stop // TILE
            gaps = np.empty(TILE, self.centers.dtype)
            _filter(
                points,
                *tiles,
                points.dimensions,
                self.tree,
                candidates,
                search.copy(),
                gaps,
                totals,
            )

        nodes = max(1, min(len(self.labels) // (4 * _TOP_TILES * TILE), 16))
        self._in_blocks(filter_block, nodes * _TOP_TILES * TILE)


@kernel
def _measure(columns: np.ndarray, first_tile: int, boxes: np.ndarray) -> None:
    for tile in range(len(boxes)):
        for axis in range(len(columns)):
            low, high = tile_range(columns, (first_tile + tile) * TILE, axis)
            boxes[tile, 0, axis], boxes[tile, 1, axis] = low, high


@kernel
def _filter(
    points: Points,
    first_tile: int,
    last_tile: int,
    dimensions: int,
    tree: _Tree,
    candidates: _Candidates,
    search: Search,
    distances: np.ndarray,
    totals: Accumulator,
) -> None:
    for tile in range(first_tile, last_tile):
        for level in range(_LEVELS - 1, -1, -1):
            shift = level * _FAN_OUT_BITS
            if tile >> shift << shift == tile:
                box = tree.boxes[tree.level_starts[level] + (tile >> shift)]
                _narrow(box, dimensions, level, candidates, search)
        count, labels = candidates.counts[0], candidates.labels[0]
        owner = np.int32(labels[0] if count == 1 else -1)
        if owner < 0 or owner != tree.owners[tile]:
            listed = Search(search.centers, count, search.scratch, labels, None)
            search_listed(
                points.columns, tile * TILE, dimensions, listed, count, totals.found, distances
            )
            move_tile(points, tile * TILE, dimensions, totals)
        tree.owners[tile] = owner


@inline
def _narrow(
    box: np.ndarray, dimensions: int, level: int, candidates: _Candidates, search: Search
) -> None:
    """Keep, of the level above's candidates, those that could win somewhere in a box."""
    centers, labels, counts = candidates
    if counts[level + 1] == 1:
        labels[level, 0], counts[level] = labels[level + 1, 0], 1
        return
    above = Search(centers[level + 1], counts[level + 1], search.scratch, search.shortlist, None)
    for axis in range(dimensions):
        set_box_side(above, axis, box[0, axis], box[1, axis])
    counts[level] = shortlist(dimensions, above)
    for kept in range(counts[level]):
        labels[level, kept] = labels[level + 1, search.shortlist[kept]]
        if level:
            for axis in range(dimensions):
                centers[level, axis, kept] = above.centers[axis, search.shortlist[kept]]
