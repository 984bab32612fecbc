"""Many small objects on a bright or dark ground, as under a microscope."""

import numpy as np

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, box_mean, gradient_magnitude, smooth
from imgkmeans.masks.marks import (
    LEAST_STEPS,
    Marks,
    edge_heights,
    opening,
    sample,
    thickness,
    two_means,
)
from imgkmeans.masks.result import Estimate

# Lengths are in radii of a typical cell, which each round measures anew for the next.
ROUNDS = 3
GROUND_RADIUS = 2.2  # less follows haze and tissue, and hollows out clumps
EDGE_RADIUS = 0.5  # less follows dim cells beside bright ones, and also their texture
LARGEST_HOLE, SMALLEST_CELL = 0.8, 0.2  # in squared radii

STRAY_LIGHT = 0.02  # of the brightest ground: bounds the density of black
CUT, STAIN_CUT = 0.72, 0.8  # of the edges' height: people outline cells nearer their foot
FOCUSED = 2.5  # the width of a sharp edge in pixels; the wider a glow, the lower it is cut
NOISY_BLUR = 0.25  # in radii: a further blur for noisy images, which rounds their cells off
FAINTEST = 0.2  # of the typical outline's slope


def find_cells(plane: Plane, light: bool, step: float) -> Estimate:
    """Find cells in an image's brightness, from 0 to 1 in steps of `step`, and overwrite it."""
    # Glow adds to the ground, while stain multiplies it, so stain is measured as density.
    if not light:
        plane += STRAY_LIGHT
        np.negative(np.log(plane, out=plane), out=plane)
    signal = smooth(smooth(plane), out=plane)
    marks, radius = _outline(signal, light, step)
    clear = marks.are_clear
    if not clear:
        blurred = _outline(box_mean(signal, 1 + int(NOISY_BLUR * radius)), light, step)
        # What passed for noise may be the flanks of crowded cells, which a blur only merges.
        sharp = not marks.are_drowned and marks.typical > LEAST_STEPS * step
        if not (sharp and blurred[0].are_drowned):
            marks, radius = blurred
    kept = marks.steeper_than(FAINTEST * marks.typical)
    kept &= marks.components.sizes > SMALLEST_CELL * radius**2
    return Estimate(marks.components.paint(kept), None if clear else "little contrast")


def _outline(signal: Plane, light: bool, step: float) -> tuple[Marks, float]:
    """All that could be a cell, and a typical one's radius."""
    largest = min(signal.shape) / 4
    # Fresh memory is much of the time, so these planes serve every round.
    heights, slopes, spare = (np.empty_like(signal) for _ in range(3))
    np.subtract(signal, opening(signal, largest, out=spare), out=heights)
    mask = heights > two_means(sample(heights))
    cut = CUT if light else STAIN_CUT
    for _ in range(ROUNDS):
        radius = min(thickness(mask), largest)
        np.subtract(signal, opening(signal, GROUND_RADIUS * radius, out=spare), out=heights)
        some = sample(heights)
        heights -= np.median(some[some <= two_means(some)])
        gradient_magnitude(np.maximum(heights, 0, out=spare), out=slopes)
        levels, blur = edge_heights(heights, slopes, EDGE_RADIUS * radius, cut, step, out=spare)
        if light and blur > FOCUSED:
            levels *= (FOCUSED / blur) ** 0.5
        np.greater(heights, levels, out=mask)
    gradient_magnitude(heights, out=slopes)
    del heights, spare, levels, some
    return Marks.of(_without_holes(mask, LARGEST_HOLE * radius**2), slopes, step), radius


def _without_holes(mask: Mask, largest: float) -> Mask:
    gaps = find_components(~mask)
    return mask | gaps.paint(gaps.values & (gaps.sizes < largest))
