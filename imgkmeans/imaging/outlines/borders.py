"""The outlines of a label map as curves, each border fitted once for both of its sides.

A border runs between two nodes, where three or four labels meet, or else is a loop. It is a chain
of cracks, which are the sides between pixels. Each crack gives one point to fit. That is its
middle, shifted across the crack by the shares that the two colours have in the pixels on either
side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.outlines.curves import MARGIN, Chain, fit_curves, line_through, meeting_point
from imgkmeans.imaging.outlines.geometry import is_node, label_at, ring_point
from imgkmeans.imaging.outlines.rings import Outlines, Rings, join_ranges
from imgkmeans.imaging.unmixing import Blends, share_of
from imgkmeans.runtime import inline, kernel, map_blocks

DECIMALS = 2  # control points are stored as whole numbers of hundredths of a pixel

_BLOCK_BORDERS = 64
# A hard edge is a staircase. Its cracks miss the true edge by so many pixels at most, and usually.
_STAIR_DEPTH, _STAIR_SPREAD = 0.5, 0.2
_LEAST_SOFT = 0.1  # the share of a border's cracks that lie beside a blend, if it is antialiased
_CLEARANCE = 0.3  # a curve may go this share of the way to the next border, so that two never meet
_SHRINKING = 1 / 32  # a loop's curve may stray by this share of its length, so a lone pixel shows
_NODE_CRACKS = 4  # a node is placed by lines through this many cracks of each of its borders
_NOWHERE = np.empty((0, 0), np.uint8)
_HARD = Blends(_NOWHERE, _NOWHERE, _NOWHERE, np.empty((0, 0)))


class Crack(NamedTuple):
    """A pixel's side, as a step from one pixel corner to the next."""

    x: int
    y: int
    dx: int
    dy: int


class Curves(NamedTuple):
    """The borders' control points. Rings consist of arcs, each a border in either direction."""

    outlines: Outlines
    points: NDArray[np.int32]
    starts: NDArray[np.int64]  # border b is points[starts[b]:starts[b + 1]]
    first_arcs: NDArray[np.int64]  # ring r has the arcs first_arcs[r]:first_arcs[r + 1]
    borders: NDArray[np.intp]  # by arc
    is_reversed: NDArray[np.bool_]  # by arc
    sides: NDArray[np.int32]  # by border: its two labels, with -1 beyond the image

    def rings(self, polygons: NDArray[np.intp]) -> Rings:
        """Some polygons' rings: a start, then two control points and an end for each segment."""
        places, shells = join_ranges(*self.outlines.shells[[polygons, polygons + 1]])
        rings = self.outlines.order[places]
        arcs, firsts = join_ranges(self.first_arcs[rings], self.first_arcs[rings + 1])
        start, end = self.starts[self.borders[arcs]], self.starts[self.borders[arcs] + 1]
        repeats = np.ones(len(arcs), np.int64)  # an arc starts where the one before it ends
        repeats[firsts[:-1]] = 0
        at, offsets = join_ranges(start + repeats, end)
        mirrors = np.repeat((start + end) * self.is_reversed[arcs], np.diff(offsets))
        return Rings(self.points[np.where(mirrors, mirrors - 1 - at, at)], offsets[firsts], shells)

    def lines(self, borders: NDArray[np.intp]) -> Rings:
        """Some borders, each on its own."""
        at, offsets = join_ranges(self.starts[borders], self.starts[borders + 1])
        return Rings(self.points[at], offsets, np.arange(len(offsets)))


def fit_borders(
    labels: NDArray[np.int32], outlines: Outlines, tolerance: float, blends: Blends | None = None
) -> Curves:
    """Fit curves to the exact outlines of a flat map, through its pixels' `blends` if any."""
    arcs = np.empty((len(outlines.points), 8), np.int32)
    keys, first_arcs = np.empty(len(arcs), np.int64), np.zeros(len(outlines.starts), np.int64)
    count = _find_arcs(labels, outlines.points, outlines.starts, arcs, keys, first_arcs)
    _, firsts, borders = np.unique(keys[:count], return_index=True, return_inverse=True)
    arcs, blends = arcs[firsts], blends or _HARD

    def fit_block(block: slice) -> tuple[NDArray, NDArray]:
        lengths = arcs[block, 4].astype(np.int64)
        out, sizes = np.empty(3 * (lengths + 2).sum(), complex), np.empty_like(lengths)
        _fit(labels, blends, arcs[block], float(tolerance), Chain.empty(lengths.max()), out, sizes)
        return np.rint(out[: sizes.sum()].view(float) * 10**DECIMALS).astype(np.int32), sizes

    nothing = np.empty(0, np.int32), np.zeros(1, np.int64)
    points, sizes = zip(nothing, *map_blocks(fit_block, len(arcs), _BLOCK_BORDERS), strict=True)
    joined, starts = np.concatenate(points).reshape(-1, 2), np.concatenate(sizes).cumsum()
    is_reversed = firsts[borders] != np.arange(count)
    return Curves(outlines, joined, starts, first_arcs, borders, is_reversed, arcs[:, 6:])


