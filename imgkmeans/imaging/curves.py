"""Rounding the corners of simplified outlines into quadratic Bézier curves.

A curve starts on the side before its corner and ends on the side after it, and has the corner as
its control point. It depends on these three points alone and not on their order, so both polygons
along a border get the same one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.corners import is_node, ring_point
from imgkmeans.imaging.outlines import Outlines
from imgkmeans.runtime import inline, kernel

SHARP, ROUND = 1, 2
# How far a curve may reach along a side, in tolerances. More would bend straight edges.
_REACH = 16
_BLOCK_RINGS = 1 << 14

Point = tuple[int, int]


def find_round_corners(labels: NDArray[np.int32], outlines: Outlines, tolerance: float) -> NDArray:
    """A map of pixel corners that has `ROUND` or `SHARP` at each point of the outlines.

    Sharp ones are nodes, turns by a right angle or more, and those whose curve might meet another.
    """
    corners = np.zeros((labels.shape[0] + 1, labels.shape[1] + 1), np.uint8)
    corners[outlines.points[:, 1], outlines.points[:, 0]] = SHARP
    for first in range(0, len(outlines.order), _BLOCK_RINGS):
        starts = outlines.starts[first : first + _BLOCK_RINGS + 1]
        _mark_round(labels, outlines.points, starts, tolerance, corners)
    return corners


@inline
def curve_ends(
    before: Point, corner: Point, after: Point, tolerance: float
) -> tuple[float, float, float, float]:
    """Where a corner's curve starts and ends, as x and y from the corner.

    That is the middle of each side, or nearer if the curve would pass the corner by more than the
    tolerance.
    """
    x0, y0 = float(before[0] - corner[0]), float(before[1] - corner[1])
    x1, y1 = float(after[0] - corner[0]), float(after[1] - corner[1])
    share0 = min(0.5, _REACH * tolerance / math.sqrt(x0 * x0 + y0 * y0))
    share1 = min(0.5, _REACH * tolerance / math.sqrt(x1 * x1 + y1 * y1))
    # In 64ths, so that the sums below are exact and the same from either side.
    share0, share1 = math.ceil(64 * share0) / 64, math.ceil(64 * share1) / 64
    x0, y0, x1, y1 = x0 * share0, y0 * share0, x1 * share1, y1 * share1
    depth = math.sqrt((x0 + x1) ** 2 + (y0 + y1) ** 2) / 4
    scale = tolerance / max(depth, tolerance)
    return x0 * scale, y0 * scale, x1 * scale, y1 * scale


@kernel
def _mark_round(
    labels: NDArray, points: NDArray, starts: NDArray, tolerance: float, corners: NDArray
) -> None:
    for number in range(len(starts) - 1):
        ring = points[starts[number] : starts[number + 1]]
        for index in range(len(ring)):
            before, after = ring_point(ring, index), ring_point(ring, index + 2)
            x, y = ring_point(ring, index + 1)
            is_obtuse = (before[0] - x) * (after[0] - x) + (before[1] - y) * (after[1] - y) < 0
            if is_obtuse and corners[y, x] == SHARP and not is_node(labels, x, y):
                ends = curve_ends(before, (x, y), after, tolerance)
                corners[y, x] = ROUND if _is_clear(corners, x, y, ends) else SHARP


@inline
def _is_clear(corners: NDArray, x: int, y: int, ends: tuple[float, float, float, float]) -> bool:
    """Whether no other point lies in the triangle that holds a corner's curve."""
    x0, y0, x1, y1 = ends
    whole = x0 * y1 - y0 * x1
    for dy in range(math.ceil(min(y0, y1, 0)), math.floor(max(y0, y1, 0)) + 1):
        for dx in range(math.ceil(min(x0, x1, 0)), math.floor(max(x0, x1, 0)) + 1):
            if corners[y + dy, x + dx] and (dx or dy):
                first, second = (dx * y1 - dy * x1) / whole, (x0 * dy - y0 * dx) / whole
                if first >= 0 and second >= 0 and first + second <= 1:
                    return False
    return True
