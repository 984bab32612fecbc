"""The outlines of a label map's connected components, as polygons with holes.

Points are pixel corners as (x, y), with the image's top left corner at (0, 0). A ring does not
repeat its first point. Shells have a positive signed area and holes a negative one. A ring also
has a point wherever three labels meet, so that neighbours list the same points along a border.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import Components, find_components, run_at
from imgkmeans.runtime import inline, kernel

_BLOCK_RUNS = 1 << 20
_BLOCK_RINGS = 1 << 16
_OUTSIDE = -1  # the label beyond the image's edge
_NO_POINT, _UNDECIDED, _KEPT = 0, 1, 2  # what the simplifier knows of a pixel corner


class Polygon(NamedTuple):
    """A connected component's outline. ``shapely.geometry.shape`` takes it as it is.

    Attributes
    ----------
    label : int
    shell : ndarray of shape (points, 2)
        Pixel corners as (x, y). The last repeats the first.
    holes : list of ndarray
        Likewise, and wound the other way.
    """

    label: int
    shell: NDArray[np.int32]
    holes: list[NDArray[np.int32]]

    @property
    def __geo_interface__(self) -> dict[str, object]:
        rings = [ring.tolist() for ring in (self.shell, *self.holes)]
        return {"type": "Polygon", "coordinates": rings}


class Rings(NamedTuple):
    """Some polygons' closed rings, end to end, each polygon's shell before its holes."""

    points: NDArray
    starts: NDArray[np.int64]  # ring r is points[starts[r]:starts[r + 1]]
    shells: NDArray[np.int64]  # polygon p has the rings shells[p]:shells[p + 1]

    def of(self, polygon: int) -> list[NDArray]:
        """One polygon's rings."""
        starts = self.starts[self.shells[polygon] : self.shells[polygon + 1] + 1]
        return [self.points[start:stop] for start, stop in pairwise(starts.tolist())]

    def densified(self, step: float) -> "Rings":
        """With each side cut into equal parts, none over `step`, the same from either direction."""
        parts = np.ceil(np.abs(np.diff(self.points, axis=0)).max(1) / step).astype(np.int64)
        parts = np.append(parts, 1)
        parts[self.starts[1:] - 1] = 1  # no side leads from one ring to the next
        taken, offsets = join_ranges(np.zeros_like(parts), parts)
        sides, whole = np.repeat(np.arange(len(parts)), parts), np.repeat(parts, parts)[:, None]
        here, there = self.points.take(sides, 0), self.points.take(sides + 1, 0, mode="clip")
        points = (here * (whole - taken[:, None]) + there * taken[:, None]) / whole
        return Rings(points, offsets[self.starts], self.shells)


class Outlines(NamedTuple):
    """A polygon for each connected component, in reading order: polygon p is component p + 1."""

    labels: NDArray[np.int32]  # by polygon
    points: NDArray[np.int32]
    starts: NDArray[np.int64]  # ring r is points[starts[r]:starts[r + 1]]
    order: NDArray[np.int64]  # the rings, sorted by polygon
    shells: NDArray[np.int64]  # polygon p has the rings order[shells[p]:shells[p + 1]]

    def rings(self, polygons: NDArray[np.intp]) -> Rings:
        """Gather the rings of some polygons."""
        places, shells = join_ranges(self.shells[polygons], self.shells[polygons + 1])
        rings = self.order[places]
        starts = np.append(0, np.cumsum(self.starts[rings + 1] - self.starts[rings] + 1))
        points = np.empty((starts[-1], 2), np.int32)
        _gather(self.points, self.starts, rings, points)
        return Rings(points, starts, shells)

    def blocks(self, points: int, polygons: NDArray | None = None) -> Iterator[NDArray[np.intp]]:
        """Split all polygons, or the given ones, into groups of about so many points."""
        count, filled, block = (
            len(self.labels if polygons is None else polygons),
            0,
            1 + points // 4,
        )
        while filled < count:  # a polygon has four points or more, so `block` of them are enough
            span = np.arange(filled, min(filled + block, count))
            group = span if polygons is None else polygons[span]
            group = group[: _count_within(self.starts, self.order, self.shells, group, points)]
            filled += len(group)
            yield group

    def polygons(self) -> list[Polygon]:
        """Each polygon on its own."""
        rings = self.rings(np.arange(len(self.labels)))
        found = ((label, rings.of(polygon)) for polygon, label in enumerate(self.labels.tolist()))
        return [Polygon(label, shell, holes) for label, (shell, *holes) in found]


def trace_outlines(
    labels: NDArray[np.int32], tolerance: float = 0, components: Components | None = None
) -> Outlines:
    """Trace the components of a flat map, which connect through pixels' sides. 0 is left out.

    With a `tolerance`, no border moves by more than so many pixels, and the polygons still cover
    the map without gaps or overlaps. Every one is valid by the OGC's rules for simple features.

    References
    ----------
    D. Douglas and T. Peucker, "Algorithms for the reduction of the number of points required to
    represent a digitized line or its caricature", The Canadian Cartographer 10(2), 1973.

    A. Saalfeld, "Topologically consistent line simplification with the Douglas-Peucker
    algorithm", Cartography and Geographic Information Science 26(1), 1999.
    """
    labels = np.ascontiguousarray(labels, np.int32)
    components = components or find_components(labels)
    height, width = labels.shape
    runs = len(components.owners)
    # A run's side has two ends, each in at most three rings. What stays unused takes no memory.
    points = np.empty((6 * (runs + height), 2), np.int32)
    starts, owners = np.zeros(runs + 1, np.int64), np.empty(runs, np.int32)
    traced, count = np.zeros(runs, bool), 0
    for first in range(0, runs, _BLOCK_RUNS):
        span = first, min(first + _BLOCK_RUNS, runs)
        count = _trace(labels, components, *span, traced, points, starts, owners, count)
    starts, owners = starts[: count + 1], owners[:count]
    if tolerance:
        states = np.zeros((height + 1, width + 1), np.uint8)
        _mark_points(labels, points[: starts[-1]], states)
        blocks = [starts[at : at + _BLOCK_RINGS + 1] for at in range(0, count, _BLOCK_RINGS)]
        for block in blocks:
            _keep_triangles(points, block, states)
        for block in blocks:
            _simplify(points, block, float(tolerance), states)
        _drop_points(points, starts, states)
    # A polygon's shell is found before its holes, so a stable sort leaves it first.
    order, shells = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=1).cumsum()
    return Outlines(components.values[1:], points[: starts[-1]], starts, order, shells)


