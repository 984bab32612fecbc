"""Bounds on distances, which spare most points a search in most steps.

A bound is stored with the distance that its centre had travelled by then, so that a step which
leaves it alone need not write to it.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Index
from imgkmeans.errors import OptionError
from imgkmeans.runtime import inline, lanes
from imgkmeans.runtime.lanes import Lanes

_MOST_BOUNDS = 1 << 30
_ROUNDINGS = 16  # the margin for rounding, in steps of the floats, besides one per coordinate


class Bounds(NamedTuple):
    """Each point is within `uppers` of its own centre, and beyond `lowers` from all others."""

    uppers: np.ndarray  # less the own centre's travel
    lowers: np.ndarray  # plus the rivals' travel
    travels: np.ndarray  # each centre's, padded to whole lanes
    rivals: np.ndarray  # for each centre, the sum over steps of the longest move of any other
    stretch: np.floating  # a little over 1
    slack: np.floating  # what rounding may have done to the travels


class Bounded(Lloyd):
    """Lloyd steps that keep `Bounds`."""

    def _forget(self) -> None:
        super()._forget()
        self.last_centers, self.fresh = self.centers.astype(float), True
        self.travels = np.zeros((2, lanes.padded(len(self.centers))))
        self.stored = lanes.aligned((2, len(self.labels)), self.centers.dtype)

    def _advance(self) -> Bounds:
        """Account for the centres' moves since the last call."""
        moves = np.linalg.norm(self.centers - self.last_centers, axis=1)
        self.last_centers = self.centers.astype(float)
        second, longest = np.sort([0, *moves])[-2:]
        self.travels[:, : len(moves)] += moves, np.where(moves == longest, second, longest)
        dtype = self.centers.dtype
        stretch = 1 + rounding(self.centers)
        slack = dtype.type(np.finfo(dtype).eps * _ROUNDINGS * self.travels.max())
        travels, rivals = self.travels.astype(dtype)
        return Bounds(self.stored[0], self.stored[1], travels, rivals, stretch, slack)


def rounding(centers: np.ndarray) -> np.floating:
    """The share by which a distance from such centres may be off."""
    return np.finfo(centers.dtype).eps * (_ROUNDINGS + centers.shape[1])


def check_room(count: int) -> None:
    """Refuse to keep more bounds than memory is likely to hold."""
    if count > _MOST_BOUNDS:
        raise OptionError(
            f"This algorithm would keep {count:,} bounds for so many points and clusters; "
            "use 'auto', which gives the same result."
        )


@inline
def doubtful(bounds: Bounds, labels: np.ndarray, start: int) -> int:
    """A bit for each of sixteen points whose bounds no longer prove its label."""
    own = lanes.load(labels, start)
    upper = lanes.load(bounds.uppers, start) + lanes.gather(bounds.travels, own)
    lower = lanes.load(bounds.lowers, start) - lanes.gather(bounds.rivals, own)
    return lanes.bits(lower <= upper * bounds.stretch + bounds.slack)


@inline
def set_bounds(bounds: Bounds, point: Index, label: Index, upper: float, lower: float) -> None:
    """Record a point's distances from its centre and from the next."""
    bounds.uppers[point] = upper - bounds.travels[label]
    bounds.lowers[point] = lower + bounds.rivals[label]


@inline
def two_least(distances: np.ndarray, count: int, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """For sixteen columns of squared ``distances (centres, TILE)``: who is least, and two roots."""
    first, owners = lanes.load(distances, at), lanes.splat(np.int32(0))
    second = lanes.splat(distances.dtype.type(np.inf))
    for label in range(1, count):
        distance = lanes.load(distances, label * distances.shape[1] + at)
        second = lanes.minimum(lanes.maximum(distance, first), second)
        owners = lanes.where(distance < first, label, owners)
        first = lanes.minimum(distance, first)
    return owners, lanes.sqrt(first), lanes.sqrt(second)
