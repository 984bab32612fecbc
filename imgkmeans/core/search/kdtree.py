"""K-d trees (Friedman, Bentley and Finkel, 1977), which cut along the widest axis.

A `Tree` of thousands of centres finds the nearest in logarithmic time. `kd_sorted` puts points in
the order of a tree's leaves, so that every tile has a small bounding box.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import TILE, Points, from_table, unrolled
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes

MOST_LISTED = 1024  # centres; up to this many, a tile's shortlist is quicker than a tree
_MOST_DIMENSIONS = 7  # enough for colours with alpha; in more, a search visits most leaves
_ROUNDING_MARGIN = 1 + 1e-5  # so that no box is skipped because of a rounding error
_PACKET_SPAN = 3  # times a median leaf's diagonal; points spread wider go faster one by one
_DEPTH = 8  # levels of nodes, at most

_FAN_OUT = 4  # parts that `kd_sorted` cuts a node into; fewer give rounder boxes, in more passes
_TREE_SIZE = TILE * _FAN_OUT**6  # points sorted together: more shrink boxes, fewer fit the cache
_BINS = 256  # a node is sorted only this finely, by counting


class Tree(NamedTuple):
    """Centres in nested boxes, and one thread's scratch space for searching them.

    A node holds sixteen boxes and a leaf sixteen centres, so each is measured in one vector. Leaves
    are numbered after the nodes. Sixteen points that lie close together go down the tree as one
    packet; scattered ones go singly.
    """

    dimensions: int
    boxes: np.ndarray  # (nodes, 2, dimensions, WIDTH): the lows and highs of each child
    children: np.ndarray  # the number of each node's first child
    leaves: np.ndarray  # (leaves, dimensions, WIDTH)
    labels: np.ndarray  # (leaves, WIDTH)
    widest_packet: float  # as a squared diagonal
    box: np.ndarray  # (2, dimensions): around the points that are searched for
    path: np.ndarray
    gaps: np.ndarray  # from the box to the unvisited children of each node on the path

    @classmethod
    def of(cls, centers: np.ndarray, dtype: np.dtype) -> "Tree | None":
        """The tree of centres ``(k, dimensions)``, if they are enough to need one."""
        size, dimensions = centers.shape
        if size <= MOST_LISTED or dimensions > _MOST_DIMENSIONS:
            return None
        columns = np.ascontiguousarray(centers.T, dtype)
        labels = (np.arange(1 << (size - 1).bit_length()) % size)[None]  # repeats fill the leaves
        while labels.shape[1] > WIDTH:
            groups, half = columns.take(labels, 1), labels.shape[1] // 2
            widest = groups[np.ptp(groups, axis=2).argmax(0), np.arange(len(labels))]
            labels = np.take_along_axis(labels, widest.argpartition(half), 1).reshape(-1, half)
        leaves = np.ascontiguousarray(columns.take(labels, 1).swapaxes(0, 1))
        boxes = _nested_boxes(leaves)
        children = len(boxes) + len(leaves) - WIDTH * np.arange(len(boxes), 0, -1)
        children[0] = 1
        widest = _PACKET_SPAN**2 * float(np.median(np.square(np.ptp(leaves, axis=2)).sum(1)))
        box = np.empty((2, dimensions), dtype)
        path, gaps = np.empty(_DEPTH, np.int64), np.empty(_DEPTH * WIDTH, dtype)
        nodes = boxes, children, leaves, labels.astype(np.int32)
        return cls(unrolled(dimensions), *nodes, widest, box, path, gaps)

    def copy(self) -> "Tree":
        """The same tree for another thread."""
        return self._replace(box=self.box.copy(), path=self.path.copy(), gaps=self.gaps.copy())


def _nested_boxes(leaves: np.ndarray) -> np.ndarray:
    """The nodes, level by level from the root, whose spare places hold boxes at infinity."""
    levels: list[np.ndarray] = []
    lows = highs = leaves
    while len(lows) > 1:
        ends = np.stack([lows.min(-1), highs.max(-1)], 1)
        ends = np.pad(ends, [(0, -len(ends) % WIDTH), (0, 0), (0, 0)], constant_values=np.inf)
        levels.insert(0, np.moveaxis(ends.reshape(-1, WIDTH, *ends.shape[1:]), 1, -1))
        lows, highs = levels[0][:, 0], levels[0][:, 1]
    return np.ascontiguousarray(np.concatenate(levels))


@kernel
def search_tree(
    columns: np.ndarray, start: int, tree: Tree, labels: np.ndarray, distances: np.ndarray
) -> None:
    """Fill the first `TILE` labels and squared distances for the points from `start` on."""
    for first in range(0, TILE, WIDTH):
        diagonal = 0.0
        for axis in range(tree.dimensions):
            values = lanes.load(columns, axis * columns.shape[1] + start + first)
            low, high = lanes.smallest(values), lanes.largest(values)
            tree.box[0, axis], tree.box[1, axis] = low, high
            diagonal += (high - low) ** 2
        if diagonal <= tree.widest_packet:
            least, owners = _search_packet(columns, start + first, tree)
            lanes.store(distances, first, least)
            lanes.store(labels, first, owners)
        else:
            for at in range(first, first + WIDTH):
                labels[at], distances[at] = _search_point(columns, start + at, tree, -1)


@inline
def _search_packet(columns: np.ndarray, start: int, tree: Tree) -> tuple[Lanes, Lanes]:
    """The least squared distances and their labels, for the sixteen points in the tree's box."""
    zero, stride = lanes.splat(columns.dtype.type(0)), columns.shape[1]
    least, owners = lanes.splat(columns.dtype.type(np.inf)), lanes.splat(np.int32(0))
    depth = _descend(tree, 0, -1)
    while True:
        depth, lane = _next_box(tree, depth, lanes.largest(least))
        if depth < 0:
            return least, owners
        parent, squares = tree.path[depth], zero
        for axis in range(tree.dimensions):
            values = lanes.load(columns, axis * stride + start)
            low, high = tree.boxes[parent, 0, axis, lane], tree.boxes[parent, 1, axis, lane]
            offset = lanes.maximum(lanes.maximum(low - values, values - high), zero)
            squares += offset * offset
        if not lanes.bits(squares <= least * _ROUNDING_MARGIN):
            continue
        node = tree.children[parent] + lane
        if node < len(tree.boxes):
            depth = _descend(tree, node, depth)
            continue
        leaf = node - len(tree.boxes)
        for place in range(WIDTH):
            offset = lanes.load(columns, start) - tree.leaves[leaf, 0, place]
            squares, label = offset * offset, tree.labels[leaf, place]
            for axis in range(1, tree.dimensions):
                offset = lanes.load(columns, axis * stride + start) - tree.leaves[leaf, axis, place]
                squares += offset * offset
            better = (squares < least) | ((squares == least) & (owners > label))
            least, owners = lanes.minimum(squares, least), lanes.where(better, label, owners)