def join_ranges(starts: NDArray, stops: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The ranges ``starts[i]:stops[i]`` end to end, and where each begins and the last ends."""
    offsets = np.append(0, np.cumsum(stops - starts))
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts), offsets


@kernel
def _gather(points: NDArray, starts: NDArray, rings: NDArray, out: NDArray) -> None:
    at = 0
    for ring in rings:
        first, end = starts[ring], starts[ring + 1]
        for point in range(first, end + 1):
            out[at, 0], out[at, 1] = ring_point(points[first:end], point - first)
            at += 1


@kernel
def _count_within(
    starts: NDArray, order: NDArray, shells: NDArray, polygons: NDArray, points: int
) -> int:
    """How many of the polygons it takes to reach a number of points."""
    for count, polygon in enumerate(polygons):
        for ring in order[shells[polygon] : shells[polygon + 1]]:
            points -= starts[ring + 1] - starts[ring] + 1
        if points <= 0:
            return count + 1
    return len(polygons)


@inline
def ring_point(ring: NDArray, index: int) -> tuple[int, int]:
    """A ring's point, by an index that may be on its second lap."""
    at = np.uint64(index - len(ring) if index >= len(ring) else index)
    return np.int64(ring[at, 0]), np.int64(ring[at, 1])  # type: ignore[return-value]


# --- Tracing ---


@kernel
def _trace(
    labels: NDArray,
    components: Components,
    first_run: int,
    last_run: int,
    traced: NDArray,
    points: NDArray,
    starts: NDArray,
    owners: NDArray,
    count: int,
) -> int:
    """Walk the ring up each run's left side, with the component on the right; return the count."""
    width, end = labels.shape[1], starts[count]
    for run in range(first_run, last_run):
        owner = components.owners[run]
        if traced[run] or owner == 0:
            continue
        row, start_x = divmod(components.starts[run], width)
        label, beside = labels[row, start_x], _label_at(labels, start_x - 1, row)
        x, y, dx, dy = start_x, row + 1, 0, -1
        while True:
            x, y = x + dx, y + dy
            if dy < 0:
                traced[run_at(components.run_bits, y * width + x)] = True
            left_x, left_y = x + (dx + dy - 1 >> 1), y + (dy - dx - 1 >> 1)
            left = _label_at(labels, left_x, left_y)
            right = _label_at(labels, x + (dx - dy - 1 >> 1), y + (dy + dx - 1 >> 1))
            points[end, 0], points[end, 1] = x, y
            # Where a component meets itself at a corner, crossing over keeps every ring simple.
            if left == label and (
                right == label
                or components.owners[run_at(components.run_bits, left_y * width + left_x)] == owner
            ):
                dx, dy, end = dy, -dx, end + 1
            elif right == label:
                beside, end = left, end + (left != beside)
            else:
                dx, dy, beside, end = -dy, dx, right, end + 1
            if x == start_x and y == row + 1:
                break
        owners[count], starts[count + 1] = owner, end
        count += 1
    return count


@inline
def is_node(labels: NDArray, x: int, y: int) -> bool:
    """Whether a pixel corner must stay: three or four borders meet there, or the image's edges."""
    if (x == 0 or x == labels.shape[1]) and (y == 0 or y == labels.shape[0]):
        return True
    a, b = _label_at(labels, x - 1, y - 1), _label_at(labels, x, y - 1)
    c, d = _label_at(labels, x, y), _label_at(labels, x - 1, y)
    return (a != b) + (b != c) + (c != d) + (d != a) > 2


@inline
def _label_at(labels: NDArray, x: int, y: int) -> int:
    inside = 0 <= x < labels.shape[1] and 0 <= y < labels.shape[0]
    return labels[np.uint64(y), np.uint64(x)] if inside else _OUTSIDE


# --- Simplifying: decisions go into a map of pixel corners, which both sides of a border read ---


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
    (x0, y0), (x1, y1) = ring_point(ring, first), ring_point(ring, last)
    dx, dy = float(x1 - x0), float(y1 - y0)
    length = max(dx * dx + dy * dy, 1.0)  # squared, and the factor on every distance below
    farthest, most = first, -1.0
    for index in range(first + 1, last):
        x, y = ring_point(ring, index)
        along, across = (x - x0) * dx + (y - y0) * dy, (x - x0) * dy - (y - y0) * dx
        distance = across**2 + max(-along, along - length, 0.0) ** 2
        if dx == dy == 0:
            distance = float((x - x0) ** 2 + (y - y0) ** 2)
        # Among equals the middle one wins, or a long staircase would take quadratic time.
        if distance > most or (distance == most and 2 * index <= first + last):
            farthest, most = index, distance
    return farthest, most / length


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
    """Look from each pixel corner along the border to the shortcut, across its longer axis."""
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
    """The first kept point from an index on, or the end of the second lap."""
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