@inline
def _beside(crack: Crack, steps: int) -> tuple[int, int]:
    """The pixel so many steps to a crack's right: 0 is just right of it, and -1 just left."""
    x, y, dx, dy = crack
    return x + (dx - dy - 1 >> 1) - steps * dy, y + (dy + dx - 1 >> 1) + steps * dx


@inline
def _label_beside(labels: NDArray, crack: Crack, steps: int) -> int:
    x, y = _beside(crack, steps)
    return label_at(labels, x, y)


@inline
def _next_crack(labels: NDArray, crack: Crack) -> Crack:
    """The crack that continues a border, where there is no node."""
    x, y, dx, dy = crack
    ahead, own = Crack(x + dx, y + dy, dx, dy), _label_beside(labels, crack, 0)
    if _label_beside(labels, ahead, 0) != own:
        return Crack(x + dx, y + dy, -dy, dx)
    return Crack(x + dx, y + dy, dy, -dx) if _label_beside(labels, ahead, -1) == own else ahead


@kernel
def _find_arcs(
    labels: NDArray, points: NDArray, starts: NDArray, arcs: NDArray, keys: NDArray, firsts: NDArray
) -> int:
    """Cut rings at their nodes; return into how many arcs.

    An arc's row has its first crack, its length, whether it is a loop, and its two labels. Its key
    is the least number of any of its cracks, and so the same from either side.
    """
    count = 0
    for number in range(len(starts) - 1):
        ring = points[starts[number] : starts[number + 1]]
        first = 0
        while first < len(ring) and not is_node(labels, ring[first, 0], ring[first, 1]):
            first += 1
        is_loop, first = first == len(ring), first % len(ring)
        for index in range(first, first + len(ring)):
            (x, y), (next_x, next_y) = ring_point(ring, index), ring_point(ring, index + 1)
            dx, dy = np.sign(next_x - x), np.sign(next_y - y)
            key = 2 * (min(y, next_y) * (labels.shape[1] + 1) + min(x, next_x)) + abs(dy)
            if index == first or is_node(labels, x, y):
                arc, crack, keys[count] = arcs[count], Crack(x, y, dx, dy), key
                arc[0], arc[1], arc[2], arc[3], arc[4], arc[5] = x, y, dx, dy, 0, is_loop
                arc[6], arc[7] = _label_beside(labels, crack, 0), _label_beside(labels, crack, -1)
                count += 1
            arcs[count - 1, 4] += abs(next_x - x) + abs(next_y - y)
            keys[count - 1] = min(keys[count - 1], key)
        firsts[number + 1] = count
    return count


@kernel
def _fit(
    labels: NDArray,
    blends: Blends,
    arcs: NDArray,
    tolerance: float,
    chain: Chain,
    out: NDArray,
    sizes: NDArray,
) -> None:
    for number in range(len(arcs)):
        x, y, dx, dy, length, is_loop, own, other = arcs[number]
        crack = start = Crack(np.int64(x), np.int64(y), np.int64(dx), np.int64(dy))  # type: ignore[arg-type]
        first, soft = MARGIN + 1 - is_loop, 0
        if not is_loop:
            chain.points[MARGIN] = _place_node(labels, blends, crack.x, crack.y)
        for at in range(first, first + length):
            chain.points[at], is_soft = _place_crack(labels, blends, crack)
            soft, crack = soft + is_soft, _next_crack(labels, crack)
        if not is_loop:
            chain.points[first + length] = _place_node(labels, blends, crack.x, crack.y)
        chain.limits[MARGIN : first + length + 1] = tolerance + _STAIR_DEPTH
        spread, count = _STAIR_SPREAD, length + 2 - is_loop
        if other < 0:  # along the image's edge
            chain.points[MARGIN + 1], count = chain.points[first + length], 2
        elif soft > _LEAST_SOFT * length:
            spread = blends.spreads[own, other]
            chain.limits[first : first + length] = tolerance + spread
        else:
            cracks = slice(first, first + length)
            is_closed = crack.x == x and crack.y == y
            most = min(tolerance + _STAIR_DEPTH, _SHRINKING * length if is_closed else np.inf)
            _limit(labels, start, most, chain.points[cracks], chain.limits[cracks])
        sizes[number] = fit_curves(chain, count, is_loop > 0, spread, tolerance, out)
        out = out[sizes[number] :]


