"""What each superpixel looks like: a histogram of its colours and one of its texture."""

import numpy as np

from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import from_columns
from imgkmeans.features.planes import Planes
from imgkmeans.imaging.resizing import Halving
from imgkmeans.runtime import inline, kernel
from imgkmeans.segmentation.adjacency import find_borders
from imgkmeans.segmentation.merging import Graph

# Colours and edges are read from a copy of the image that is halved, which averages grain out, and
# texture from the copy before. The copy has about as many pixels whatever the image's resolution.
MOST_SAMPLES = 77_000  # unless that would leave a cell too few
SAMPLES_PER_CELL = 8, 128  # the least worth halving for, and the most needed

PALETTE_SIZE = 48  # the image's own colours that are counted: more tell finer shades apart
PALETTE_SAMPLE = 2048  # pixels that the palette is picked from
SLOPE_STEPS = (0.4, 1.0, 2.5, 6.0)  # percent of the range per pixel; below the first is smooth
DIRECTIONS = 4


def describe_cells(labels: np.ndarray, count: int, planes: Planes) -> Graph:
    """The graph of a flat image's superpixels, with their histograms and their borders."""
    sharp, soft, halvings = planes, planes, 0
    least, most = (samples * count for samples in SAMPLES_PER_CELL)
    while soft.valid_size > (max(most, MOST_SAMPLES) if halvings else 4 * least):
        sharp, soft, halvings = soft, soft.halved(Halving.down(soft.shape, (0, 1, 1))), halvings + 1
    owners = labels[:: 1 << halvings, :: 1 << halvings].ravel()
    places = np.flatnonzero(owners)
    return Graph.of_cells(
        _histograms(owners[places], count, _shades(soft, places)),
        _histograms(owners[places], count, _slopes(sharp, soft, places)),
        find_borders(labels, count, soft, halvings),
    )


def _histograms(owners: np.ndarray, count: int, kinds: np.ndarray) -> np.ndarray:
    bins = 1 + np.int64(kinds.max(initial=0))
    return np.bincount(owners * bins + kinds, minlength=(count + 1) * bins).reshape(-1, bins)


def _shades(planes: Planes, places: np.ndarray) -> np.ndarray:
    """Each place's nearest among distinct colours at even ranks of brightness."""
    if not len(places):
        return places
    colors = planes.values.take(places, axis=1) * planes.scales[:, None]
    sample = colors[:, :: len(places) // PALETTE_SAMPLE | 1]
    ranked = sample.T[np.lexsort(sample[::-1])]
    distinct = ranked[np.diff(ranked, axis=0, prepend=-1).any(1)]
    size = min(PALETTE_SIZE, len(distinct))
    palette = distinct[(2 * np.arange(size) + 1) * len(distinct) // (2 * size)]
    return nearest(from_columns(colors), palette)[0]


def _slopes(sharp: Planes, soft: Planes, places: np.ndarray) -> np.ndarray:
    """Each place's kind of slope: 0 if smooth, else by steepness and direction."""
    kinds = np.empty(len(places), np.int32)
    valid = None if sharp.valid is None else sharp.valid.reshape(-1)
    image = sharp.values, sharp.channels, sharp.scales, valid, *sharp.shape[1:]
    _classify_slopes(*image, places, soft.shape[2], 1 if soft is sharp else 2, kinds)
    return kinds


@kernel
def _classify_slopes(
    values: np.ndarray,
    channels: int,
    scales: np.ndarray,
    valid: np.ndarray | None,
    height: int,
    width: int,
    places: np.ndarray,
    places_width: int,
    stride: int,
    kinds: np.ndarray,
) -> None:
    """Go by the plane that is steepest at each place."""
    for sample in range(len(places)):
        y, x = places[sample] // places_width * stride, places[sample] % places_width * stride
        at = y * width + x
        right, below = (
            _if_valid(valid, at, x < width - 1),
            _if_valid(valid, at, width * (y < height - 1)),
        )
        across = down = steepness = np.float32(0)
        for plane in range(channels):
            here = np.float32(values[plane, at])
            dx = (np.float32(values[plane, right]) - here) * scales[plane]
            dy = (np.float32(values[plane, below]) - here) * scales[plane]
            if dx * dx + dy * dy > steepness:
                across, down, steepness = dx, dy, dx * dx + dy * dy
        grade = 0
        for step in SLOPE_STEPS:
            grade += int(steepness > step * step)
        # The quadrant of twice the angle, so that opposite slopes are one direction.
        cosine, sine = across * across - down * down, 2 * across * down
        direction = 2 * (cosine > sine) + (cosine > -sine)
        kinds[sample] = DIRECTIONS * grade - direction if grade else 0


@inline
def _if_valid(valid: np.ndarray | None, at: int, offset: int) -> int:
    return at + offset if valid is None or valid[at + offset] else at
