"""Douglas-Peucker simplification of the rings of a label map, without gaps or crossings.

Whether a point stays is noted in a map of all pixel corners. The rings on both sides of a border
read that map, so they keep the same points.

References
----------
D. Douglas and T. Peucker, "Algorithms for the reduction of the number of points required to
represent a digitized line or its caricature", The Canadian Cartographer 10(2), 1973.

A. Saalfeld, "Topologically consistent line simplification with the Douglas-Peucker
algorithm", Cartography and Geographic Information Science 26(1), 1999.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.outlines.geometry import from_segment, is_node, ring_point
from imgkmeans.runtime import inline, kernel

_BLOCK_RINGS = 1 << 16
_NO_POINT, _UNDECIDED, _KEPT = 0, 1, 2  # what the simplifier knows of a pixel corner


def simplify_rings(labels: NDArray, points: NDArray, starts: NDArray, tolerance: float) -> None:
    """Drop points in place. Ring r is ``points[starts[r]:starts[r + 1]]``, before and after."""
    states = np.zeros((labels.shape[0] + 1, labels.shape[1] + 1), np.uint8)
    _mark_points(labels, points[: starts[-1]], states)
    blocks = [starts[at : at + _BLOCK_RINGS + 1] for at in range(0, len(starts) - 1, _BLOCK_RINGS)]
    for block in blocks:
        _keep_triangles(points, block, states)
    for block in blocks:
        _simplify(points, block, float(tolerance), states)
    _drop_points(points, starts, states)


@kernel
def _mark_points(labels: NDArray, points: NDArray, states: NDArray) -> None:
    for point in range(len(points)):
        x, y = points[point, 0], points[point, 1]
        states[y, x] = _KEPT if is_node(labels, x, y) else _UNDECIDED


@kernel
def _keep_triangles(points: NDArray, starts: NDArray, states: NDArray) -> None:
    """Keep three points of each ring, the farthest apart, so that none collapses."""
    for number in range(len(starts) - 1):
        ring = points[starts[number] : starts[number + 1]]
        first = _next_kept(ring, 0, states) % len(ring)
        _set_state(ring, first, states, _KEPT)
        lap = first + len(ring)
        if _next_kept(ring, first + 1, states) == lap:
            _set_state(ring, _farthest(ring, first, lap)[0], states, _KEPT)
        second = _next_kept(ring, first + 1, states)
        if _next_kept(ring, second + 1, states) == lap:
            ahead, behind = _farthest(ring, first, second), _farthest(ring, second, lap)
            _set_state(ring, ahead[0] if ahead[1] >= behind[1] else behind[0], states, _KEPT)


@kernel
def _simplify(points: NDArray, starts: NDArray, tolerance: float, states: NDArray) -> None:
    """Between kept points, take the shortcut or else keep the point that is farthest from it."""
    for number in range(len(starts) - 1):
        ring = points[starts[number] : starts[number + 1]]
        first = _next_kept(ring, 0, states)
        lap = first + len(ring)
        while first < lap:
            last = _next_kept(ring, first + 1, states)
            while _state(ring, first + 1, states) == _UNDECIDED:
                farthest, squared = _farthest(ring, first, last)
                if squared > tolerance**2 or not _take_shortcut(ring, first, last, states):
                    last = farthest
                    _set_state(ring, last, states, _KEPT)
            first = last


@inline
def _farthest(ring: NDArray, first: int, last: int) -> tuple[int, float]:
    """The point between two that is farthest from their segment, and its squared distance."""
    start, end = complex(*ring_point(ring, first)), complex(*ring_point(ring, last))
    farthest, most = first, -1.0
    for index in range(first + 1, last):
        squared = from_segment(complex(*ring_point(ring, index)), start, end)
        # Among equals the middle one wins, or a long staircase would take quadratic time.
        if squared > most or (squared == most and 2 * index <= first + last):
            farthest, most = index, squared
    return farthest, most


@inline
def _take_shortcut(ring: NDArray, first: int, last: int, states: NDArray) -> bool:
    """Remove the points between two, unless the border would touch or pass over any other."""
    for index in range(first, last + 1):
        _set_state(ring, index, states, _NO_POINT)
    is_free = _sweeps_nothing(ring, first, last, states)
    if not is_free:
        for index in range(first + 1, last):
            _set_state(ring, index, states, _UNDECIDED)
    _set_state(ring, first, states, _KEPT)
    _set_state(ring, last, states, _KEPT)
    return is_free


@inline
def _sweeps_nothing(ring: NDArray, first: int, last: int, states: NDArray) -> bool:
    """Whether no point of any ring lies between a stretch of border and its shortcut.

    The area between them is scanned line by line, across the shortcut's longer axis.
    """
    start, end = ring_point(ring, first), ring_point(ring, last)
    along = int(abs(end[1] - start[1]) > abs(end[0] - start[0]))
    across = 1 - along
    if end[along] < start[along]:
        start, end = end, start
    run, rise = end[along] - start[along], end[across] - start[across]
    for index in range(first, last):
        here, there = ring_point(ring, index), ring_point(ring, index + 1)
        low, high = min(here[across], there[across]), max(here[across], there[across])
        for step in range(min(here[along], there[along]), max(here[along], there[along]) + 1):
            climbed = min(max(step - start[along], 0), run) * rise
            below, above = start[across] + climbed // run, start[across] - -climbed // run
            for offset in range(min(low, above), max(high, below) + 1):
                if states[step, offset] if along else states[offset, step]:
                    return False
    return True


@inline
def _next_kept(ring: NDArray, index: int, states: NDArray) -> int:
    """The first kept point from an index on, or twice the ring's length if there is none."""
    while index < 2 * len(ring) and _state(ring, index, states) != _KEPT:
        index += 1
    return index


@inline
def _state(ring: NDArray, index: int, states: NDArray) -> int:
    x, y = ring_point(ring, index)
    return states[np.uint64(y), np.uint64(x)]


@inline
def _set_state(ring: NDArray, index: int, states: NDArray, state: int) -> None:
    x, y = ring_point(ring, index)
    states[np.uint64(y), np.uint64(x)] = state


@kernel
def _drop_points(points: NDArray, starts: NDArray, states: NDArray) -> None:
    """Move the kept points together."""
    first, end = 0, 0
    for ring in range(len(starts) - 1):
        for point in range(first, starts[ring + 1]):
            x, y = points[point, 0], points[point, 1]
            points[end, 0], points[end, 1] = x, y
            end += states[y, x] == _KEPT
        first, starts[ring + 1] = starts[ring + 1], end