@kernel
def _limit(labels: NDArray, crack: Crack, most: float, points: NDArray, limits: NDArray) -> None:
    """Find how far a curve may pass from each crack without crossing a border on either side.

    Nearby cracks of the same border do not count, so that a bump can be smoothed away.
    """
    soon = min(int(4 * most), len(points) // 4)
    for at in range(len(points)):
        limits[at] = most
        for side in 0, -1:
            label, sign, steps = _label_beside(labels, crack, side), 2 * side + 1, 1
            while _CLEARANCE * steps < most:
                if _label_beside(labels, crack, side + sign * steps) != label:
                    break
                steps += 1
            met, is_soon = points[at] + sign * steps * complex(-crack.dy, crack.dx), False
            for point in points[max(at - soon, 0) : at + soon + 1]:
                is_soon |= point == met
            if not is_soon:
                limits[at] = min(limits[at], _CLEARANCE * steps)
        crack = _next_crack(labels, crack)


@kernel
def _place_crack(labels: NDArray, blends: Blends, crack: Crack) -> tuple[complex, bool]:
    """Where the border crosses a crack's normal, and whether blends moved it from the middle."""
    middle = complex(crack.x + crack.dx / 2, crack.y + crack.dy / 2)
    own, other = _label_beside(labels, crack, 0), _label_beside(labels, crack, -1)
    if len(blends.shares) == 0 or min(own, other) < 0:
        return middle, False
    back = Crack(crack.x + crack.dx, crack.y + crack.dy, -crack.dx, -crack.dy)
    inward, is_wide = _intrusion(labels, blends, crack, other)
    outward, is_other_wide = _intrusion(labels, blends, back, own)
    shift = inward - outward
    if is_wide and is_other_wide:  # a blurred edge lies where the interpolated shares cross
        shift /= min(max(2 * (1 - inward - outward), 2 * abs(shift), 1e-6), 1.0)
    return middle + shift * complex(-crack.dy, crack.dx), inward + outward > 0


@inline
def _intrusion(labels: NDArray, blends: Blends, crack: Crack, label: int) -> tuple[float, bool]:
    """How far a label reaches into the pixel on a crack's right; whether that is a fill's edge."""
    share = share_of(blends, _beside(crack, 0), label)
    if _label_beside(labels, crack, 1) != label:
        return share, share <= 0.5
    # The pixel is part of a thin line. That lies toward the side whose neighbour has more of it.
    own = _label_beside(labels, crack, 0)
    near, far = share_of(blends, _beside(crack, -1), own), share_of(blends, _beside(crack, 1), own)
    return share * (far + 0.01) / (near + far + 0.02), False


@kernel
def _place_node(labels: NDArray, blends: Blends, x: int, y: int) -> complex:
    """Where the borders that leave a node would meet, if they were straight."""
    node, count, squares, offsets, is_soft = complex(x, y), 0.05, 0j, 0j, False
    room = _CLEARANCE
    for dx, dy in (1, 0), (0, 1), (-1, 0), (0, -1):
        crack = Crack(x, y, dx, dy)
        if _label_beside(labels, crack, 0) == _label_beside(labels, crack, -1):
            continue
        near = far = node
        for step in range(_NODE_CRACKS):
            far, is_blended = _place_crack(labels, blends, crack)
            is_soft, crack = is_soft or is_blended, _next_crack(labels, crack)
            is_short = is_node(labels, crack.x, crack.y)
            if step == 0 or (step == 1 and not is_short):  # the first crack is the least exact
                near = far
            if is_short:
                room = 0.0  # or a shape of a pixel or two might collapse
                break
        line = line_through(near - node, far - node)
        count, squares, offsets = count + line[0], squares + line[1], offsets + line[2]
    place = node + meeting_point(count, squares, offsets, 1.0 if is_soft else room + 1e-9)
    height, width = labels.shape
    return complex(place.real if 0 < x < width else x, place.imag if 0 < y < height else y)
