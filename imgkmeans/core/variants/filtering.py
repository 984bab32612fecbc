"""The filtering algorithm (Kanungo et al., 2002): centres are ruled out down a k-d tree.

The tree's leaves are tiles, and each node above them holds sixteen. A tile that goes wholly to one
centre, as it did in the step before, needs no search.
"""

import numpy as np

from imgkmeans.core.lloyd import Accumulator, Lloyd, move_tile
from imgkmeans.core.points import TILE, Points
from imgkmeans.core.search.kdtree import kd_sorted
from imgkmeans.core.search.nearest import (
    CenterSearch,
    search_listed,
    set_box_side,
    set_centers,
    shortlist,
    tile_boxes,
)
from imgkmeans.runtime import kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class Filtering(Lloyd):
    """Lloyd steps over a sorted copy of the points."""

    def __init__(self, points: Points, centers: np.ndarray) -> None:
        super().__init__(kd_sorted(points), centers)
        self.boxes = tile_boxes(self.points)

    def _reset(self) -> None:
        super()._reset()
        self.owners = np.full(len(self.labels) // TILE, -1)  # the centre that has all of each tile

    def reassign(self) -> None:
        points, dtype, (k, dimensions) = self.points, self.centers.dtype, self.centers.shape

        def filter_block(block: slice, totals: Accumulator) -> None:
            tiles = block.start // TILE, block.stop // TILE, self.boxes, self.owners
            searches = [CenterSearch.blank(k, dimensions, dtype, None) for _ in range(2)]
            scratch = searches[0], searches[1], np.empty(TILE, dtype)
            _filter(points, *tiles, self.centers, *scratch, totals)

        self._in_blocks(
            filter_block, len(self.labels), lanes.padded(self._block_size(), WIDTH * TILE)
        )


@kernel
def _filter(
    points: Points,
    first_tile: int,
    last_tile: int,
    boxes: np.ndarray,
    owners: np.ndarray,
    centers: np.ndarray,
    every: CenterSearch,
    spare: CenterSearch,
    distances: np.ndarray,
    totals: Accumulator,
) -> None:
    dimensions = every.dimensions
    set_centers(every, centers)
    set_centers(spare, centers)
    for node in range(first_tile, last_tile, WIDTH):
        for axis in range(dimensions):
            lows, highs = lanes.load(boxes[0, axis], node), lanes.load(boxes[1, axis], node)
            set_box_side(every, axis, lanes.smallest(lows), lanes.largest(highs))
        size = shortlist(dimensions, every)
        few = CenterSearch(spare.centers, size, dimensions, spare.scratch, spare.shortlist, None)
        for place in range(few.size):
            for axis in range(dimensions):
                few.centers[axis, place] = every.centers[axis, every.shortlist[place]]
        for tile in range(node, min(node + WIDTH, last_tile)):
            count, few.shortlist[0] = 1, 0
            if few.size > 1:
                for axis in range(dimensions):
                    set_box_side(few, axis, boxes[0, axis, tile], boxes[1, axis, tile])
                count = shortlist(dimensions, few)
            owner = np.int64(every.shortlist[few.shortlist[0]]) if count == 1 else -1
            if owner < 0 or owner != owners[tile]:
                start, found = tile * TILE, totals.found
                search_listed(points.columns, start, dimensions, few, count, found, distances)
                for at in range(0, TILE, WIDTH):
                    lanes.store(found, at, lanes.gather(every.shortlist, lanes.load(found, at)))
                move_tile(points, start, dimensions, totals)
            owners[tile] = owner
