"""Where a plain backdrop shows through a subject."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import (
    Mask,
    dilate,
    erode,
    rms_difference,
)
from imgkmeans.imaging.resizing import fill_gaps

SHADOW_SLACK = 1.5  # a hole may miss the continued backdrop by this many times its own variation
SHADOW_TINT = 0.1  # the share of that miss that may be in hue
WALL_REACH = 4  # pixels from a hole's rim at which its wall is measured
WALL_CONTRAST = 1.5  # a wall misses the backdrop by this many times as much as the rim
WALL_SHARE = 0.4  # of the rim that must have one
SHARP_WALL = 0.45  # the share of its full height that a wall reaches that soon
PRINT_LETTERS = 4  # this many islands make a label,
LEAST_LETTER = 8  # if each has this many pixels


def find_holes(
    planes: NDArray[np.float32],
    surface: NDArray[np.float32],
    tolerance: float,
    mask: Mask,
    candidates: Mask,
    least_area: float,
) -> Mask:
    """Which candidates, smooth areas of the backdrop's hue, are holes, as in a mug's handle.

    A hole continues the backdrop, shadows included, and has a sharp wall all around. A pale part of
    the subject has no wall, a highlight has a soft one, and a white label has print on it.
    """
    components = find_components(erode(candidates & mask, 1))  # no leaking through gaps in a wall
    is_hole = components.values & (components.sizes >= least_area)
    if not is_hole.any():
        return np.zeros_like(mask)
    labels = components.paint(np.arange(len(is_hole), dtype=np.int32) * is_hole)
    inner, outside = labels > 0, erode(~mask, WALL_REACH)
    rim = inner & ~erode(inner, 1)

    def mean(values: NDArray, where: Mask = inner) -> NDArray:
        owners = labels[where]
        counts = np.bincount(owners, minlength=len(is_hole))
        return np.bincount(owners, values[where], len(is_hole)) / np.maximum(counts, 1)

    shading = (planes.mean(0) + 1) / (surface.mean(0) + 1)
    misses = rms_difference(planes, surface * fill_gaps(shading, outside))
    np.minimum(misses, rms_difference(planes, surface), out=misses)
    variation = np.sqrt(np.maximum(mean(shading**2) - mean(shading) ** 2, 0))
    deepest_shadow = 1 - shading[outside & dilate(mask, 4 * WALL_REACH)].min(initial=1)
    slack = np.minimum(SHADOW_SLACK * variation, deepest_shadow) * surface.mean()
    is_hole &= mean(misses) <= tolerance + slack
    tints = np.array([mean(plane) for plane in planes - surface * shading])
    is_hole &= rms_difference(tints, np.zeros(1)) <= tolerance + SHADOW_TINT * slack

    walls = dilate(misses, WALL_REACH)
    is_hole &= mean(walls > WALL_CONTRAST * misses + 2 * tolerance, rim) > WALL_SHARE
    is_hole &= mean(walls, rim) >= SHARP_WALL * mean(dilate(walls, 2 * WALL_REACH), rim)
    is_hole &= _count_islands(components.paint(is_hole), labels, len(is_hole)) < PRINT_LETTERS
    holes = components.paint(is_hole)
    return holes | dilate(holes, WALL_REACH) & (misses < walls / 2)


def _count_islands(holes: Mask, labels: NDArray, count: int) -> NDArray:
    """By label, how many separate areas lie within it."""
    islands = find_components(~holes, diagonal=True)
    numbers, first_runs = np.unique(islands.owners, return_index=True)
    firsts = islands.starts[first_runs[(numbers > 0) & (islands.sizes[numbers] >= LEAST_LETTER)]]
    return np.bincount(labels.reshape(-1)[firsts - 1], minlength=count)  # the pixel to the left