@inline
def _search_point(columns: np.ndarray, point: int, tree: Tree, excluded: int) -> tuple[int, float]:
    """A point's nearest centre other than `excluded`, and its squared distance; ties go low."""
    for axis in range(tree.dimensions):
        tree.box[0, axis] = tree.box[1, axis] = columns[axis, point]
    far = columns.dtype.type(np.inf)
    best, least, depth = 0, far, _descend(tree, 0, -1)
    while True:
        depth, lane = _next_box(tree, depth, least)
        if depth < 0:
            return best, least
        node = tree.children[tree.path[depth]] + lane
        if node < len(tree.boxes):
            depth = _descend(tree, node, depth)
            continue
        leaf = node - len(tree.boxes)
        offset = lanes.load(tree.leaves[leaf, 0], 0) - columns[0, point]
        squares = offset * offset
        for axis in range(1, tree.dimensions):
            offset = lanes.load(tree.leaves[leaf, axis], 0) - columns[axis, point]
            squares += offset * offset
        labels = lanes.load(tree.labels, leaf * WIDTH)
        squares = lanes.where(labels == excluded, far, squares)
        distance = lanes.smallest(squares)
        if distance <= least:
            label = lanes.smallest(lanes.where(squares > distance, 1 << 30, labels))
            best, least = (label if distance < least or label < best else best), distance


@inline
def _descend(tree: Tree, node: int, depth: int) -> int:
    """Go one deeper, into a node, and measure from the tree's box to each of its children."""
    squares = zero = lanes.splat(tree.boxes.dtype.type(0))
    for axis in range(tree.dimensions):
        at = (2 * node * tree.dimensions + axis) * WIDTH
        below = lanes.load(tree.boxes, at) - tree.box[1, axis]
        above = tree.box[0, axis] - lanes.load(tree.boxes, at + tree.dimensions * WIDTH)
        offset = lanes.maximum(lanes.maximum(below, above), zero)
        squares += offset * offset
    tree.path[depth + 1] = node
    lanes.store(tree.gaps, (depth + 1) * WIDTH, squares)
    return depth + 1


@inline
def _next_box(tree: Tree, depth: int, reach: float) -> tuple[int, int]:
    """Find the nearest unvisited child in reach: its parent's depth (-1 if none) and its lane."""
    far = tree.gaps.dtype.type(np.inf)
    while depth >= 0:
        gaps = lanes.load(tree.gaps, depth * WIDTH)
        if lanes.bits((gaps <= reach * _ROUNDING_MARGIN) & (gaps < far)):
            lane = lanes.lowest_bit(lanes.bits(gaps == lanes.smallest(gaps)))
            lanes.store(tree.gaps, depth * WIDTH, lanes.where(lanes.numbers() == lane, far, gaps))
            return depth, lane
        depth -= 1
    return depth, 0


@kernel
def search_others(
    columns: np.ndarray, start: int, tree: Tree, labels: np.ndarray, distances: np.ndarray
) -> None:
    """Replace each of some points' labels by that of the nearest other centre."""
    for at in range(len(labels)):
        labels[at], distances[at] = _search_point(columns, start + at, tree, labels[at])


def kd_sorted(points: Points) -> Points:
    """The same points, ordered so that aligned runs of ``TILE * _FAN_OUT**level`` lie together."""
    table = lanes.aligned((len(points.columns) + 1, len(points.weights)), points.columns.dtype)

    def sort_tree(block: slice) -> None:
        size = block.stop - block.start
        orders, bins = np.empty((2, size), np.uint32), np.empty(size, np.uint8)
        _sort(points, block.start, orders, bins, np.empty(_BINS + 1, np.uint32), table)

    map_blocks(sort_tree, points.size, _TREE_SIZE)
    return from_table(table, points.size)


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
        span *= _FAN_OUT
    while span > TILE:
        for at in range(0, len(order), span):
            node, sorted_node = order[at : at + span], spare[at : at + span]
            _sort_node(points.columns, start, node, bins, places, sorted_node)
        order, spare, span = spare, order, span // _FAN_OUT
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
    probes = (lanes.numbers() * 2 + 1) * len(node) >> 5  # sixteen points, evenly spread
    probes = lanes.gather(node, probes)
    widest, low, width = 0, columns[0, 0], -1.0
    for axis in range(len(columns)):
        seen = lanes.gather(columns[axis, start:], probes)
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
