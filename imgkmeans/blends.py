"""Flat colours and their blends: the one model of a soft edge.

Antialiasing, resizing and painting with a soft brush mix two flat colours, so each pixel of an edge
lies on the line between them, and its place on that line says how much of it either covers.
Sharpening and JPEG swing it a little past the ends. A colour may have any number of channels.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel

# How far blends may lie from their line, as shares of its length: to the side, because colour
# spaces bend the line, and beyond its ends.
_BEND, OVERSHOOT = 0.15, 0.2


@inline
def project(
    color: NDArray | tuple, start: NDArray | tuple, end: NDArray, least: float, most: float
) -> tuple[float, float]:
    """The share of `end` in the nearest blend, within limits, and the squared distance to it."""
    along, span, squared = 0.0, 1e-30, 0.0
    for axis in range(len(color)):
        offset, direction = color[axis] - start[axis], end[axis] - start[axis]
        along, span, squared = along + offset * direction, span + direction**2, squared + offset**2
    share = min(max(along / span, least), most)
    return share, max(squared - share * (2 * along - share * span), 0.0)


def blended(
    colors: NDArray, flat: NDArray, radius: float, bend: float = _BEND
) -> NDArray[np.bool_]:
    """Which colours are within a radius of a flat one, or near the line between two."""
    found = np.zeros(len(colors), bool)
    colors, flat = np.ascontiguousarray(colors, float), np.ascontiguousarray(flat, float)
    _mark_blended(colors, flat, float(radius), float(bend), found)
    return found


@kernel
def _mark_blended(
    colors: NDArray, flat: NDArray, radius: float, bend: float, found: NDArray
) -> None:
    for first in range(len(flat)):
        for second in range(first + 1):
            start, end = flat[first], flat[second]
            span = project(end, start, start, 0.0, 0.0)[1]
            reach = radius**2 if first == second else bend**2 * span
            for row in range(len(colors)):
                if not found[row]:
                    share, squared = project(colors[row], start, end, -1.0, 2.0)
                    found[row] = -OVERSHOOT < share < 1 + OVERSHOOT and squared <= reach
