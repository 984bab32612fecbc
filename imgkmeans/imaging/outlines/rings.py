"""The outlines of a label map's connected components, as polygons with holes.

Points are pixel corners as (x, y), with the image's top left corner at (0, 0). A ring does not
repeat its first point. Shells have a positive signed area and holes a negative one. A ring also
has a point wherever three labels meet, so that neighbours list the same points along a border.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import Components, find_components, run_at
from imgkmeans.imaging.outlines.geometry import label_at
from imgkmeans.imaging.outlines.simplifying import simplify_rings
from imgkmeans.runtime import kernel

_BLOCK_RUNS = 1 << 20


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
        """Cut each side into equal parts of at most `step`. Both rings of a border agree."""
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
        at, starts = join_ranges(self.starts[rings], self.starts[rings + 1] + 1)
        at[starts[1:] - 1] = self.starts[rings]  # each ring ends with its first point
        return Rings(self.points.take(at, 0), starts, shells)

    def blocks(self, points: int, polygons: NDArray | None = None) -> list[NDArray[np.intp]]:
        """Split all polygons, or the given ones, into groups of about so many points."""
        polygons = np.arange(len(self.labels)) if polygons is None else polygons
        totals = np.append(0, np.cumsum(np.diff(self.starts)[self.order] + 1))
        sizes = np.diff(totals[self.shells])[polygons]
        groups = (np.cumsum(sizes) - sizes) // points
        return np.split(polygons, 1 + np.flatnonzero(np.diff(groups))) if len(polygons) else []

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
    """
    labels = np.ascontiguousarray(labels, np.int32)
    components = components or find_components(labels)
    runs = len(components.owners)
    # Points lie at the two ends of a run's left side, each in at most three rings. The part of this
    # bound that stays unused is never touched, and so takes no memory.
    points = np.empty((6 * (runs + len(labels)), 2), np.int32)
    starts, owners = np.zeros(runs + 1, np.int64), np.empty(runs, np.int32)
    traced, count = np.zeros(runs, bool), 0
    for first in range(0, runs, _BLOCK_RUNS):
        span = first, min(first + _BLOCK_RUNS, runs)
        count = _trace(labels, components, *span, traced, points, starts, owners, count)
    starts, owners = starts[: count + 1], owners[:count]
    if tolerance:
        simplify_rings(labels, points, starts, tolerance)
    # A polygon's shell is found before its holes, so a stable sort leaves it first.
    order, shells = np.argsort(owners, kind="stable"), np.bincount(owners, minlength=1).cumsum()
    return Outlines(components.values[1:], points[: starts[-1]], starts, order, shells)


def join_ranges(starts: NDArray, stops: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The ranges ``starts[i]:stops[i]`` end to end, and where each begins and the last ends."""
    offsets = np.append(0, np.cumsum(stops - starts))
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts), offsets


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
    """Trace each ring that passes the left end of one of these runs; return the count of rings.

    The walk starts upward, and keeps the component on its right.
    """
    width, end = labels.shape[1], starts[count]
    for run in range(first_run, last_run):
        owner = components.owners[run]
        if traced[run] or owner == 0:
            continue
        row, start_x = divmod(components.starts[run], width)
        label, beside = labels[row, start_x], label_at(labels, start_x - 1, row)
        x, y, dx, dy = start_x, row + 1, 0, -1
        while True:
            x, y = x + dx, y + dy
            if dy < 0:
                traced[run_at(components.run_bits, y * width + x)] = True
            left_x, left_y = x + (dx + dy - 1 >> 1), y + (dy - dx - 1 >> 1)
            left = label_at(labels, left_x, left_y)
            right = label_at(labels, x + (dx - dy - 1 >> 1), y + (dy + dx - 1 >> 1))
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
