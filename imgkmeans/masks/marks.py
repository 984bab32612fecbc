"""What ink and cells have in common: many small marks that rise above an uneven ground.

The ground is what remains when the marks are opened away. Each mark is then cut at the height of
its own edges, so that faint marks beside strong ones keep their size, and marks whose outline is
no steeper than the noise are dropped.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.exact import kmeans_1d
from imgkmeans.imaging.components import Components, find_components
from imgkmeans.imaging.filters import Mask, Plane, box_mean, dilate, erode, map_rows
from imgkmeans.imaging.resizing import enlarge, shrink
from imgkmeans.runtime import kernel

SAMPLE = 10_000  # pixels that statistics are taken from
NOISE_MARGIN = 3.2  # an outline must be this many times steeper than the ground's own slopes
CLEAR_MARGIN = 6.0  # and outlines in general this many times, for a result to be trusted
# The whole image's edges count in each neighbourhood as if they covered this share of it: less
# follows faint marks better, and also the noise between marks.
FAR_EDGES = 0.03
LEAST_STEPS = 3.5  # marks rise by this many of the image's levels; rounding and JPEG do less

_BINS = 256


class Marks(NamedTuple):
    """Connected marks, and how steep their outlines are."""

    components: Components
    slopes: NDArray  # by component
    typical: float  # the slope of the steeper outlines
    noise: float  # the slope of the ground

    @classmethod
    def of(cls, mask: Mask, slopes: Plane, step: float) -> "Marks":
        """Measure the components of a mask where each of their rows begins and ends."""
        components = find_components(mask, diagonal=True)
        squares, lengths = np.zeros((2, len(components.sizes)))
        _add_outlines(components.starts, components.owners, slopes.reshape(-1), squares, lengths)
        outlines = np.sqrt(squares / np.maximum(lengths, 1))
        typical = squares.sum() / max((outlines * lengths).sum(), 1e-30)
        ground = sample(slopes)[~sample(mask)]
        # The lower quartile, doubled: between crowded marks, most ground lies on their flanks.
        noise = (
            2 * float(np.partition(ground, ground.size // 4)[ground.size // 4])
            if ground.size
            else np.inf
        )
        return cls(components, outlines, typical, max(noise, step / 8))

    @property
    def are_clear(self) -> bool:
        """Whether the marks stand out enough to be trusted."""
        return self.typical >= CLEAR_MARGIN * self.noise

    @property
    def are_drowned(self) -> bool:
        """Whether even the typical outline would be dropped as noise."""
        return self.typical <= NOISE_MARGIN * self.noise

    def steeper_than(self, slope: float) -> NDArray[np.bool_]:
        """Which components have an outline that is steeper than a slope, and than the noise."""
        # Among thousands of marks that are noise, a few pass the usual margin by chance.
        margin = CLEAR_MARGIN if self.are_drowned else NOISE_MARGIN
        return self.slopes > max(slope, margin * self.noise)


def sample(plane: NDArray) -> NDArray:
    """A copy of evenly spread pixels, at a stride that shares no factor with the width."""
    step = max(plane.size // SAMPLE, 1)
    while np.gcd(step, plane.shape[1]) > 1:
        step += 1
    return plane.reshape(-1)[::step].copy()


def two_means(values: NDArray) -> float:
    """The threshold between the two classes of least variance."""
    low, span = values.min(), float(np.ptp(values))
    if span == 0:
        return float(low)
    counts = np.bincount(((values - low) / span * _BINS).astype(np.intp))
    levels = np.flatnonzero(counts)
    split = kmeans_1d(levels, counts[levels], 2)[1].argmax()
    return float(low + (levels[split - 1] + levels[split] + 1) / 2 * span / _BINS)


def are_light(plane: Plane) -> bool:
    """Whether marks are lighter than the ground: their side of the local mean has the long tail."""
    small = shrink(plane, 1 + int(plane.size**0.5) // 300)
    detail = sample(small - box_mean(small, 1 + max(small.shape) // 16)).astype(float)
    return bool((detail * detail * detail).sum() > 0)


def thickness(mask: Mask) -> float:
    """The width of strokes, or the radius of discs: twice the area over the outline's length."""
    crossings = np.count_nonzero(mask[1:] != mask[:-1])
    crossings += np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return max(1.0, 8 / np.pi * np.count_nonzero(mask) / max(crossings, mask.size**0.5 / 16))


def opening(
    plane: Plane, radius: float, *, generous: bool = False, out: Plane | None = None
) -> Plane:
    """The plane without the peaks that are narrower than twice the radius.

    Beside a cliff the result is blurred; a `generous` one then errs only on the high side. It may
    take the memory of `out`.
    """
    factor = max(1, round(min(radius / 2.6, 4 + radius / 8)))
    reach = max(1, round(radius / factor))
    opened = dilate(
        erode(shrink(plane, factor), reach), reach + generous * (reach // 3 + (factor > 1))
    )
    return enlarge(box_mean(opened, reach // 3), factor, plane.shape, out)


def edge_heights(
    heights: Plane,
    slopes: Plane,
    radius: float,
    share: float,
    step: float,
    out: Plane | None = None,
) -> tuple[Plane, float]:
    """A share of the height at which the edges around each pixel are steepest, and their width.

    `step` is the least difference in height that the image can show. `out` is as for `enlarge`.
    """
    some = sample(slopes)
    steep = np.float32(some[some >= two_means(some)].mean() + 1e-30)
    ratios = (some / steep).astype(float)
    votes = ratios * ratios * ratios + 1e-30
    height, slope = ((values * votes).sum() / votes.sum() for values in (sample(heights), some))

    factor = max(1, round(radius / 1.2))
    sums = np.zeros((2, -(-len(heights) // factor), -(-heights.shape[1] // factor)), np.float32)

    def vote(first: int, end: int) -> None:
        lines = np.empty((2, sums.shape[2] * factor), np.float32)
        _vote(heights, slopes, 1 / steep, factor, first, end, lines, sums)

    map_rows(vote, (sums.shape[1], heights.shape[1] * factor))
    weights, levels = (box_mean(plane, max(1, round(radius / factor))) for plane in sums)
    levels += FAR_EDGES * float(height)
    weights += FAR_EDGES
    levels /= weights
    levels *= share
    np.maximum(levels, LEAST_STEPS * step, out=levels)
    return enlarge(levels, factor, heights.shape, out), float(height / (slope + 1e-30))


@kernel
def _vote(
    heights: Plane,
    slopes: Plane,
    scale: np.float32,
    factor: int,
    first: int,
    end: int,
    lines: np.ndarray,
    sums: np.ndarray,
) -> None:
    """By square of pixels, the mean of the cubed slope, and of that times the height."""
    for row in range(first, end):
        lines[:] = 0
        for y in range(row * factor, min((row + 1) * factor, len(heights))):
            for x in range(heights.shape[1]):
                weight = (slopes[y, x] * scale) ** 3
                lines[0, x] += weight
                lines[1, x] += weight * heights[y, x]
        for kind in range(2):
            for offset in range(factor):
                line = lines[kind, offset:]
                for x in range(sums.shape[2]):
                    sums[kind, row, x] += line[np.uint64(x * factor)] * np.float32(1 / factor**2)


@kernel
def _add_outlines(
    starts: np.ndarray,
    owners: np.ndarray,
    slopes: np.ndarray,
    squares: np.ndarray,
    ends: np.ndarray,
) -> None:
    for run in range(len(owners)):
        if owners[run]:
            squares[owners[run]] += slopes[starts[run]] ** 2 + slopes[starts[run + 1] - 1] ** 2
            ends[owners[run]] += 2
