"""Sorting points into the leaves of a k-d tree, so that every tile has a small box."""

import numpy as np

from imgkmeans.core.points import TILE, Points
from imgkmeans.runtime import inline, kernel, lanes, map_blocks

FAN_OUT = 4  # parts that a node is cut into; fewer give rounder boxes, in more passes
_TREE = TILE * FAN_OUT**6  # points in one tree: more share fewer tiles, fewer stay in the cache
_BINS = 256  # a node is sorted only this finely, by counting


def compacted(points: Points) -> Points:
    """The same points, ordered so that aligned runs of ``TILE * FAN_OUT**level`` lie together."""
    table = lanes.aligned((len(points.columns) + 1, len(points.weights)), points.columns.dtype)

    def sort_tree(block: slice) -> None:
        size = block.stop - block.start
        orders, bins = np.empty((2, size), np.uint32), np.empty(size, np.uint8)
        _sort(points, block.start, orders, bins, np.empty(_BINS + 1, np.uint32), table)

    map_blocks(sort_tree, points.size, _TREE)
    table[:-1, points.size :], table[-1, points.size :] = table[:-1, points.size - 1, None], 0
    return Points(table[:-1], table[-1], points.size)


@kernel
def _sort(
    points: Points,
    start: int,
    orders: np.ndarray,
    bins: np.ndarray,
    places: np.ndarray,
    table: np.ndarray,
) -> None:
    order, spare = orders[0], orders[1]
    for point in range(len(order)):
        order[point] = point
    span = TILE
    while span < len(order):
        span *= FAN_OUT
    while span > TILE:
        for at in range(0, len(order), span):
            node, sorted_node = order[at : at + span], spare[at : at + span]
            _sort_node(points.columns, start, node, bins, places, sorted_node)
        order, spare, span = spare, order, span // FAN_OUT
    for axis in range(len(table)):
        source = points.columns[axis] if axis < len(points.columns) else points.weights
        values, row = source[start:], table[axis, start:]
        for point in range(len(order)):
            row[point] = values[order[point]]


@inline
def _sort_node(
    columns: np.ndarray,
    start: int,
    node: np.ndarray,
    bins: np.ndarray,
    places: np.ndarray,
    sorted_node: np.ndarray,
) -> None:
    """Counting sort along the widest coordinate."""
    witnesses = (lanes.numbers() * 2 + 1) * len(node) >> 5  # sixteen points, evenly spread
    witnesses = lanes.gather(node, witnesses)
    widest, low, width = 0, columns[0, 0], -1.0
    for axis in range(len(columns)):
        seen = lanes.gather(columns[axis, start:], witnesses)
        if lanes.largest(seen) - lanes.smallest(seen) > width:
            widest, low = axis, lanes.smallest(seen)
            width = lanes.largest(seen) - low
    values, last = columns[widest, start:], min(_BINS, len(node) // 4 + 3) - 1
    scale = (last - 1) / max(width, 1e-200)
    places[: last + 2] = 0
    for point in range(len(node)):
        bins[point] = min(max((values[node[point]] - low) * scale + 1, 0.0), np.float64(last))
        places[bins[point] + np.uint64(1)] += 1
    for later in range(last):
        places[later + 1] += places[later]
    for point in range(len(node)):
        sorted_node[places[bins[point]]] = node[point]
        places[bins[point]] += 1
