"""The gamut of a palette: the convex hull of its entries, which is all that mixing can reach.

Dithering toward a colour outside it would carry an error that no mix can cancel. That error grows,
and comes out far from its cause, as a trail of some wrong entry. So each colour is first moved to
the nearest one within, by way of a table.
"""

import itertools

import numpy as np

from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_CELLS = 32  # of the table, along each channel
_SIDE = _CELLS + 1
_GAP = 1e-7  # a projection has settled when its squared distance can fall by no more than this
_MOST_STEPS = 200
_BLOCK = 512 * WIDTH

GREY_NODES = slice(None, None, _SIDE**2 + _SIDE + 1)


def table_nodes() -> np.ndarray:
    """The (n, 3) sRGB colours for which a table has a row."""
    return np.indices((_SIDE,) * 3, np.float32).reshape(3, -1).T / np.float32(_CELLS)


def project(points: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The nearest mix of (k, 3) entries to each of (n, 3) points."""
    directions = np.array(list(itertools.product(range(-4, 5), repeat=3)), np.float32)
    farthest = [(entries @ some.T).argmax(0) for some in np.array_split(directions, 27)]
    corners = np.ascontiguousarray(entries[np.unique(farthest)], np.float32)

    def project_block(block: slice) -> np.ndarray:
        # Each lane takes a stretch of the points, and starts each from the last one's weights.
        some = points[block]
        padded = np.resize(some, (lanes.padded(len(some)), 3)).reshape(WIDTH, -1, 3)
        groups = np.ascontiguousarray(padded.transpose(1, 2, 0), np.float32)
        _project(groups, corners, np.full((len(corners), WIDTH), 1 / len(corners), np.float32))
        return groups.transpose(2, 0, 1).reshape(-1, 3)[: len(some)]

    return np.concatenate(map_blocks(project_block, len(points), _BLOCK))


@kernel
def _project(groups: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> None:
    """Move weight from the corner that helps least to the one that helps most, until it settles.

    Mitchell, Demyanov and Malozemov, "Finding the point of a polyhedron closest to the origin",
    1974.
    """
    for group in groups:
        points = lanes.load(group[0], 0), lanes.load(group[1], 0), lanes.load(group[2], 0)
        x, y, z = 0 - points[0], 0 - points[1], 0 - points[2]  # from the point to the mix
        for corner in range(len(corners)):
            weight = lanes.load(weights[corner], 0)
            x, y = x + weight * corners[corner, 0], y + weight * corners[corner, 1]
            z += weight * corners[corner, 2]
        for _ in range(_MOST_STEPS):
            least, most = lanes.splat(np.float32(np.inf)), lanes.splat(np.float32(-np.inf))
            best = worst = lanes.splat(np.int32(0))
            for corner in range(len(corners)):
                height = x * corners[corner, 0] + y * corners[corner, 1] + z * corners[corner, 2]
                best, least = (
                    lanes.where(height < least, corner, best),
                    lanes.minimum(height, least),
                )
                is_worse = (height > most) & (lanes.load(weights[corner], 0) > 0)
                worst, most = (
                    lanes.where(is_worse, corner, worst),
                    lanes.where(is_worse, height, most),
                )
            if lanes.largest(most - least) < _GAP:
                break
            dx = lanes.gather(corners, 3 * best) - lanes.gather(corners, 3 * worst)
            dy = lanes.gather(corners, 3 * best + 1) - lanes.gather(corners, 3 * worst + 1)
            dz = lanes.gather(corners, 3 * best + 2) - lanes.gather(corners, 3 * worst + 2)
            moved = (most - least) / (dx * dx + dy * dy + dz * dz + 1e-12)
            moved = lanes.minimum(moved, lanes.gather(weights, worst * WIDTH + lanes.numbers()))
            for corner in range(len(corners)):
                change = lanes.where(best == corner, moved, 0)
                change -= lanes.where(worst == corner, moved, 0)
                lanes.store(weights[corner], 0, lanes.load(weights[corner], 0) + change)
            x, y, z = x + moved * dx, y + moved * dy, z + moved * dz
        for axis, offset in enumerate((x, y, z)):
            lanes.store(group[axis], 0, points[axis] + offset)


@kernel
def apply_table(colors: np.ndarray, table: np.ndarray) -> None:
    """Look up the sRGB colours in the first three rows, unless the table is empty.

    Interpolation is tetrahedral, so that a grey depends on the table's greys alone.
    """
    for at in range(0, colors.shape[1] if len(table) else 0, WIDTH):
        node, red = _cell(lanes.load(colors[0], at), _SIDE**2)
        row, green = _cell(lanes.load(colors[1], at), _SIDE)
        column, blue = _cell(lanes.load(colors[2], at), 1)
        node += row + column
        high = lanes.maximum(lanes.maximum(red, green), blue)
        low = lanes.minimum(lanes.minimum(red, green), blue)
        middle = red + green + blue - high - low
        second = lanes.where(green >= high, node + _SIDE, node + 1)
        second = lanes.where(red >= high, node + _SIDE**2, second)
        last = node + (_SIDE**2 + _SIDE + 1)
        third = lanes.where(green <= low, last - _SIDE, last - 1)
        third = lanes.where(red <= low, last - _SIDE**2, third)
        for channel in range(3):
            value = lanes.gather(table, 3 * node + channel) * (1 - high)
            value += lanes.gather(table, 3 * second + channel) * (high - middle)
            value += lanes.gather(table, 3 * third + channel) * (middle - low)
            lanes.store(colors[channel], at, value + lanes.gather(table, 3 * last + channel) * low)


@inline
def _cell(values: lanes.Lanes, stride: int) -> tuple[lanes.Lanes, lanes.Lanes]:
    """The offset of the node below each value, and how far the value is toward the next."""
    scaled = clipped(values) * _CELLS
    below = lanes.convert(lanes.minimum(scaled, _CELLS - 1), np.int32)
    return below * stride, scaled - lanes.convert(below, np.float32)


@inline
def clipped(values: lanes.Lanes) -> lanes.Lanes:
    """Values held to 0..1."""
    return lanes.minimum(lanes.maximum(values, 0), 1)
