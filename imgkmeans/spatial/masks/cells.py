"""Many small objects on a bright or dark ground, as under a microscope."""

import numpy as np

from imgkmeans.spatial.connectivity import find_pieces
from imgkmeans.spatial.filters import Plane, smooth, steepness
from imgkmeans.spatial.masks.finding import LOW_CONTRAST, Finding
from imgkmeans.spatial.masks.marks import (
    CLEAR_MARGIN,
    NOISE_MARGIN,
    Marks,
    edge_heights,
    ground_under,
    sample,
    thickness,
    two_means,
)

# Lengths are in radii of a typical cell, which each round measures anew for the next.
ROUNDS = 3
GROUND_RADIUS = 2.5  # less follows haze and tissue, and hollows out clumps
EDGE_RADIUS = 0.55  # less follows dim cells beside bright ones, and also their texture
LARGEST_HOLE, SMALLEST_CELL = 0.8, 0.2  # in squared radii

STRAY_LIGHT = 0.02  # of the brightest ground: bounds the density of black
CUT, STAIN_CUT = 0.72, 0.8  # of the edges' height: people outline cells nearer their foot
FOCUSED = 2.5  # the width of a sharp edge in pixels; the wider a glow, the lower it is cut
DOUBT = 0.03
FAINTEST = 0.2  # of the typical outline's slope


def find_cells(plane: Plane, light: bool, step: float) -> Finding:
    """Find the cells in an image's brightness, from 0 to 1 in steps of `step`."""
    # Glow adds to the ground, while stain multiplies it, so stain is measured as density.
    signal = smooth(smooth(plane if light else -np.log(plane + STRAY_LIGHT)))
    heights = signal - ground_under(signal, min(signal.shape) / 4)
    mask = heights > two_means(sample(heights))
    for _ in range(ROUNDS):
        radius = thickness(mask)
        heights = signal - ground_under(signal, GROUND_RADIUS * radius)
        some = sample(heights)
        heights -= np.median(some[some <= two_means(some)])
        slopes = steepness(np.maximum(heights, 0))
        levels, blur = edge_heights(heights, slopes, EDGE_RADIUS * radius, DOUBT)
        mask = heights > levels * (
            CUT * (FOCUSED / max(blur, FOCUSED)) ** 0.5 if light else STAIN_CUT
        )

    gaps = find_pieces(~mask)
    mask |= gaps.paint(gaps.values & (gaps.sizes < LARGEST_HOLE * radius**2))
    marks = Marks.of(mask, steepness(heights), step / 16)
    kept = marks.slopes > max(NOISE_MARGIN * marks.noise, FAINTEST * marks.typical)
    kept &= marks.pieces.sizes > SMALLEST_CELL * radius**2
    doubt = LOW_CONTRAST if marks.typical < CLEAR_MARGIN * marks.noise else None
    return Finding(marks.pieces.paint(kept), doubt)
