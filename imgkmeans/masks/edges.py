"""Sharp edges, as opposed to shading, grain and JPEG's ripples.

A shadow can be steeper than the outline of a white cup, so steepness alone does not tell them
apart. An outline is a kink: a step unlike the steps a little before and after it.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, Plane, dilate, mean_square
from imgkmeans.imaging.resizing import shrink

# Steps are in 8-bit levels, as the root mean square over red, green and blue.
GRAIN_RANGE = 0.2, 1.0  # from what rounding leaves to where it may be the subject's own texture
SHARP = 3.0  # a kink of this many times the grain is an edge
STEEP = 12.0  # so is a step of this size, however gradual
HUE_WEIGHT = 0.5  # against brightness: JPEG stores hue coarsely
RINGING = 0.1  # JPEG's ripples reach this share of an edge's step,
RIPPLE_REACH = 8  # up to this many pixels from it
DOMINANT = 0.5  # a step below this share of the strongest in that reach is no edge of its own
LEAST_EDGE = 40  # pixels: smaller clumps are grain

_SPAN = 3  # pixels between the steps that are compared
_PATCH = 16  # the side of the squares that grain is measured in


def find_edges(planes: NDArray[np.float32]) -> tuple[Mask, Plane]:
    """The pixels at edges, and the cost, from 0 to 1, of cutting to the right of or below each."""
    muted = HUE_WEIGHT * planes + (1 - HUE_WEIGHT) * planes.mean(0)
    steps, kinks = np.zeros((2, *planes.shape[1:]), np.float32)
    _add_steps_and_kinks(muted, steps, kinks)
    _add_steps_and_kinks(muted.swapaxes(1, 2), steps.T, kinks.T)
    strongest = dilate(steps, RIPPLE_REACH)
    ripples = RINGING**2 * strongest
    sharpness = kinks / ((SHARP * _grain(planes[1], kinks)) ** 2 + ripples)
    sharpness += steps / (STEEP**2 + ripples)
    pieces = find_components((sharpness > 1) & (steps > DOMINANT**2 * strongest), diagonal=True)
    edges = pieces.paint(pieces.values & (pieces.sizes >= LEAST_EDGE))
    return edges, 1 / np.square(1 + np.square(sharpness))


def _add_steps_and_kinks(planes: NDArray[np.float32], steps: Plane, kinks: Plane) -> None:
    """Both squared, from each pixel to the one below."""
    slopes = np.diff(planes, axis=1)
    squares, changes = mean_square(slopes), mean_square(slopes[:, _SPAN:] - slopes[:, :-_SPAN])
    least = squares.copy("K")
    for part in least[:-_SPAN], least[_SPAN:]:
        np.minimum(part, changes, out=part)
    steps[:-1] += squares
    kinks[:-1] += np.square(least) / (squares + 1e-6)


def _grain(brightness: Plane, kinks: Plane) -> float:
    """The usual kink in the calmer patches, other than those burnt out to pure white or black."""
    levels = shrink(brightness, _PATCH)
    exposed = shrink(kinks, _PATCH)[(levels > 2) & (levels < 253)]
    return float(np.clip(np.quantile(exposed, 0.3) ** 0.5 if exposed.size else 0, *GRAIN_RANGE))
